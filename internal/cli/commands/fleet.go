package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/fleet/runner"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

// fleetVerb is the first argument of step fleet.
type fleetVerb string

const (
	fleetPlan    fleetVerb = "plan"
	fleetUpgrade fleetVerb = "upgrade"
	fleetStatus  fleetVerb = "status"
	fleetGate    fleetVerb = "gate"
	fleetMember  fleetVerb = "member"
)

func fleetCommand() Command {
	return Command{
		Use:     "fleet plan|upgrade|status|gate WAVE|member",
		Short:   "Upgrade the clusters of fleet.yaml in waves, resuming where an earlier run stopped",
		Group:   GroupUpgrade,
		Options: &fleetOptions{request: plan.Request{Verb: plan.Upgrade}},
		Args:    fleetArguments,
		CompleteArgs: func(*factory.Factory, *cobra.Command) []string {
			return []string{"plan", "upgrade", "status", "gate", "member"}
		},
		Examples:    []string{"fleet upgrade --to v1.1 --wait 2h", "fleet status --to v1.1", "fleet gate eu --to v1.1   # exits 0 if that wave may start"},
		SharedFlags: slices.DeleteFunc(runningFlags(), func(name string) bool { return name == "state-file" || name == "cluster-name" }),
		IdleFlags:   []string{"resume", "stop-after"},
	}
}

func fleetArguments(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 1 && slices.Contains([]fleetVerb{fleetPlan, fleetUpgrade, fleetStatus, fleetMember}, fleetVerb(args[0])):
	case len(args) == 2 && fleetVerb(args[0]) == fleetGate:
	default:
		return plan.Usagef("fleet takes plan, upgrade, status, member, or gate and the name of a wave; give the version with --to")
	}
	return nil
}

type fleetOptions struct {
	request    plan.Request
	file, logs string
}

func addFleetFile(set *pflag.FlagSet, path *string) {
	set.Var(flags.Text("file", path), "fleet-file", "the waves, if not fleet.yaml in the tree")
}

func (o *fleetOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddRequest(set, &o.request)
	set.Lookup("to").Usage = "the version to reach (default: the package's)"
	addFleetFile(set, &o.file)
	set.Var(flags.Text("folder", &o.logs), "logs", "where each cluster's log goes (default: a new temporary folder)")
}

// FleetError is a fleet that is not done. Its state is as for [fleet.Worst].
type FleetError struct {
	error
	State fleet.State
}

func (o *fleetOptions) Run(ctx context.Context, f *factory.Factory, args []string) (Result, error) {
	verb := fleetVerb(args[0])
	if err := o.checkFlags(f, verb); err != nil {
		return Result{}, err
	}
	r, members, err := o.open(f, args)
	if err != nil {
		return Result{}, err
	}
	screen := newFleetScreen(f, r, members)
	var d fleet.Decision
	switch verb {
	case fleetStatus:
		d = r.Survey(ctx)
	case fleetPlan:
		r.Survey(ctx)
		d = r.Plan(ctx, fleet.Done, fleet.Pending, fleet.Failed, fleet.Held)
	default:
		r.Show = screen.show
		r.Live = screen.isLive()
		d, err = r.Run(ctx)
		screen.clear()
	}
	view := screen.view(d, verb == fleetPlan)
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return Result{View: view}, err
	}
	view.Message, err = o.conclude(d, args)
	return Result{View: view}, err
}

func (o *fleetOptions) checkFlags(f *factory.Factory, verb fleetVerb) error {
	switch {
	case o.request.To.Version.IsZero():
		return plan.Usagef("fleet %s needs the version, as --to or from --package", verb)
	case f.Flags.StateFile != "":
		return plan.Usagef("a fleet's records are in its clusters, so it takes no --state-file")
	case f.Flags.ClusterName != "":
		return plan.Usagef(`--cluster-name would give all clusters one name; put "clusterName: ${STEP_CONTEXT}" in step.yaml`)
	case o.request.StopAfter != "":
		return plan.Usagef(`a fleet takes no --stop-after; to have each cluster wait for you, give a step "# step: approve"`)
	case verb == fleetMember && f.Flags.Context == "":
		return plan.Usagef("fleet member needs --context")
	case verb != fleetMember && f.Flags.Context != "":
		return plan.Usagef("fleet %s works on the contexts of fleet.yaml, and takes no --context; is STEP_CONTEXT set?", verb)
	}
	o.request.Resume = false
	return checkReasons(o.request)
}

