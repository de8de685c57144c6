package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

// This file has the commands for an upgrade that has paused.

func (a *app) approveCommand() *cobra.Command {
	var request plan.ApproveRequest
	cmd := &cobra.Command{Use: "approve [ID]", Short: "Agree to a step that waits for that, on record; by default the next one", Args: func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return oneArgument("a step's id, such as migrate/20-schema.sh")(cmd, args)
		}
		return nil
	}}
	addReason(cmd.Flags(), &request.Reason)
	return a.runs(cmd, func(ctx context.Context, args []string) (r result, err error) {
		if len(args) > 0 {
			request.ID = parseID(args[0])
		}
		if request.Reason == "" {
			return r, missingReason("approve")
		}
		if r.site, err = a.openRecord(steps.NeedCluster); err != nil {
			return r, err
		}
		var id steps.ID
		if r.Summary, id, err = a.engine(r.site).Approve(ctx, request); err != nil {
			return r, err
		} else if !r.Wrote {
			return r.saying("%s is already approved. Nothing to do.", id), nil
		}
		return r.saying("%s is approved for %s.", id, r.Record.Upgrade.To), nil
	})
}

func (a *app) undoCommand() *cobra.Command {
	var request plan.UndoRequest
	cmd := &cobra.Command{Use: "undo", Short: "Run the steps that undo what is in effect; a resume enters it again", Args: noArguments}
	addSwitch(cmd.Flags(), &request.Owed, "owed", "only after a failure or a kill, not after a planned stop")
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) { return a.undo(ctx, request) })
}

func (a *app) undo(ctx context.Context, request plan.UndoRequest) (r result, err error) {
	if r.site, err = a.openRecord(steps.NeedCluster); err != nil {
		return r, err
	}
	// A faulty or missing tree matters only if there is something to undo with it.
	if faults := a.addWhatIsReadable(r.site); faults != nil || !a.hasTree() {
		if _, snapshot, err := a.readRecord(ctx); err != nil || request.Needed(snapshot.Record, a.actor()) {
			_, faults := a.readTree()
			r.Record = snapshot.Record
			return r, cmp.Or(err, faults)
		}
	}
	switch r.Summary, err = a.engine(r.site).Undo(ctx, request); {
	case err != nil:
		return r, err
	case r.Wrote:
		return r.saying("undid %s.", report.List(r.Undone)), nil
	case len(r.Record.Upgrade.InEffect()) > 0:
		return r.saying("the last run stopped as planned, with %s in effect. Nothing to do.", report.List(r.Record.Upgrade.InEffect())), nil
	}
	return r.saying("no step is in effect. Nothing to do."), nil
}
