package lock_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/checkpoint/store"
)

// These tests run on synctest's clock, so a TTL takes no time.
const ttl = 10 * time.Second

func always(*checkpoint.Record) (bool, error) { return true, nil }

func acquire(t *testing.T, locker *lock.Locker) *lock.Lease {
	t.Helper()
	lease, err := locker.Acquire(t.Context(), time.Now(), always)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(lease.Abandon)
	return lease
}

// contend gives a test one runner's lease, and a second runner on the same record.
func contend(t *testing.T, test func(t *testing.T, held *lock.Lease, other *lock.Locker)) {
	path := filepath.Join(t.TempDir(), "state.json")
	runner := func(user string) *lock.Locker {
		return &lock.Locker{Store: store.NewFileStore(path, "app"), Self: checkpoint.Actor{User: user}, TTL: ttl}
	}
	synctest.Test(t, func(t *testing.T) { test(t, acquire(t, runner("first")), runner("second")) })
}

func TestALiveHolderKeepsTheLockPastItsTTL(t *testing.T) {
	contend(t, func(t *testing.T, held *lock.Lease, other *lock.Locker) {
		_, err := other.Acquire(t.Context(), time.Now().Add(3*ttl), always)
		if busy, ok := errors.AsType[*lock.BusyError](err); !ok || busy.Lock.Holder.User != "first" {
			t.Errorf("the second runner got %v", err)
		}
		if err := held.Err(); err != nil {
			t.Error(err)
		}
	})
}

func TestAReleasedLockIsFreeAtOnce(t *testing.T) {
	contend(t, func(t *testing.T, held *lock.Lease, other *lock.Locker) {
		if err := held.Release(t.Context(), held.Record()); err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		acquire(t, other)
		if waited := time.Since(start); waited > 0 {
			t.Errorf("waited %s", waited)
		}
	})
}

func TestASilentHolderIsReplacedOnlyAfterItsTTL(t *testing.T) {
	contend(t, func(t *testing.T, held *lock.Lease, other *lock.Locker) {
		held.Abandon()
		start := time.Now()
		history := acquire(t, other).Record().History
		if waited := time.Since(start); waited <= ttl {
			t.Errorf("waited only %s", waited)
		}
		if len(history) != 1 || history[0].Kind != checkpoint.EventTookOver {
			t.Errorf("the history is %+v", history)
		}
	})
}

func TestAHolderThatWasForcedOutCannotWrite(t *testing.T) {
	contend(t, func(t *testing.T, held *lock.Lease, other *lock.Locker) {
		if _, err := other.Unlock(t.Context(), true, "stuck"); err != nil {
			t.Fatal(err)
		}
		acquire(t, other)
		err := held.Save(t.Context(), held.Record(), 0)
		if _, lost := errors.AsType[*lock.LostError](err); !lost {
			t.Errorf("the write gives %v", err)
		}
	})
}

func TestUnlockStopsTheHolderAndWaitsForIt(t *testing.T) {
	contend(t, func(t *testing.T, held *lock.Lease, other *lock.Locker) {
		released := make(chan error, 1)
		context.AfterFunc(held.Context(), func() { released <- held.Release(t.Context(), held.Record()) })
		found, err := other.Unlock(t.Context(), false, "wrong cluster")
		if err != nil || found.Holder.User != "first" {
			t.Fatalf("found %+v, %v", found, err)
		}
		if err := <-released; err != nil {
			t.Errorf("the holder could not say how it ended: %v", err)
		}
	})
}

func TestARunWithNothingToDoDoesNotWait(t *testing.T) {
	contend(t, func(t *testing.T, _ *lock.Lease, other *lock.Locker) {
		lease, err := other.Acquire(t.Context(), time.Now(), func(*checkpoint.Record) (bool, error) { return false, nil })
		if lease != nil || err != nil {
			t.Errorf("got %v, %v", lease, err)
		}
	})
}
