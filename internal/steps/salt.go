package steps

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"

	"golang.org/x/crypto/argon2"

	"github.com/step-upgrade/step/internal/version"
)

// This file makes the digests of steps that use values from the caller. Those may be passwords, and many people can read a record.

// A salted digest is saltedPrefix, the salt, "$" and the sum. The costs are part of that form: with others, it needs another prefix.
const (
	saltedPrefix = "argon2id$"
	saltLength   = 16
	argonPasses  = 2
	argonKiB     = 19 << 10
)

// salt is that of a salted digest, and "" for any other.
func (d Digest) salt() string {
	rest, salted := strings.CutPrefix(string(d), saltedPrefix)
	if !salted {
		return ""
	}
	salt, _, _ := strings.Cut(rest, "$")
	return salt
}

// Salted reports whether the digest is salted, and slow to test a guess against.
func (d Digest) Salted() bool { return d.salt() != "" }

// valueSet stands for the values that a step or an action uses.
type valueSet struct {
	digest Digest // empty if there are none
	given  bool   // some come from the caller
}

// Salter gives a release the digests that go into one record.
type Salter struct {
	fresh string // the salt for a record that has none
	keys  map[saltedSet][]byte

	version  version.Release
	recorded []Digest
	// recordedSalt is "" if no recorded digest is salted.
	recordedSalt string

	// lastRead and lastSalted keep a release the same from one look at the record to the next.
	lastRead, lastSalted *Release
}

type saltedSet struct {
	salt   string
	values Digest
}

// NewSalter makes a salter that follows no record yet, and so changes no release.
func NewSalter() *Salter {
	return &Salter{fresh: rand.Text()[:saltLength], keys: map[saltedSet][]byte{}}
}

// Follow names the release that is about to be compared with a record, and the digests that it is compared with.
func (k *Salter) Follow(v version.Release, recorded []Digest) {
	recorded = slices.Sorted(slices.Values(recorded))
	if v == k.version && slices.Equal(recorded, k.recorded) {
		return
	}
	k.version = v
	k.recorded = recorded
	k.lastRead = nil
	k.recordedSalt = ""
	if i := slices.IndexFunc(recorded, Digest.Salted); i >= 0 {
		k.recordedSalt = recorded[i].salt()
	}
}

// Apply is the release with its digests as the record has to have them. Any release but the one that is followed stays as it is.
func (k *Salter) Apply(r *Release) *Release {
	if r == nil || r.Version != k.version || !slices.ContainsFunc(r.Steps, Step.UsesValues) {
		return r
	}
	if r != k.lastRead {
		salted := *r
		salted.salter = k
		salted.Steps = slices.Clone(r.Steps)
		for i, s := range salted.Steps {
			salted.Steps[i].Digest = k.digest(s.unsalted, s.values)
		}
		k.lastRead = r
		k.lastSalted = &salted
	}
	return k.lastSalted
}

// digest prefers whichever form is recorded. So the same content is never taken for a change, whether a runner
// that salts nothing has recorded it, or a value has moved between the tree and the caller.
func (k *Salter) digest(unsalted Digest, set valueSet) Digest {
	if k == nil || unsalted == "" || set.digest == "" || k.isRecorded(unsalted) || (!set.given && k.recordedSalt == "") {
		return unsalted
	}
	salted := k.salted(unsalted, set.digest)
	if set.given || k.isRecorded(salted) {
		return salted
	}
	return unsalted
}

func (k *Salter) isRecorded(d Digest) bool {
	_, found := slices.BinarySearch(k.recorded, d)
	return found
}

// salted does its slow part once for each set of values, however many steps use that.
func (k *Salter) salted(unsalted, values Digest) Digest {
	set := saltedSet{cmp.Or(k.recordedSalt, k.fresh), values}
	if k.keys[set] == nil {
		k.keys[set] = argon2.IDKey([]byte(values), []byte(set.salt), argonPasses, argonKiB, 1, sha256.Size)
	}
	h := hmac.New(sha256.New, k.keys[set])
	h.Write([]byte(unsalted))
	return Digest(saltedPrefix+set.salt+"$") + sum(h)
}
