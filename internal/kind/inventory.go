package kind

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// UpdateInventory brings the inventory up to date, and prunes. Unless the settings ask for pruning, a fault is only a warning.
func (s *Set) UpdateInventory(ctx context.Context, moment inventory.Moment, in inventory.Input) error {
	forPruning := moment == inventory.BeforeApply || moment == inventory.AfterApply
	return s.withInventory(ctx, forPruning, func(ctx context.Context, t *inventory.Tracker) error { return t.Update(ctx, moment, in) })
}

// Dropped says what an upgrade would do with the objects that its target no longer has.
func (s *Set) Dropped(ctx context.Context, in inventory.Input) ([]*inventory.Drop, error) {
	var drops []*inventory.Drop
	err := s.withInventory(ctx, true, func(ctx context.Context, t *inventory.Tracker) (err error) {
		drops, err = t.Dropped(ctx, in)
		return err
	})
	for _, d := range drops {
		d.Why = s.masked(d.Why)
	}
	return drops, err
}

func (s *Set) withInventory(ctx context.Context, forPruning bool, use func(context.Context, *inventory.Tracker) error) error {
	env := s.env
	if env.Session == nil || s.withoutInventory {
		return s.unconnected
	}
	needed := forPruning && env.Settings.Prune
	timeout := time.Minute
	if needed {
		timeout = cmp.Or(env.Settings.Timeout, steps.Manifest.Traits().Timeout)
	}
	limited, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()

	tracker := &inventory.Tracker{Session: env.Session, Manifests: s.manifests, Charts: s.charts, Store: s.inventoryStore()}
	err := use(env.About(limited, kube.Ref{Kind: "the", Name: "inventory"}, !needed), tracker)
	if err == nil || needed {
		return s.maskedError(err)
	}
	s.withoutInventory = true
	if ctx.Err() == nil {
		env.Warnf("the inventory could not be kept up to date, so objects that leave the manifests may go unnoticed: %v", err)
	}
	return nil
}

func (s *Set) inventoryStore() inventory.Store {
	env := s.env
	if env.StateFile != "" {
		return inventory.Files{StateFile: env.StateFile, Name: env.Settings.Name}
	}
	return inventory.ConfigMaps{Client: env.Session.Client, Namespace: env.Record.Namespace, Name: env.Settings.Name, Labels: env.Settings.Labels}
}
