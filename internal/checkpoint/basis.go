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
}

// NewSpan allows for the clock, which is read at the start and only to the second.
func NewSpan(start time.Time, took time.Duration) Span {
	return Span{From: start.Unix(), To: start.Add(took + time.Second).Unix()}
}

// MayHold reports whether a time may lie in the span, as far as whole seconds tell.
func (s Span) MayHold(t time.Time) bool { return s.From <= t.Unix() && t.Unix() <= s.To }

// Holds reports whether a time lies in the span, and cannot be just after it.
func (s Span) Holds(t time.Time) bool { return s.From <= t.Unix() && t.Unix() < s.To-1 }

// Digests digests those of the outputs whose keys are wanted.
func (o Outputs) Digests(wanted func(key string) bool) map[string]steps.Digest {
	digests := map[string]steps.Digest{}
	for key, value := range o {
		if wanted(key) {
			digests[key] = steps.DigestOf(value)
		}
	}
	return digests
}

// Differs reports whether content is neither as the upgrade's steps found it, nor as they left it. What is missing may never have been part of a checkout.
func (e Edit) Differs(now steps.Digest) bool {
	return now != "" && now != e.After && !slices.Contains(e.Before, now)
}

// ChangedFiles names the files that differ from what was read.
func ChangedFiles(reads map[Watched]Edit, now map[Watched]steps.Digest) (names []string) {
	for _, watched := range slices.Sorted(maps.Keys(reads)) {
		if reads[watched].Differs(now[watched]) {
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
	for i := range u.Steps {
		s := &u.Steps[i]
		if s.Verify {
			continue
		}
		if !s.State.Settled() {
			break
		}
		for _, key := range slices.Sorted(maps.Keys(s.Uses)) {
			if value, found := now[key]; !found || steps.DigestOf(value) != s.Uses[key] {
				stale = append(stale, StaleOutput{Step: s.ID, Key: key})
				break
			}
		}
		maps.Copy(now, s.handedOn())
	}
	return stale
}

// AcceptBasis has a done step count as if it had run with the files and outputs of now, and had left these changes to its objects.
func (s *Step) AcceptBasis(files map[Watched]steps.Digest, outputs Outputs, changes []steps.Digest) {
	s.Reads = maps.Clone(s.Reads)
	for name, edit := range s.Reads {
		if edit.Differs(files[name]) {
			s.Reads[name] = Edit{After: files[name]}
		}
	}
	s.Uses = outputs.Digests(func(key string) bool { return s.Uses[key] != "" })
	s.Accepted = slices.Concat(s.Accepted, changes)
}
