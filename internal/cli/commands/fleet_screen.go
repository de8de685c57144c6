package commands

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/fleet/runner"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/report"
)

// This file shows a fleet while it runs: as a table that is drawn again on a terminal, and else as log lines.

type fleetScreen struct {
	f       *factory.Factory
	runner  *runner.Runner
	members map[string]factory.Member
	live    *report.Live // nil without a terminal
	// logged and loggedWhy are what the log has so far.
	logged    map[string]fleet.State
	loggedWhy string
}

func newFleetScreen(f *factory.Factory, r *runner.Runner, members map[string]factory.Member) *fleetScreen {
	s := &fleetScreen{f: f, runner: r, members: members, logged: map[string]fleet.State{}}
	if r.Role != fleet.Member && f.Flags.Output == flags.FormatText && f.Flags.LogFormat == flags.FormatText {
		s.live = f.Output.Live()
	}
	if s.live != nil && r.Launcher != nil {
		r.Launcher.Logs.Progress = nil // The table says where they are.
	}
	return s
}

// echoOf is nil where a person can read the logs' files. Those of a CI run go with it.
func echoOf(f *factory.Factory, role fleet.Role) func(contextName, line string) {
	if role != fleet.Member && f.CI.Actor().User != "" {
		return nil
	}
	out := f.CI.Inert(f.Output.Console.Writer(f.Output.Stderr), false)
	return func(contextName, line string) {
		if role != fleet.Member && f.Flags.LogFormat == flags.FormatText {
			line = report.Plain(contextName) + " | " + line
		}
		fmt.Fprintln(out, line)
	}
}

func (s *fleetScreen) isLive() bool { return s.live != nil }

func (s *fleetScreen) show(d fleet.Decision) {
	if s.live != nil {
		s.live.Draw(func() *report.Fleet { return s.view(d, false) })
		return
	}
	for _, c := range d.Clusters {
		if cmp.Or(s.logged[c.Context], fleet.Pending) != c.State {
			s.logged[c.Context] = c.State
			s.f.Output.Progress.Emit(progress.ClusterMoved{Context: c.Context, State: string(c.State), Why: c.Why})
		}
	}
	if d.Why != s.loggedWhy && d.Why != "" && d.MayChange {
		s.f.Output.Progress.Emit(progress.FleetNews{Text: d.Why})
	}
	s.loggedWhy = d.Why
}

func (s *fleetScreen) clear() {
	if s.live != nil {
		s.live.Clear()
	}
}

func (s *fleetScreen) view(d fleet.Decision, isPlan bool) *report.Fleet {
	view := &report.Fleet{To: s.runner.To.Version, Revision: s.runner.To.Revision, Clusters: []report.FleetCluster{}, Waits: d.Why}
	for _, c := range d.Clusters {
		m := s.members[c.Context]
		ending, ended := s.runner.Endings[c.Context]
		row := report.NewFleetCluster(c, m.Shell(m.Instance, c.Record))
		row.Warnings = ending.Warnings
		row.Edits = ending.Edits
		if ended && ending.State != fleet.Done && c.State != fleet.Done && c.State != fleet.Running {
			row.Details = ending.Details
			row.Commands = ending.Commands
		}
		if ended && s.runner.Launcher.Logs.Echo == nil {
			row.Log = ending.Log
			view.Logs = cmp.Or(view.Logs, strings.TrimSuffix(ending.Log, filepath.Base(ending.Log)))
		}
		if isPlan && ended && c.Attempt == nil && c.State != fleet.Done {
			row.Plan(ending.ToRun, ending.Why)
		}
		view.Clusters = append(view.Clusters, row)
	}
	return view
}
