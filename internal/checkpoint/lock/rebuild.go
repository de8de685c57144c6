package lock

import (
	"context"
	"errors"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/clock"
)

// Rebuild writes a runner's own copy of a record over what has replaced it, with its steps in doubt, and returns what it wrote.
// The copy has an open upgrade. It returns nil if another runner has already rebuilt the record.
func (k *Locker) Rebuild(ctx context.Context, own *checkpoint.Record) (*checkpoint.Record, error) {
	for tries := 1; ; tries++ {
		snapshot, err := store.Read(ctx, k.Store)
		if store.FaultOf(err) == store.Corrupt {
			snapshot.Record = checkpoint.New(own.Name)
			err = nil
		}
		if err == nil {
			found := snapshot.Record
			doubted := func(s checkpoint.Step) bool { return s.Doubt == checkpoint.RecordReplaced }
			if found.Lock == nil && found.Upgrade != nil && slices.ContainsFunc(found.Upgrade.Steps, doubted) {
				return nil, nil
			}
			rebuilt := own.Clone()
			rebuilt.DoubtLaunched(found, k.Stamp())
			if _, err = k.save(ctx, rebuilt, snapshot.Revision); err == nil {
				return rebuilt, nil
			}
		}
		if tries == 5 || !store.Transient(err) || (!errors.Is(err, store.ErrConflict) && clock.Sleep(ctx, pollInterval) != nil) {
			return nil, err
		}
	}
}
