package driver

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// Stocktaking is one of the things that a command does with the inventory. [inventory.Keeper] describes them.
type Stocktaking int

// The kinds of stocktaking.
const (
	SeedStock Stocktaking = iota
	OpenStock
	CloseStock
	RefreshStock
)

// UpdateInventory brings the inventory up to date, and prunes. Unless the settings ask for pruning, a fault is only a warning.
func (s *Set) UpdateInventory(ctx context.Context, what Stocktaking, stock inventory.Stock) error {
	return s.withKeeper(ctx, what == OpenStock || what == CloseStock, func(ctx context.Context, k *inventory.Keeper) error {
		return map[Stocktaking]func(context.Context, inventory.Stock) error{SeedStock: k.Seed, OpenStock: k.Open, CloseStock: k.Close, RefreshStock: k.Refresh}[what](ctx, stock)
	})
}

// Dropped says what an upgrade would do with the objects that its target no longer has.
func (s *Set) Dropped(ctx context.Context, stock inventory.Stock) (drops []*inventory.Drop, err error) {
	err = s.withKeeper(ctx, true, func(ctx context.Context, k *inventory.Keeper) (err error) {
		drops, err = k.Dropped(ctx, stock)
		return err
	})
	return drops, err
}

func (s *Set) withKeeper(ctx context.Context, forPruning bool, use func(context.Context, *inventory.Keeper) error) error {
	c := s.connection
	if err := c.connect(); err != nil || c.Cluster == nil || s.withoutInventory {
		return err
	}
	needed, timeout := forPruning && c.Settings.Prune, time.Minute
	if needed {
		timeout = cmp.Or(c.Settings.Timeout, steps.Manifest.Traits().Timeout)
	}
	limited, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()
	err := c.mask.Error(use(c.session.About(limited, kube.Ref{Kind: "the", Name: "inventory"}, !needed), c.keeper))
	if s.withoutInventory = err != nil && !needed; !s.withoutInventory {
		return err
	}
	if ctx.Err() == nil {
		c.session.Warnf("the inventory could not be kept up to date, so objects that leave the manifests may go unnoticed: %v", err)
	}
	return nil
}
