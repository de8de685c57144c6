package lock

import (
	"fmt"

	"github.com/step-upgrade/step/internal/checkpoint"
)

// BusyError is a lock that a live runner holds.
type BusyError struct {
	Lock   checkpoint.Lock
	Record *checkpoint.Record
}

func (e *BusyError) Error() string { return fmt.Sprintf("%s holds the lock", e.Lock.Holder) }

// LostError is a lock that this runner held and holds no more.
type LostError struct {
	Why string
	// Cause is the store's last error, when that is why the lock ran out.
	Cause error
	// Replaced is set when no runner took the lock: the record itself was deleted, rolled back or overwritten.
	Replaced bool
}

func (e *LostError) Error() string {
	if e.Cause != nil {
		return fmt.Sprintf("lost the lock: %s: %v", e.Why, e.Cause)
	}
	return "lost the lock: " + e.Why
}
