package commands

import (
	"cmp"
	"context"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

func undoCommand() Command {
	return Command{
		Use:         "undo",
		Short:       "Run the steps that undo what is in effect; a resume enters it again",
		Group:       GroupRepair,
		Options:     &undoOptions{},
		Examples:    []string{"undo", "undo --owed"},
		SharedFlags: runningFlags(),
	}
}

type undoOptions struct{ request plan.UndoRequest }

func (o *undoOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddSwitch(set, &o.request.Owed, "owed", "only after a failure or a kill, not after a planned stop")
}

func (o *undoOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (r Result, err error) {
	r.Instance, err = f.OpenRecord(steps.NeedCluster)
	if err != nil {
		return r, err
	}
	// A faulty or missing tree matters only if there is something to undo with it.
	if err := f.AddWhatIsReadable(r.Instance); err != nil || !f.HasTree() {
		snapshot, err := store.Read(ctx, r.Instance.Store)
		if err != nil || o.request.Needed(snapshot.Record, f.CI.Actor()) {
			_, faults := f.ReadTree()
			r.Record = snapshot.Record
			return r, cmp.Or(err, faults)
		}
	}
	r.Summary, err = f.Engine(r.Instance).Undo(ctx, o.request)
	switch {
	case err != nil:
		return r, err
	case r.Wrote:
		return r.saying("undid %s.", report.List(r.Undone)), nil
	case len(r.Record.Upgrade.InEffect()) > 0:
		return r.saying("the last run stopped as planned, with %s in effect. Nothing to do.", report.List(r.Record.Upgrade.InEffect())), nil
	}
	return r.saying("no step is in effect. Nothing to do."), nil
}
