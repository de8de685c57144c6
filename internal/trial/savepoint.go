package trial

import (
	"cmp"
	"context"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/compare"
	"github.com/step-upgrade/step/internal/trial/server"
	"github.com/step-upgrade/step/internal/trial/workcopy"
)

// savepoint is a state to which the sandbox can go back.
type savepoint struct {
	cluster server.Snapshot
	files   workcopy.Snapshot
	outputs map[steps.ID]checkpoint.Outputs
}

func (sb *sandbox) now(ctx context.Context, outputs map[steps.ID]checkpoint.Outputs) (savepoint, error) {
	cluster, err := sb.server.Snapshot(ctx)
	files, unread := sb.copy.Snapshot()
	return savepoint{cluster, files, outputs}, cmp.Or(err, unread)
}

func (sb *sandbox) restore(ctx context.Context, to savepoint) error {
	return cmp.Or(sb.server.Restore(ctx, to.cluster), sb.copy.Restore(to.files), sb.log.Truncate(0))
}

// objectsAt is only the cluster's part of a savepoint.
func (sb *sandbox) objectsAt(m savepoint) *compare.State {
	state := compare.NewState(sb.Settings.Test.Ignore, sb.mask)
	state.AddObjects(m.cluster.Objects())
	return state
}

func (sb *sandbox) stateAt(m savepoint) (*compare.State, error) {
	state := sb.objectsAt(m)
	for id, outputs := range m.outputs {
		state.AddOutputs(id, outputs)
	}
	changes, err := sb.copy.Changes(m.files)
	for _, c := range changes {
		if c.Deleted {
			state.AddDeletedFile(c.Name)
		} else {
			state.AddFile(c.Name, c.Mode, c.Content)
		}
	}
	return state, err
}

func (sb *sandbox) stateNow(ctx context.Context, outputs map[steps.ID]checkpoint.Outputs) (*compare.State, error) {
	now, err := sb.now(ctx, outputs)
	if err != nil {
		return nil, err
	}
	return sb.stateAt(now)
}
