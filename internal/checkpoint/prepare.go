package checkpoint

import (
	"maps"
	"slices"

	"github.com/step-upgrade/step/internal/steps"
)

// This file has the transitions of a pass through prepare.

const maxBefore = 4

// BeginPrepare notes the configuration that prepare starts from.
func (u *Upgrade) BeginPrepare(files map[string]steps.Digest) {
	u.Prepared = nil
	if u.Config == nil && files != nil {
		u.Config = map[string]Edit{}
	}
	for name, digest := range files {
		edit, known := u.Config[name]
		if !known {
			edit.After = digest
		}
		if !slices.Contains(edit.Before, digest) {
			// The first digest is the unprepared file, which a fresh checkout has. It always stays.
			edit.Before = append(slices.Clone(edit.Before[:min(len(edit.Before), maxBefore-1)]), digest)
		}
		u.Config[name] = edit
	}
}

// EndPrepare records that prepare is complete, and the configuration that it left.
func (r *Record) EndPrepare(files map[string]steps.Digest, stamp Stamp) {
	u := r.Upgrade
	edits := map[string]Edit{}
	for name, edit := range u.Config {
		edit.After = ""
		edits[name] = edit
	}
	for name, digest := range files {
		edit, existed := edits[name]
		if !existed {
			edit.Before = []steps.Digest{""}
		}
		edit.Before = slices.DeleteFunc(slices.Clone(edit.Before), func(d steps.Digest) bool { return d == digest })
		edit.After = digest
		edits[name] = edit
	}
	u.Config = edits
	if files == nil {
		u.Config = nil
	}
	u.Prepared = &stamp
	u.publish()
	r.Log(stamp, Event{Kind: EventPrepared})
}

// NoteEdits records what a complete pass of prepare changed, beyond the declared configuration.
// now has the digests that it left of whatever earlier passes had changed.
func (u *Upgrade) NoteEdits(changed map[Watched]Edit, now map[Watched]steps.Digest) {
	edits := map[Watched]Edit{}
	for name, edit := range u.Edits {
		edit.After = now[name]
		edits[name] = edit
	}
	for name, edit := range changed {
		earlier := edits[name].Before
		edit.Before = slices.Concat(earlier[:min(len(earlier), maxBefore)], edit.Before)
		edits[name] = edit
	}
	u.Edits = nil
	for name, edit := range edits {
		edit.Before = slices.DeleteFunc(slices.Compact(slices.Clone(edit.Before)), func(d steps.Digest) bool { return d == edit.After })
		edits[name] = edit
		if len(edit.Before) == 0 {
			delete(edits, name)
		}
	}
	if len(edits) > 0 {
		u.Edits = edits
	}
}

// Undone reports whether content is as it was before the edit.
func (e Edit) Undone(now steps.Digest) bool { return now != e.After && slices.Contains(e.Before, now) }

// ForgetUndone drops those of prepare's edits that a later step has taken back, given the files as that step left them.
func (u *Upgrade) ForgetUndone(config map[string]steps.Digest, watched map[Watched]steps.Digest) {
	for name, edit := range u.Config {
		if config != nil && edit.Undone(config[name]) {
			u.Config[name] = Edit{After: config[name]}
		}
	}
	u.Edits = maps.Clone(u.Edits)
	maps.DeleteFunc(u.Edits, func(name Watched, edit Edit) bool {
		base, _ := name.Split()
		now, looked := watched[name]
		return base != AStep && looked && edit.Undone(now)
	})
}

// Disown records that a step, as a repeated prepare has written it, does not count as prepared.
func (u *Upgrade) Disown(id steps.ID, written steps.Digest) {
	name := AStep.Watch(string(id))
	if edit, known := u.Edits[name]; known && !slices.Contains(edit.Before, written) {
		edit.Before = append(slices.Clone(edit.Before[:min(len(edit.Before), maxBefore)]), written)
		u.Edits = maps.Clone(u.Edits)
		u.Edits[name] = edit
	}
}

// RestorePrepare puts back an earlier, complete prepare. Failing to repeat it in one
// workspace takes nothing from the workspace that has its edits.
func (u *Upgrade) RestorePrepare(earlier *Upgrade) {
	u.Prepared = earlier.Prepared
	u.Config = earlier.Config
	u.Source = earlier.Source
	for _, s := range earlier.Steps {
		if s.ID.Stage() == steps.Prepare && s.State == Done {
			u.Put(s)
		}
	}
}
