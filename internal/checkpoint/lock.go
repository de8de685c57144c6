package checkpoint

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"
)

// Bounds and default of a lock's time to live.
const (
	MinTTL     = time.Second
	DefaultTTL = 2 * time.Minute
	MaxTTL     = 24 * time.Hour
)

const maxReleased = 32

// LockID tells one holding of the lock from every other, even in a pod that was made again under its old name.
type LockID string

// RandomID is 80 random bits, fit for a name or a label.
func RandomID() string { return strings.ToLower(rand.Text()[:16]) }

// Lock says who may run steps and write checkpoints. It lives in the record, so the
// conditional write that saves a checkpoint also proves that the writer holds it.
type Lock struct {
	ID        LockID    `json:"id"`
	Holder    Actor     `json:"holder"`
	Since     time.Time `json:"since"`
	TTLMillis int64     `json:"ttlMs"`
	// Beat rises with each of the holder's writes. Contenders time how long it stands still.
	Beat     int64       `json:"beat"`
	Presence Presence    `json:"presence,omitzero"`
	Revoked  *Revocation `json:"revoked,omitempty"`
	Extra    Extra       `json:",embed"`
}

// Presence lets a runner on the holder's own machine prove that the holder and its step are gone.
type Presence struct {
	BootID string `json:"machine"` // one boot of one machine
	File   string `json:"file"`    // locked for as long as any of the holder's processes lives
}

// Revocation is a person's request that the holder stop.
type Revocation struct {
	Stamp
	Reason string `json:"reason,omitempty"`
	Extra  Extra  `json:",embed"`
}

// TTL is how long the lock outlives its holder's last write.
func (l *Lock) TTL() time.Duration { return time.Duration(l.TTLMillis) * time.Millisecond }

// DropLock takes the lock out of this copy of the record, whose holder has freed it or is dead.
func (r *Record) DropLock() { r.Lock = nil }

// clearLock frees the lock, and records a revocation that asked for that.
func (r *Record) clearLock() {
	if revoked := r.Lock.Revoked; revoked != nil {
		r.Log(revoked.Stamp, Event{Kind: EventUnlocked, Detail: "held by " + r.Lock.Holder.String(), Reason: revoked.Reason})
	}
	r.Lock = nil
}

// BusyError is a lock that a live runner holds.
type BusyError struct {
	Lock   Lock
	Record *Record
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
