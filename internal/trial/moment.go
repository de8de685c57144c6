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

// moment is a state to which the rig can go back.
type moment struct {
	cluster server.Snapshot
	files   workcopy.Snapshot
	outputs map[steps.ID]checkpoint.Outputs
}

func (g *rig) now(ctx context.Context, outputs map[steps.ID]checkpoint.Outputs) (moment, error) {
	cluster, err := g.server.Snapshot(ctx)
	files, unread := g.copy.Snapshot()
	return moment{cluster, files, outputs}, cmp.Or(err, unread)
}

func (g *rig) goBack(ctx context.Context, to moment) error {
	return cmp.Or(g.server.Restore(ctx, to.cluster), g.copy.Restore(to.files), g.log.Truncate(0))
}

// objectsAt is only the cluster's part of a moment.
func (g *rig) objectsAt(m moment) *compare.State {
	state := compare.NewState(g.Settings.Test.Ignore, g.mask)
	state.AddObjects(m.cluster.Objects())
	return state
}

func (g *rig) stateAt(m moment) (*compare.State, error) {
	state := g.objectsAt(m)
	for id, outputs := range m.outputs {
		state.AddOutputs(id, outputs)
	}
	changes, err := g.copy.Changes(m.files)
	for _, c := range changes {
		if c.Deleted {
			state.AddDeletedFile(c.Name)
		} else {
			state.AddFile(c.Name, c.Mode, c.Content)
		}
	}
	return state, err
}
