package upgrade

import (
	"context"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/plan"
)

// Unlock frees the lock, and returns it as it was found, or nil.
func (e *Engine) Unlock(ctx context.Context, force bool, reason string) (Summary, *checkpoint.Lock, error) {
	snapshot, err := store.Read(ctx, e.Store)
	summary := Summary{Record: snapshot.Record}
	if err != nil || snapshot.Record.Lock == nil {
		return summary, nil, err
	}
	if err := plan.CheckCluster(snapshot.Record, e.ClusterName); err != nil {
		return summary, nil, err
	}
	e.identify(ctx)
	lock, err := e.locker.Unlock(ctx, force, reason)
	if err == nil {
		snapshot, err = store.Read(ctx, e.Store)
	}
	return Summary{Record: snapshot.Record}, lock, err
}
