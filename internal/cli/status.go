package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
)

// hintTimeout bounds look-ups that only add to a message.
const hintTimeout = 3 * time.Second

type statusOptions struct {
	scope
	log bool
}

func (a *app) statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{Use: "status", Short: "Show where the upgrade stands, and what to do next", Args: noArguments}
	o.add(cmd.Flags(), "show")
	addSwitch(cmd.Flags(), &o.log, "log", "show the failed step's last lines, as keepLog kept them")
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) {
		if tekton.CloneFailed(a.getenv) {
			return a.statusWithoutTree(ctx, o)
		}
		if o.all || o.allContexts {
			return a.overview(ctx, o.scope)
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
func (a *app) describe(ctx context.Context, flags globalFlags, s *site, snapshot store.Snapshot, logShown bool) *report.Status {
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
	if configMaps, ok := s.store.(*store.ConfigMapStore); ok {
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
