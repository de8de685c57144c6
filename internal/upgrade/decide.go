package upgrade

import (
	"context"
	"slices"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// This file gathers what the planner needs, and has the commands that only look.

// ReadRelease reads a release, or returns nil if the tree has no folder for it. To the faults of its files it
// adds what a run would have found next, so that one round of fixes is enough.
func (e *Engine) ReadRelease(v version.Release) (*steps.Release, error) {
	release, err := e.read(e.Tree, v)
	if err == nil || release == nil {
		return release, err
	}
	var problems steps.Problems
	problems.Add(err)
	problems.Add(e.CheckRelease(release))
	return release, problems.Err()
}

// CheckRelease finds whatever would keep a release's steps, or the hooks, from running. It needs no cluster.
func (e *Engine) CheckRelease(release *steps.Release) error {
	var problems steps.Problems
	problems.Add(e.Drivers.Check(driver.Work{Release: release, Steps: release.Readable(), Hooks: true}))
	problems.Add(e.checkDowns(release))
	return problems.Err()
}

// CheckAllButScripts is for a command that renders a release's steps, and runs none.
func (e *Engine) CheckAllButScripts(release *steps.Release) error {
	declared := slices.DeleteFunc(release.Readable(), func(s steps.Step) bool { return s.Kind == steps.Script })
	return e.Drivers.Check(driver.Work{Release: release, Steps: declared})
}

// checkDowns finds a way back that is broken before anybody needs it.
func (e *Engine) checkDowns(release *steps.Release) error {
	downs := release.Downs()
	if len(downs.Steps) == 0 {
		return nil
	}
	return e.Drivers.Check(driver.Work{Release: downs, Steps: downs.Readable()})
}

func (e *Engine) decide(ctx context.Context, record *checkpoint.Record, request plan.Request) (*plan.Plan, error) {
	decide := e.decideUpgrade
	if request.Verb == plan.Rollback {
		decide = e.decideRollback
	}
	endReading := e.Reading.Begin()
	p, err := decide(ctx, record, request)
	endReading()
	if err == nil {
		err = e.relocate(ctx, record, p)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (e *Engine) decideUpgrade(ctx context.Context, record *checkpoint.Record, request plan.Request) (*plan.Plan, error) {
	workspace, err := e.Settings.ReadWorkspace()
	if err != nil {
		return nil, err
	}
	if request, err = plan.ChooseTarget(record, workspace, request); err != nil {
		return nil, err
	}
	hops, err := e.hops(ctx, record, request)
	if err == nil {
		err = plan.CheckNotRolledBack(record, request, hops)
	}
	if err != nil {
		return nil, err
	}
	target := hops[0].To.Version.Release()
	e.aimAt(record, hops[0].To)
	release, err := e.ReadRelease(target)
	if err != nil {
		return nil, err
	}
	if err := e.readWayTo(ctx, record, target); err != nil {
		return nil, err
	}
	p, err := plan.Decide(plan.Input{
		Tree:      e.Tree,
		Release:   release,
		Record:    record,
		Workspace: workspace,
		Checkout:  e.lookAtCheckout(ctx, release, record),
	}, hops[0])
	if err == nil && !e.routeChecked {
		err = e.planAhead(record, p, hops[1:])
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// readWayTo reads what a decision needs of the releases from the applied one up to a goal. Their faults do not count, as they are not about to run.
func (e *Engine) readWayTo(ctx context.Context, record *checkpoint.Record, goal version.Release) error {
	if record.Applied == nil {
		return nil
	}
	err := e.Tree.Outline(record.Applied.Version.Release(), goal)
	earlier := plan.ReleasesToRead(e.Tree, record, goal)
	if earlier == nil {
		return err
	}
	for _, v := range append(earlier, goal) {
		if release := e.folderOf(v.First()); release != nil && release.Data == nil {
			release.Data = e.namesIn(release).Data(ctx)
		}
	}
	return err
}

// appliedInput is for a decision about the applied release.
func (e *Engine) appliedInput(record *checkpoint.Record) (in plan.Input, err error) {
	in = plan.Input{Tree: e.Tree, Record: record}
	if record.Phase() == checkpoint.Current {
		e.aimAt(record, record.Applied.Target)
		in.Release, err = e.ReadRelease(record.Applied.Version.Release())
		if err == nil {
			err = e.checkAppliedImages(record, in.Release)
		}
	}
	return in, err
}

func (e *Engine) decideSync(record *checkpoint.Record, request plan.SyncRequest) (*plan.Plan, error) {
	in, err := e.appliedInput(record)
	if err != nil {
		return nil, err
	}
	return plan.DecideSync(in, request)
}

// check covers later stages too, so that prepare does not open an upgrade that cannot be finished.
func (e *Engine) check(ctx context.Context, p *plan.Plan, forReal bool) error {
	var problems steps.Problems
	list := p.Steps(plan.Run, plan.Later)
	problems.Add(e.Drivers.Check(driver.Work{Release: p.Release, Steps: list, Hooks: p.Mode != plan.Sync, ForReal: forReal}))
	if slices.ContainsFunc(list, func(s steps.Step) bool { return s.Down != nil }) {
		problems.Add(e.checkDowns(p.Release))
	}
	// Until prepare has run, it may yet write them.
	if !plan.Has[plan.EndPrepare](p) {
		for _, step := range list {
			problems.Add(step.CheckInputs())
		}
	}
	if err := problems.Err(); err != nil {
		return err
	}
	if err := e.preflight(ctx, p); err != nil {
		return err
	}
	if err := e.checkImages(ctx, p); err != nil || e.checkedAhead {
		return err
	}
	err := e.checkAhead(ctx, p, forReal)
	e.checkedAhead = err == nil
	return err
}

// Plan decides what a run would do. It writes nothing, and refuses as the run would.
func (e *Engine) Plan(ctx context.Context, request plan.Request) (Summary, error) {
	record, err := e.locker.Look(ctx)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Record: record}
	if err := plan.CheckCluster(record, e.ClusterName); err != nil {
		return summary, err
	}
	if summary.Plan, err = e.decide(ctx, record, request); err != nil || summary.Plan.Idle() {
		return summary, err
	}
	if err := summary.Plan.LaterRefusal; err != nil {
		return summary, err
	}
	if opens := summary.Plan.Release.Window.Opens(e.now()); plan.Has[plan.PassWindow](summary.Plan) && !opens.IsZero() && !request.Now {
		summary.Plan.Caveats = append(summary.Plan.Caveats, plan.HoldUntil(record, summary.Plan.Request.To, opens, e.now()).Error())
	}
	if plan.Has[plan.PassGate](summary.Plan) {
		if _, err := e.judge(ctx, record, summary.Plan.Upgrade); err != nil {
			return summary, err
		}
	}
	if err := e.check(ctx, summary.Plan, false); err != nil {
		return summary, err
	}
	if err := e.checkInstallation(ctx, record, summary.Plan); err != nil || record.Lock != nil {
		return summary, err
	}
	return summary, e.checkBeforeResuming(ctx, record, summary.Plan)
}

// Previews shows what each of a plan's steps would change, where its driver can tell.
func (e *Engine) Previews(ctx context.Context, p *plan.Plan, showSecrets bool) (map[steps.ID][]change.Change, error) {
	if e.Cluster == nil {
		return nil, plan.Usagef("--diff asks the cluster, and with --state-file there is none unless --kubeconfig or --context names one")
	}
	previews := map[steps.ID][]change.Change{}
	for _, step := range p.Steps(plan.Run) {
		a := e.attemptFor(p, step)
		a.ShowSecrets = showSecrets
		preview, err := e.Drivers.Preview(ctx, a)
		if err != nil {
			return nil, err
		}
		previews[step.ID] = preview
	}
	return previews, nil
}

// Check reads the record, and judges it.
func (e *Engine) Check(ctx context.Context, request plan.CheckRequest) (Summary, error) {
	if request.StuckFor == nil {
		// This look waits to see whether a lock is alive, so that a refusal can say what to do.
		record, err := e.locker.Look(ctx)
		if err != nil {
			return Summary{}, err
		}
		return Summary{Record: record}, e.Judge(plan.Situation{Record: record}, request)
	}
	snapshot, err := store.Read(ctx, e.Store)
	if err != nil {
		return Summary{}, err
	}
	situation, _ := e.Situation(ctx, snapshot) // Who holds it makes no difference to how long it has stood.
	return Summary{Record: situation.Record}, e.Judge(situation, request)
}

// Judge is [Engine.Check] for a record that has been read.
func (e *Engine) Judge(situation plan.Situation, request plan.CheckRequest) error {
	if err := e.checkClusterIfNamed(situation.Record); err != nil {
		return err
	}
	return situation.Check(request, e.now())
}

// checkClusterIfNamed is for a command that writes nothing. It may leave the cluster's name out, but not get it wrong.
func (e *Engine) checkClusterIfNamed(record *checkpoint.Record) error {
	if e.ClusterName == "" {
		return nil
	}
	return plan.CheckCluster(record, e.ClusterName)
}

// Situation adds to a record what only its surroundings can tell: a dead lock, and a hold.
// Its error is why it could not tell whether there is a hold.
func (e *Engine) Situation(ctx context.Context, snapshot store.Snapshot) (plan.Situation, error) {
	hold, err := e.hold(ctx, snapshot.Record)
	situation := plan.NewSituation(snapshot.Record, e.locker.Stale(snapshot), hold)
	situation.Written = snapshot.Written
	return situation, err
}
