package upgrade

import (
	"context"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// Baseline records the version that the cluster runs, or corrects a wrong or a corrupt record.
func (e *Engine) Baseline(ctx context.Context, request plan.BaselineRequest) (Summary, error) {
	e.salter.Follow(request.To.Version.Release(), nil) // A baseline keeps no digest of the record.
	release, err := e.releaseAtHand(request.To.Version)
	if err != nil {
		return Summary{}, err
	}
	// A name from the settings is there in every command, so only the flag shows that a person means to change it.
	e.renamesCluster = request.Replace && request.ClusterName != ""
	snapshot, err := store.Read(ctx, e.Store)
	if store.FaultOf(err) == store.Corrupt && request.Replace {
		return e.replaceCorrupt(ctx, checkpoint.Salvage(e.Settings.Name, err), snapshot.Revision, release, request)
	} else if err != nil {
		return Summary{}, err
	}
	var applied *checkpoint.Applied
	return e.change(ctx, func(record *checkpoint.Record) (needed bool, err error) {
		applied, err = plan.Baseline(release, record, request)
		return applied != nil, err
	}, func(s *session) error {
		otherValues := e.renamesCluster && plan.CheckValuesFor(s.record, release) != nil
		if s.record.ClusterName != e.ClusterName || otherValues {
			// If only the name was wrong, the record still knows best which steps have run.
			s.record.RenameCluster(e.ClusterName, request.Reason, e.locker.Stamp())
			if plan.CheckApplied(s.record, request.To) == nil && !s.record.Applied.StepsUnknown {
				return nil
			}
		}
		fresh := s.record.Phase() == checkpoint.Unknown
		e.noteBaselineImages(s.record, applied)
		if release != nil {
			applied.NoteSource(e.sourceOf(ctx, release))
		}
		s.record.Baseline(applied, request.Reason, e.locker.Stamp())
		if release == nil && !fresh {
			return nil
		}
		if release != nil {
			s.record.NoteValuesFor(release.ValuesFor())
		}
		if err := e.Drivers.Bind(s.lease, driver.Work{}); err != nil {
			return err
		}
		return e.Drivers.UpdateInventory(s.work, inventory.AtBaseline, inventory.Input{Release: release, Applied: applied, Fresh: fresh})
	})
}

// replaceCorrupt has no lock to take. One conditional write replaces the record, so that it is never seen as empty.
func (e *Engine) replaceCorrupt(ctx context.Context, record *checkpoint.Record, at store.Revision, release *steps.Release, request plan.BaselineRequest) (Summary, error) {
	if err := plan.CheckCluster(record, e.ClusterName); err != nil && !e.renamesCluster {
		return Summary{}, err
	}
	record.NameCluster(e.ClusterName)
	applied := checkpoint.NewBaseline(nil, request.To, release)
	e.noteBaselineImages(record, applied)
	if release != nil {
		applied.NoteSource(e.sourceOf(ctx, release))
	}
	e.identify(ctx)
	record.BaselineSalvaged(applied, request.Reason, e.locker.Stamp())
	if release != nil {
		record.NoteValuesFor(release.ValuesFor())
	}
	if err := e.locker.Overwrite(ctx, record, at); err != nil {
		return Summary{}, err
	}
	return Summary{Record: record, Wrote: true}, nil
}

// noteBaselineImages takes a person's word that the images are in the cluster's registry.
func (e *Engine) noteBaselineImages(record *checkpoint.Record, applied *checkpoint.Applied) {
	registry, _ := e.images().Registry(record)
	record.NoteRegistry(registry)
	applied.NoteImages(registry.Relocation())
}