// open finds every mistake that needs no cluster.
func (o *fleetOptions) open(f *factory.Factory, args []string) (*runner.Runner, map[string]factory.Member, error) {
	file, err := f.ReadFleet(o.file)
	if err != nil {
		return nil, nil, err
	}
	kubeconfig, err := f.Kubeconfig()
	if err != nil {
		return nil, nil, err
	}
	r := &runner.Runner{Input: fleet.Input{To: o.request.To, Own: f.Flags.Context, Actor: f.CI.Actor()}, Wait: f.Flags.Wait}
	r.Waves, err = fleet.Resolve(file, kubeconfig.Contexts())
	if err == nil {
		err = takeRole(f, r, file.Path, args)
	}
	if err != nil {
		return nil, nil, err
	}
	members, err := f.OpenFleet(r.Waves.Contexts())
	if err != nil {
		return nil, nil, err
	}
	r.Look = func(ctx context.Context, name string) fleet.Sight { return members[name].Look(ctx) }
	if fleetVerb(args[0]) == fleetStatus {
		return r, members, nil
	}
	r.Launcher, err = f.Launcher(members, o.request, &runner.Logs{Dir: o.logs, Echo: echoOf(f, r.Role), Progress: f.Output.Progress})
	if err == nil && r.Role != fleet.Gate {
		r.Launcher.Workspace, err = members[r.Waves[0].Contexts[0]].FleetWorkspace(o.request)
	}
	return r, members, err
}

// conclude gives the last line of a command that has succeeded, or else its error.
func (o *fleetOptions) conclude(d fleet.Decision, args []string) (string, error) {
	to := o.request.To
	clusters := report.Count(len(d.Clusters), "cluster")
	switch verb := fleetVerb(args[0]); {
	case verb == fleetPlan:
		// A cluster that has failed, and whose plan is sound, is resumed.
		stuck := slices.DeleteFunc(slices.Clone(d.Clusters), func(c fleet.Cluster) bool {
			return c.Attempt == nil && c.State != fleet.Unreachable && c.State != fleet.RolledBack
		})
		if len(stuck) > 0 {
			return "", FleetError{fmt.Errorf("not every cluster would reach %s: %s", to, fleet.Tell(stuck)), fleet.Worst(stuck)}
		}
		return fmt.Sprintf("Nothing speaks against upgrading %s to %s.", clusters, to), nil
	case d.Outcome != fleet.Done:
		return "", FleetError{errors.New(cmp.Or(d.Why, fleet.Tell(d.Clusters))), d.Outcome}
	case verb == fleetGate:
		return fmt.Sprintf("The wave %s may start.", args[1]), nil
	case verb == fleetMember:
		return fmt.Sprintf("%s has %s.", d.Clusters[0].Context, to), nil
	}
	return fmt.Sprintf("The fleet has %s, on %s.", to, clusters), nil
}

// takeRole leaves a gate or a member only the waves that it depends on.
func takeRole(f *factory.Factory, r *runner.Runner, path string, args []string) error {
	last := len(r.Waves) - 1
	switch fleetVerb(args[0]) {
	case fleetPlan, fleetStatus:
		r.Role = fleet.Observer
	case fleetUpgrade:
		r.Role = fleet.Runner
	case fleetGate:
		r.Role = fleet.Gate
		last = r.Waves.Named(args[1])
		if last < 0 {
			var names []string
			for _, w := range r.Waves {
				names = append(names, w.Name)
			}
			return plan.Usagef("%s has no wave %q%s", path, args[1], steps.Suggest(args[1], names))
		}
		r.Waves[last].Contexts = nil // Its own clusters have no say.
	case fleetMember:
		r.Role = fleet.Member
		r.AwaitTurn = func(ctx context.Context) error { return f.CI.AwaitTurn(ctx, f.Output.Progress) }
		last = r.Waves.Of(r.Own)
		if last < 0 {
			return plan.Usagef("no wave of %s has the context %q; if that file has changed, generate the Pipeline or the workflow again", path, r.Own)
		}
	}
	r.Waves = r.Waves[:last+1]
	return nil
}
