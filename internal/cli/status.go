package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
	"github.com/step-upgrade/step/internal/version"
)

// hintTimeout bounds look-ups that only add to a message.
const hintTimeout = 3 * time.Second

type statusOptions struct{ all, allContexts, log bool }

func (a *app) statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{Use: "status", Short: "Show where the upgrade stands, and what to do next", Args: noArguments}
	addSwitch(cmd.Flags(), &o.all, "all", "show every component in the namespace")
	addSwitch(cmd.Flags(), &o.allContexts, "all-contexts", "show every context of the kubeconfig")
	addSwitch(cmd.Flags(), &o.log, "log", "show the failed step's last lines, as keepLog kept them")
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) {
		switch {
		case o.allContexts:
			return a.fleetStatus(ctx, o.all)
		case o.all:
			return a.namespaceStatus(ctx)
		}
		return a.status(ctx, o.log)
	})
}

func (a *app) status(ctx context.Context, log bool) (result, error) {
	s, snapshot, err := a.readRecord(ctx)
	r := result{site: s}
	if err != nil {
		return r, err
	}
	status := a.describe(ctx, a.flags, s, snapshot, log)
	r.Record, r.view = snapshot.Record, status
	switch {
	case r.Record.Phase() == checkpoint.Unknown:
		for _, fact := range nearby(ctx, s) {
			status.Warnings = append(status.Warnings, fact.Label+" "+fact.Text)
		}
		status.Warnings = append(status.Warnings, fmt.Sprintf(`to begin, record the version that runs with "%s baseline", or install with --install`, a.program()))
	case log && status.WhyNoLog() != "":
		status.Warnings = append(status.Warnings, "no lines were kept"+status.WhyNoLog())
	case log:
		limited, cancel := context.WithTimeout(ctx, hintTimeout)
		defer cancel()
		tail, err := s.store.KeptLog(limited)
		if status.Log = string(tail); err != nil {
			status.Warnings = append(status.Warnings, "cannot read the kept lines: "+err.Error())
		}
	}
	return r, nil
}

// describe is a record's status. The flags are those that select it, for the commands that it offers.
func (a *app) describe(ctx context.Context, flags globalFlags, s *site, snapshot checkpoint.Snapshot, logShown bool) *report.Status {
	engine := upgrade.New(a.engineConfig(s))
	defer engine.Close()
	situation, err := engine.Situation(ctx, snapshot)
	situation.LogShown = logShown
	status := report.NewStatus(situation, a.shell(flags, s, snapshot.Record))
	if err != nil {
		status.Warnings = append(status.Warnings, "cannot tell whether other components hold it: "+err.Error())
	}
	return status
}

// nearby helps someone who found no record because of a wrong name or namespace.
func nearby(ctx context.Context, s *site) []plan.Fact {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	facts := []plan.Fact{{Label: "looked", Text: "in " + s.store.String()}}
	found := func(name steps.Component, flags string) {
		facts = append(facts, plan.Fact{Label: "found", Text: fmt.Sprintf("a record for %s: use %s--name %[1]s", name, flags)})
	}
	listed, _ := s.store.List(ctx)
	for _, entry := range listed {
		if entry.Name != s.settings.Name {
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
	cmd := &cobra.Command{Use: "history", Short: "Show who did what, when and why", Args: noArguments}
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) {
		s, snapshot, err := a.readRecord(ctx)
		r := result{site: s}
		if err == nil {
			r.Record, r.view = snapshot.Record, report.NewHistory(snapshot.Record)
		}
		return r, err
	})
}

func (a *app) checkCommand() *cobra.Command {
	var to version.Target
	cmd := &cobra.Command{Use: "check", Short: "Guard an ordinary deploy: exit 0 only if the version is applied and no upgrade is open", Args: noArguments}
	addTarget(cmd.Flags(), &to, "the version that has to be applied (default: configVersion, else any)")
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) { return a.check(ctx, to) })
}

func (a *app) check(ctx context.Context, to version.Target) (r result, err error) {
	if r.site, err = a.openRecord(steps.NeedConfig); err != nil {
		return r, err
	}
	if to.Version.IsZero() {
		workspace, err := r.site.settings.ReadWorkspace()
		if err != nil {
			return r, err
		}
		if to = workspace.Target.AtRevision(to.Revision); workspace.VersionFile != "" && to.Version.IsZero() {
			a.warnf("%s has %.60q, which is no version, so any applied version passes", workspace.VersionFile, workspace.VersionText)
		}
	}
	if r.Summary, err = a.engine(r.site).Check(ctx, to); err != nil {
		return r, err
	}
	return r.saying("%s is applied, and no upgrade is open.", r.Record.Applied), nil
}
