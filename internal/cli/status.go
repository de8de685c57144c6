package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/tekton"
)

// hintTimeout bounds look-ups that only add to a message.
const hintTimeout = 3 * time.Second

func (a *app) statusCommand() *cobra.Command {
	var all, allContexts, log bool
	cmd := &cobra.Command{Use: "status", Short: "Show where the upgrade stands, and what to do next", Args: noArguments}
	addSwitch(cmd.Flags(), &all, "all", "show every component in the namespace")
	addSwitch(cmd.Flags(), &allContexts, "all-contexts", "show every context of the kubeconfig")
	addSwitch(cmd.Flags(), &log, "log", "show the failed step's last lines, as keepLog kept them")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		if allContexts {
			return a.showFleet(ctx, all)
		}
		s, err := a.openRecord(steps.NeedRecord)
		if err != nil {
			return err
		}
		if all {
			rows, err := a.components(ctx, s)
			if err == nil {
				a.view = rows
			}
			return err
		}
		return a.showStatus(ctx, s, log)
	}
	return cmd
}

func (a *app) showStatus(ctx context.Context, s *site, log bool) error {
	snapshot, err := checkpoint.Read(ctx, s.store)
	if err != nil {
		return err
	}
	r := snapshot.Record
	a.summary.Record = r
	var more []plan.Way
	var stopped *checkpoint.Step
	if r.Upgrade != nil {
		stopped = r.Upgrade.First(checkpoint.State.Stopped)
	}
	if tekton.LastRun(r) != "" && stopped != nil && !stopped.Once && r.Lock == nil {
		more = append(more, plan.Way{Advice: "Or in Tekton", Commands: []plan.Command{{"rerun"}}})
	}
	kept := stopped != nil && stopped.Log
	if kept && !log {
		more = append(more, plan.Way{Advice: "See its last lines with", Commands: []plan.Command{{"status", "--log"}}})
	}

	status := a.describe(ctx, s, snapshot, more)
	switch {
	case r.Phase() == checkpoint.Unknown:
		for _, fact := range a.nearby(ctx) {
			status.Warnings = append(status.Warnings, fact.Label+" "+fact.Text)
		}
		status.Warnings = append(status.Warnings, fmt.Sprintf(`to begin, record the version that runs with "%s baseline", or install with --install`, a.program()))
	case log && !kept:
		status.Warnings = append(status.Warnings, "no lines were kept; set keepLog in step.yaml to keep those of a failed step")
	case log:
		limited, cancel := context.WithTimeout(ctx, hintTimeout)
		defer cancel()
		tail, err := s.store.KeptLog(limited)
		if status.Log = string(tail); err != nil {
			status.Warnings = append(status.Warnings, "cannot read the kept lines: "+err.Error())
		}
	}
	a.view = status
	return nil
}

// describe adds to a record what only its surroundings can tell: a dead lock, and a hold.
func (a *app) describe(ctx context.Context, s *site, snapshot checkpoint.Snapshot, more []plan.Way) *report.Status {
	runner := a.reader(s)
	err := runner.Held(ctx, snapshot.Record)
	hold, _ := errors.AsType[*plan.Hold](err)
	status := report.NewStatus(snapshot.Record, report.Sight{Stale: runner.Locker.Stale(snapshot), Hold: hold, Ways: more}, a.shell())
	if err != nil && hold == nil {
		status.Warnings = append(status.Warnings, "cannot tell whether other components hold it: "+err.Error())
	}
	return status
}

// nearby helps someone who found no record because of a wrong name or namespace.
func (a *app) nearby(ctx context.Context) []plan.Fact {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	s := a.site
	facts := []plan.Fact{{Label: "looked", Text: "in " + s.store.String()}}
	found := func(name steps.Component, flags string) {
		facts = append(facts, plan.Fact{Label: "found", Text: fmt.Sprintf("a record for %s: use %s--name %[1]s", name, flags)})
	}
	listed, _ := s.store.List(ctx)
	for _, entry := range listed {
		if entry.Name != s.name {
			found(entry.Name, "")
		}
	}
	if configMaps, ok := s.store.(*checkpoint.ConfigMapStore); ok {
		elsewhere := configMaps.Elsewhere(ctx)
		for _, namespace := range slices.Sorted(maps.Keys(elsewhere)) {
			for _, name := range elsewhere[namespace] {
				found(name, "-n "+namespace+" ")
			}
		}
	}
	return facts[:min(len(facts), 12)]
}

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "history", Short: "Show who did what, when and why", Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.openRecord(steps.NeedRecord)
			if err != nil {
				return err
			}
			snapshot, err := checkpoint.Read(cmd.Context(), s.store)
			if err == nil {
				a.summary.Record, a.view = snapshot.Record, report.NewHistory(snapshot.Record)
			}
			return err
		},
	}
}

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check", Short: "Guard an ordinary deploy: exit 0 only if the version is applied and no upgrade is open", Args: noArguments}
	a.flags.addTarget(cmd.Flags(), "the version that has to be applied (default: configVersion, else any)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := a.openRecord(steps.NeedConfig)
		if err != nil {
			return err
		}
		to := a.flags.to
		if to.Version.IsZero() {
			workspace, err := s.settings.ReadWorkspace()
			if err != nil {
				return err
			}
			if to.Version = workspace.Version; workspace.VersionFile != "" && to.Version.IsZero() {
				a.log.Warn().Msgf("%s has %.60q, which is no version, so any applied version passes", workspace.VersionFile, workspace.VersionText)
			}
		}
		r, err := a.reader(s).Locker.Look(cmd.Context())
		if a.summary.Record = r; err != nil {
			return err
		}
		// It writes nothing, so it may leave the cluster's name out, but not get it wrong.
		if err := plan.CheckCluster(r, s.clusterName); err != nil && s.clusterName != "" {
			return err
		}
		if err := plan.Check(r, to); err != nil {
			return err
		}
		a.sayf("%s is applied, and no upgrade is open.", r.Applied)
		return nil
	}
	return cmd
}
