package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/support"
)

// This file gathers a report for whoever supports the cluster.

// Report reads all that goes in one, and writes nothing. treeFaults says why the tree's values may not all be known.
func (e *Engine) Report(ctx context.Context, withLog bool, treeFaults error) (*support.Report, error) {
	snapshot, err := store.Read(ctx, e.Store)
	if err != nil {
		return nil, err
	}
	record := snapshot.Record
	if record.Phase() == checkpoint.Unknown && len(record.History) == 0 {
		return nil, &plan.Refusal{Cause: plan.NoRecord, Headline: fmt.Sprintf("%s has no record, so there is nothing to report", record.Name)}
	}
	report := &support.Report{Facts: support.Facts{Made: e.now().UTC().Truncate(time.Second), Step: e.Version, Name: record.Name, Written: snapshot.Written}}
	peers, err := e.peers(ctx, record.Name)
	report.AddGap("the other components' records", err)
	report.Records = map[steps.Component][]byte{}
	for _, r := range append(peers, record) {
		if report.Records[r.Name], err = checkpoint.Encode(r); err != nil {
			return nil, err
		}
	}
	if stopped := (plan.Situation{Record: record}).Stopped(); withLog && stopped != nil && stopped.Log {
		report.Log, err = e.Logs.KeptLog(ctx)
		report.AddGap("the kept log", err)
	} else if withLog {
		report.AddGap("the kept log", errors.New("none was kept"))
	}
	if e.Cluster != nil {
		kubernetes, err := e.Cluster.Version(ctx)
		report.Kubernetes = kubernetes.String()
		report.AddGap("the version of Kubernetes", err)
	}
	releases, whyUnmasked := e.releasesToMask(record)
	return report, e.Drivers.Diagnose(ctx, report, record, releases, cmp.Or(treeFaults, whyUnmasked))
}

// releasesToMask lists those whose values may be in the cluster, the latest first. Its error says why some of those values are not known.
func (e *Engine) releasesToMask(record *checkpoint.Record) (list []driver.Attempt, whyUnmasked error) {
	var upgrades []*checkpoint.Upgrade
	if record.Upgrade != nil {
		upgrades = append(upgrades, record.Upgrade.Forward())
	}
	if record.Applied != nil {
		upgrades = append(upgrades, record.AsUpgrade())
	}
	if u := record.Upgrade; u.RollsBack() && u.Rollback.Finished {
		// The applied version is still the abandoned one, while the steps apply the earlier one.
		earlier := &checkpoint.Record{Applied: u.Rollback.Earlier}
		upgrades = append(upgrades, earlier.AsUpgrade())
	}
	for i, u := range upgrades {
		release, err := e.Tree.Read(u.To.Version.Release())
		if release != nil {
			list = append(list, driver.Attempt{Release: release, Upgrade: u})
		}
		if i == 0 && (release == nil || err != nil) {
			whyUnmasked = fmt.Errorf("%s cannot be read from this tree", u.To.Version.Release())
		}
	}
	if len(e.Settings.Given) < record.GivenValues().Files {
		whyUnmasked = errors.New("the last run had --values, and this one lacks them")
	}
	return list, cmp.Or(whyUnmasked, e.checkEarlierIsKnown(record))
}

// checkEarlierIsKnown fails if a rollback has applied other steps or values than those at hand, as with --previous or --previous-values.
// The record does not have the second flag, so only the digests tell.
func (e *Engine) checkEarlierIsKnown(record *checkpoint.Record) error {
	earlier := record.Applied
	if record.Upgrade.RollsBack() {
		earlier = record.Upgrade.Rollback.Earlier
	} else if record.Upgrade != nil || earlier == nil || earlier.RolledBack == nil {
		return nil
	}
	v := earlier.Version.Release()
	e.salter.Follow(v, record.DigestsBack(earlier))
	release, err := e.read(e.Tree, v)
	if release == nil || err != nil {
		return fmt.Errorf("%s cannot be read from this tree", v)
	}
	for _, applied := range earlier.Steps {
		step, _ := release.Step(applied.ID)
		if applied.ID.Stage() == steps.Apply && applied.Digest != "" && applied.Digest != step.Digest {
			return fmt.Errorf("the rollback to %s has other steps or values than this run", earlier)
		}
	}
	return nil
}
