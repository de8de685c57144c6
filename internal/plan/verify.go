package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// VerifyRequest asks whether the cluster is as the record says.
type VerifyRequest struct {
	To version.Target // if given, it has to be the applied version
	// InFleet is as in [Request]. Prepare's edits were then made in a copy of the workspace, which is gone.
	InFleet bool
}

// Args implements [Command].
func (r VerifyRequest) Args() []string {
	return commandLine{"verify"}.with("--to", r.To.Name()).with("--revision", r.To.Revision)
}

// Verification is what step verify does.
type Verification struct {
	Release *steps.Release
	// Upgrade stands for the one that applied the release. It is never recorded.
	Upgrade *checkpoint.Upgrade
	// Compared have their objects compared with the cluster. Then Steps run.
	Compared []steps.Step
	Steps    []RunStep
	// Unseen are the steps that prepare has written or edited elsewhere. Only the inventory tells their objects.
	Unseen []steps.ID
}

// DecideVerify plans a verification. The input's release is the applied one.
func DecideVerify(in Input, request VerifyRequest) (*Verification, error) {
	r := in.Record
	if r.Phase() == checkpoint.Current && r.Applied.StepsUnknown {
		return nil, &Refusal{
			Cause:    MigrationsUnknown,
			Headline: fmt.Sprintf("%s was recorded without its folder, so the record cannot tell what belongs to it", r.Applied),
			Offers:   []Offer{baselineAgain(r.Applied)},
		}
	}
	var unseen []steps.ID
	if request.InFleet && r.Phase() == checkpoint.Current && in.Release != nil {
		for _, c := range changesSince(r, in.Release, inApply) {
			step, _ := in.Release.Step(c.id)
			if kind := r.Applied.Step(c.id).Kind; c.kind == unprepared && !step.Options.Verify && (kind == steps.Manifest || kind == steps.Actions) {
				unseen = append(unseen, c.id)
			}
		}
	}
	isSeen := func(id steps.ID, _ steps.Kind) bool { return !slices.Contains(unseen, id) }
	if err := checkAppliedTree(in, request.To, request, isSeen); err != nil {
		return nil, err
	}
	v := &Verification{Release: in.Release, Upgrade: r.AsUpgrade(), Unseen: unseen}
	v.Compared = slices.DeleteFunc(syncedSteps(v.Upgrade, in.Release), func(s steps.Step) bool { return !isSeen(s.ID, s.Kind) })
	verifications := slices.DeleteFunc(slices.Clone(in.Release.Steps), func(s steps.Step) bool {
		return !s.Options.Verify || !stillVerifies(r.Applied, s)
	})
	list := operationList{total: len(verifications)}
	for _, s := range verifications {
		v.Upgrade.Put(checkpoint.Step{ID: s.ID, State: checkpoint.Pending, Verify: true})
		v.Steps = append(v.Steps, list.numbered(s))
	}
	return v, nil
}

// stillVerifies leaves out a verification that a rule has left out. A person's word counts only for the one upgrade.
func stillVerifies(applied *checkpoint.Applied, step steps.Step) bool {
	s := applied.Step(step.ID)
	if step.Kind == steps.Off {
		return false
	}
	if s.Why == checkpoint.Baselined && step.Options.From.IsZero() && !step.DependsOnUpgrade() {
		return !applied.Step(step.Options.IfRan).Skipped
	}
	return !s.Skipped || s.Why == checkpoint.Waived
}

// Verifications lists the steps that are to run.
func (v *Verification) Verifications() []steps.Step {
	list := make([]steps.Step, len(v.Steps))
	for i, run := range v.Steps {
		list[i] = run.Step
	}
	return list
}

// Repairs is the way to make true again what was found untrue of objects, if there is one.
func (v *Verification) Repairs(applied *checkpoint.Applied, found []steps.Difference) []Offer {
	has := func(cause steps.Cause) bool {
		return slices.ContainsFunc(found, func(d steps.Difference) bool { return d.Cause == cause })
	}
	switch {
	case has(steps.Changed):
		again := Request{Verb: Upgrade, To: newRevision(applied, v.Release), ForceConflicts: true}
		return []Offer{Advise("Find out why they were changed. To take the changes back, run apply/ again", again)}
	case has(steps.Missing):
		return []Offer{Advise("To make the missing objects again", SyncRequest{})}
	}
	return nil
}
