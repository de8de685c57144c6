package checkpoint

import (
	"maps"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/steps"
)

// This file keeps what a done step has gone by, beside its own content, so that a later change to that is noticed.

// Basis is what a done step has gone by. Its maps are never changed once set.
type Basis struct {
	// Reads are the files that a script names. After is how the upgrade's steps have left one, and Before how they found it.
	Reads map[Watched]Edit `json:"reads,omitempty"`
	// Uses has the digests of the outputs that it uses, by their keys.
	Uses map[string]steps.Digest `json:"uses,omitempty"`
}

// Span is when an attempt ran, in whole seconds of the API server's clock.
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Tools is set if a Job of the attempt names kubectl or helm. Otherwise, what those did meanwhile was a person's work.
	Tools bool `json:"tools,omitempty"`
}

// NewSpan allows for the clock, which is read at the start and only to the second.
func NewSpan(start time.Time, took time.Duration) Span {
	return Span{From: start.Unix(), To: start.Add(took + time.Second).Unix()}
}

// MayHold reports whether a time may lie in the span, as far as whole seconds tell.
func (s Span) MayHold(t time.Time) bool { return s.From <= t.Unix() && t.Unix() <= s.To }

// Holds reports whether a time lies in the span, and cannot be just after it.
func (s Span) Holds(t time.Time) bool { return s.From <= t.Unix() && t.Unix() < s.To-1 }

// Digests digests some of the outputs. One that is not there has an empty digest.
func (o Outputs) Digests(keys []string) map[string]steps.Digest {
	digests := map[string]steps.Digest{}
	for _, key := range keys {
		digests[key] = o.digest(key)
	}
	return digests
}

func (o Outputs) digest(key string) steps.Digest {
	if value, found := o[key]; found {
		return steps.DigestOf(value)
	}
	return ""
}

// differs reports whether content is neither as the upgrade's steps found it, nor as they left it.
func (e Edit) differs(now steps.Digest) bool {
	return now != e.After && !slices.Contains(e.Before, now)
}

// ChangedFiles names the files that differ from what was read. Those that are missing count only if asked for.
func ChangedFiles(reads map[Watched]Edit, now map[Watched]steps.Digest, missingCounts bool) (names []string) {
	for _, watched := range slices.Sorted(maps.Keys(reads)) {
		if reads[watched].differs(now[watched]) && (now[watched] != "" || missingCounts) {
			_, name := watched.Split()
			names = append(names, name)
		}
	}
	return names
}

// NamedFiles lists what the done scripts of the open upgrade have named or, if none is open, those of the applied release.
func (r *Record) NamedFiles() []Watched {
	var names []Watched
	if r.Upgrade != nil {
		for _, s := range r.Upgrade.Steps {
			names = slices.AppendSeq(names, maps.Keys(s.Reads))
		}
	} else if r.Applied != nil {
		for _, s := range r.Applied.Steps {
			names = slices.AppendSeq(names, maps.Keys(s.Reads))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// NoteRewritten follows a step that has itself changed what it names. A file is then the steps' own, and no input.
// A folder may hold both, so it counts as unchanged in either form.
func (u *Upgrade) NoteRewritten(name Watched, now steps.Digest) {
	for i := range u.Steps {
		s := &u.Steps[i]
		edit, named := s.Reads[name]
		if !named {
			continue
		}
		s.Reads = maps.Clone(s.Reads)
		delete(s.Reads, name)
		if name.IsFolder() {
			s.Reads[name] = Edit{Before: append(slices.Clone(edit.Before[:min(len(edit.Before), maxBefore-1)]), edit.After), After: now}
		}
	}
}

// StaleOutput is an output that a done step has used, and that has another value now, or none.
type StaleOutput struct {
	Step steps.ID
	Key  string
}

// StaleOutputs has one for each such step. It stops at a step that has yet to run, as that may give the same outputs again.
func (u *Upgrade) StaleOutputs() (stale []StaleOutput) {
	now := Outputs{}
	lastsUntil := map[string]steps.ID{}
	for i := range u.Steps {
		s := &u.Steps[i]
		if s.Verify {
			continue
		}
		if !s.State.Settled() {
			break
		}
		if u.RollsBack() && len(s.Uses) > 0 {
			now = u.Outputs(s.ID)
		}
		for _, key := range slices.Sorted(maps.Keys(s.Uses)) {
			// The first step of a pair may hand out something that lasts only for as long as it is in effect, such as a token.
			spent := !s.Kind.AppliesObjects() && lastsUntil[key] != "" && s.ID.Compare(lastsUntil[key]) <= 0
			if now.digest(key) != s.Uses[key] && !spent {
				stale = append(stale, StaleOutput{Step: s.ID, Key: key})
				break
			}
		}
		for key, value := range s.handedOn() {
			now[key] = value
			lastsUntil[key] = s.UndoneBy
		}
	}
	return stale
}

// AcceptBasis has a done step count as if it had run with the files and outputs of now, and had left these changes to its objects.
func (s *Step) AcceptBasis(files map[Watched]steps.Digest, outputs Outputs, changes []steps.Digest) {
	s.Reads = maps.Clone(s.Reads)
	for name, edit := range s.Reads {
		if edit.differs(files[name]) {
			s.Reads[name] = Edit{After: files[name]}
		}
	}
	s.Uses = outputs.Digests(slices.Collect(maps.Keys(s.Uses)))
	s.Accepted = slices.Concat(s.Accepted, changes)
}
