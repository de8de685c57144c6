package checkpoint

import (
	"crypto/rand"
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

// SetTTL changes that, from the next write on.
func (l *Lock) SetTTL(ttl time.Duration) { l.TTLMillis = ttl.Milliseconds() }

// NoteRevocation brings the holder's copy of its lock up to date with the stored one. A lock that nobody has revoked has nil.
func (l *Lock) NoteRevocation(revoked *Revocation) { l.Revoked = revoked }

// RenewLock raises the beat of the holder's lock, and puts a copy of it in the record.
func (r *Record) RenewLock(held *Lock) {
	held.Beat++
	r.Lock = new(*held)
}

// ReleaseLock frees the lock for its holder. The record keeps its id, so that a holder whose reply is lost can tell that the write has landed.
func (r *Record) ReleaseLock() {
	id := r.Lock.ID
	r.ClearLock()
	r.Released = append(r.Released[max(0, len(r.Released)+1-maxReleased):], id)
}

// RevokeLock asks the holder to stop.
func (r *Record) RevokeLock(stamp Stamp, reason string) {
	r.Lock.Revoked = &Revocation{Stamp: stamp, Reason: reason}
}

// DropLock takes the lock out of this copy of the record, whose holder has freed it or is dead.
func (r *Record) DropLock() { r.Lock = nil }

// ClearLock frees the lock, and records a revocation that asked for that.
func (r *Record) ClearLock() {
	if revoked := r.Lock.Revoked; revoked != nil {
		r.Log(revoked.Stamp, Event{Kind: EventUnlocked, Detail: "held by " + r.Lock.Holder.String(), Reason: revoked.Reason})
	}
	r.Lock = nil
}
