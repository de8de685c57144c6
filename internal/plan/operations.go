package plan

import (
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Operation is one thing that a run does. The engine carries a plan's operations out in order, and stops at the first that fails.
type Operation interface{ isOperation() }

// The operations.
type (
	// RunHook runs a hook that the settings have.
	RunHook struct{ Hook steps.Hook }
	// CheckJobs goes on only if none of the Jobs is at work that the record's upgrade has started.
	CheckJobs struct{}
	// Open puts the plan's upgrade and events in the record. Before it, a failure leaves the record as it was.
	Open struct{}
	// BeginPrepare notes the workspace as prepare finds it.
	BeginPrepare struct{}
	// EndPrepare records that prepare is complete, and the workspace that it left. As prepare may have
	// written steps, the operations after it are only a forecast: [AfterPrepare] lists them again.
	EndPrepare struct{}
	// PassGate goes on only if the other components allow it.
	PassGate struct{}
	// RunStep runs a step and checkpoints it.
	RunStep struct {
		Step steps.Step
		Task progress.Task
	}
	// UndoStep runs a step before its turn, to undo another. It works on the upgrade as the record has it.
	UndoStep RunStep
	// PassWindow goes on only if the window is open.
	PassWindow struct{}
	// PassApproval goes on only if a person has agreed to a step.
	PassApproval struct{ ID steps.ID }
	// Pause records that the run ends as planned, so that undo --owed leaves its pairs alone.
	Pause struct{ Kind checkpoint.PauseKind }
	// SyncStep applies a step of the applied release again, with no checkpoint.
	SyncStep RunStep
	// SkipStep says that a step is left out. The plan's upgrade already has it so.
	SkipStep struct {
		ID  steps.ID
		Why string
	}
	// CleanUp follows a stage that has succeeded. It removes what its steps have made obsolete, and lets their Jobs expire.
	CleanUp struct{ Steps []steps.Step }
	// UpdateInventory lists in the inventory what apply/ is about to make.
	UpdateInventory struct{}
	// NoteMigrated marks in the inventory what the migrations have made.
	NoteMigrated struct{}
	// Prune completes the inventory, and deals with the objects that the target no longer has.
	Prune struct{}
	// CheckObjects goes on only if the objects of the done steps are as those steps left them.
	CheckObjects struct{}
	// Finish records the version as applied.
	Finish struct{}
)

func (RunHook) isOperation()         {}
func (CheckJobs) isOperation()       {}
func (Open) isOperation()            {}
func (BeginPrepare) isOperation()    {}
func (EndPrepare) isOperation()      {}
func (PassGate) isOperation()        {}
func (RunStep) isOperation()         {}
func (UndoStep) isOperation()        {}
func (PassWindow) isOperation()      {}
func (PassApproval) isOperation()    {}
func (Pause) isOperation()           {}
func (SyncStep) isOperation()        {}
func (SkipStep) isOperation()        {}
func (CleanUp) isOperation()         {}
func (UpdateInventory) isOperation() {}
func (NoteMigrated) isOperation()    {}
func (Prune) isOperation()           {}
func (CheckObjects) isOperation()    {}
func (Finish) isOperation()          {}

// Has reports whether a plan has an operation of a type.
func Has[T Operation](p *Plan) bool {
	return slices.ContainsFunc(p.Operations, func(operation Operation) bool {
		_, is := operation.(T)
		return is
	})
}

// listOperations turns the steps' fates into what the run does.
func (p *planner) listOperations() error {
	verb := p.Request.Verb
	prepares := verb.covers(steps.Prepare) && (p.Mode.preparesFromTheStart() || p.Upgrade.Prepared == nil || p.runsIn(steps.Prepare))
	finishes := verb.covers(steps.Apply) && p.Request.StopAfter == ""
	changesCluster := finishes || p.runsIn(steps.Migrate) || p.runsIn(steps.Rollback) || p.runsIn(steps.Apply)
	if !prepares && !changesCluster && len(p.Events)+len(p.undos) == 0 && p.Mode != Continue {
		return nil
	}

	list := operationList{Plan: &p.Plan, hooks: p.Tree.Settings.Hooks, number: p.stepsRun, total: p.stepsRun + len(p.Steps(Run))}
	for _, undo := range p.undos {
		list.add(undo)
	}
	if p.checksJobs {
		list.add(CheckJobs{})
	}
	if p.Mode != Continue && (prepares || p.Upgrade.AwaitedApproval() == nil) {
		list.hook(steps.HookCheck)
	}
	list.add(Open{})
	if prepares {
		list.add(BeginPrepare{})
		list.stage(steps.Prepare)
		// Prepare is complete only once all its steps have run.
		if slices.ContainsFunc(p.Steps(Later), func(s steps.Step) bool { return s.ID.Stage() == steps.Prepare }) {
			return nil
		}
		list.hook(steps.HookPrepared)
		list.add(EndPrepare{})
	}
	if changesCluster {
		if p.Release.Window != nil && !p.Upgrade.Underway() {
			list.add(PassWindow{})
		}
		list.add(PassGate{})
		// Without manifests nothing is deleted, so the dropped objects are named at once.
		if p.Release.AppliesObjects() {
			list.add(UpdateInventory{})
		} else {
			list.add(Prune{})
		}
		list.stage(steps.Migrate)
		if p.Release.AppliesObjects() && p.Record.Applied != nil && p.runsIn(steps.Migrate) && p.runsIn(steps.Apply) {
			list.add(NoteMigrated{})
		}
		list.stage(steps.Rollback)
		list.stage(steps.Apply)
	}
	if stop, _ := p.Release.Step(p.Request.StopAfter); finishes || (verb.covers(steps.Apply) && stop.Options.Verify) {
		if p.runsOutOfOrder() {
			list.add(CheckObjects{})
		}
		if p.Release.AppliesObjects() {
			list.add(Prune{})
		}
		list.steps(func(s steps.Step) bool { return s.Options.Verify })
	}
	if finishes {
		list.hook(steps.HookApplied)
		list.add(Finish{})
	} else if changesCluster && slices.ContainsFunc(p.Release.Steps, func(s steps.Step) bool { return s.UndoneBy != "" }) {
		kind := checkpoint.EndOfStage
		if p.Stops() {
			kind = checkpoint.Asked
		}
		list.add(Pause{kind})
	}
	return nil
}

func (p *planner) runsIn(stage steps.Stage) bool {
	return slices.ContainsFunc(p.Items, func(item Item) bool { return item.Fate == Run && item.Step.ID.Stage() == stage })
}

// runsOutOfOrder reports whether a step runs after one of apply/ that comes later, and whose objects it may change.
func (p *planner) runsOutOfOrder() bool {
	kept := p.Kept()
	return len(kept) > 0 && slices.ContainsFunc(p.Steps(Run), func(s steps.Step) bool {
		return s.ID.Stage() != steps.Prepare && !s.Options.Verify && s.ID.Compare(kept[len(kept)-1].ID) < 0
	})
}

// operationList adds operations to a plan, and numbers its steps.
type operationList struct {
	*Plan
	hooks         map[steps.Hook]string
	number, total int
}

func (l *operationList) add(operation Operation) { l.Operations = append(l.Operations, operation) }

func (l *operationList) hook(hook steps.Hook) {
	if l.hooks[hook] != "" {
		l.add(RunHook{hook})
	}
}

func (l *operationList) numbered(step steps.Step) RunStep {
	l.number++
	return RunStep{Step: step, Task: progress.Task{Step: step.ID, Number: l.number, Total: l.total}}
}

// stage adds the steps of a stage, but for verifications. Its clean-up is added even if an earlier run has done all of them, as that may have been killed before it.
func (l *operationList) stage(stage steps.Stage) {
	inStage := func(s steps.Step) bool { return s.ID.Stage() == stage && !s.Options.Verify }
	l.steps(inStage)
	declarative := slices.DeleteFunc(l.Steps(Run, Keep), func(s steps.Step) bool { return !inStage(s) || !s.Kind.Traits().Declarative })
	if len(declarative) > 0 && !slices.ContainsFunc(l.Steps(Later), inStage) {
		l.add(CleanUp{declarative})
	}
}

func (l *operationList) steps(chosen func(steps.Step) bool) {
	for _, item := range l.Items {
		switch {
		case !chosen(item.Step) || l.beyondStop(item.Step.ID):
		case item.Fate == Skip:
			l.add(SkipStep{ID: item.Step.ID, Why: item.Why})
		case item.Fate == Run:
			if item.Step.Options.Approve != "" {
				l.add(PassApproval{item.Step.ID})
			}
			l.add(l.numbered(item.Step))
		}
	}
}
