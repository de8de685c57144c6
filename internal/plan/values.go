package plan

import (
	"cmp"
	"fmt"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// This file keeps a run from getting other values than the last one, for want of a flag or through a wrong one.

// checkValues comes before the steps are compared, as such a slip would else look like a change in the tree.
func (p *planner) checkValues() error {
	if err := cmp.Or(CheckValuesFor(p.Record, p.Release), checkGivenValues(p.Record, p.Tree.Settings, p.then(Upgrade))); err != nil {
		return err
	}
	p.Upgrade.NoteGivenValues(p.Tree.Settings.CountGiven())
	return nil
}

// CheckValuesFor refuses a release whose values another cluster's name has chosen than last time.
func CheckValuesFor(r *checkpoint.Record, release *steps.Release) error {
	if release == nil || release.ValuesFor() == "" || r.ValuesFor == "" || r.ValuesFor == release.ValuesFor() {
		return nil
	}
	refusal := &Refusal{
		Cause:    WrongCluster,
		Headline: fmt.Sprintf("this cluster has the values of %s, and this run would give it those of %s", r.ValuesFor, release.ValuesFor()),
		Evidence: Standing(r),
		Offers: []Offer{
			Advise(fmt.Sprintf("Check --kubeconfig and --context. If they are right, give --cluster-name %s. To look at this cluster", r.ValuesFor), Words{"status"}),
		},
	}
	if r.Phase() == checkpoint.Current {
		rename := BaselineRequest{To: r.Applied.Target, Replace: true, Reason: "rename the cluster", ClusterName: release.ValuesFor()}
		refusal.Offers = append(refusal.Offers, Advise("Only if the cluster has been renamed", rename))
	}
	return refusal
}

// checkGivenValues refuses a run that lacks --values which the last one had, unless it says that this is meant.
func checkGivenValues(r *checkpoint.Record, settings *steps.Settings, again Request) error {
	if again.NoValues {
		return nil
	}
	refusal := lacksValues(r, settings, again)
	if refusal == nil {
		return nil
	}
	again.NoValues = true
	refusal.Offers = append(refusal.Offers, Advise("Only if you mean to do without them", again))
	return refusal
}

// lacksValues is nil unless a command lacks --values that the last run had.
func lacksValues(r *checkpoint.Record, settings *steps.Settings, again Command) *Refusal {
	had := r.GivenValues()
	has := settings.CountGiven()
	if !has.Lacks(had) {
		return nil
	}
	last := "the last run of this upgrade"
	if r.Upgrade == nil {
		last = "the upgrade to " + r.Applied.String()
	}
	headline := last + " had --values, and this run has none"
	if has.Files > 0 {
		headline = fmt.Sprintf("%s had %d files of --values, and this run has %d", last, had.Files, has.Files)
	}
	return &Refusal{
		Cause:    LacksValues,
		Headline: headline + ", so defaults would take their place",
		Evidence: Standing(r),
		Offers:   []Offer{Advise("Give them again, in place of "+SomeValues, again)},
	}
}
