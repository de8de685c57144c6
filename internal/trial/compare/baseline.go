package compare

import (
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Baseline is where clean runs end. What differs between them varies by itself, and is no fault in another run.
type Baseline struct {
	first *State
	runs  []aligned // the first among them
	now   time.Time
	// renamed are the first run's items whose names vary, and uneven the kinds whose numbers do.
	renamed map[id]bool
	uneven  map[schema.GroupKind]bool
}

// NewBaseline begins with one clean run, which has ended at about that time.
func NewBaseline(first *State, now time.Time) *Baseline {
	b := &Baseline{first: first, now: now, renamed: map[id]bool{}, uneven: map[schema.GroupKind]bool{}}
	b.Learn(first)
	return b
}

// Learn adds a clean run.
func (b *Baseline) Learn(s *State) {
	a := align(s, b.first, func(id, id) bool { return true })
	for i := range b.first.items {
		if s.items[i] == nil {
			b.renamed[i] = true
		}
	}
	for _, i := range a.extra {
		b.uneven[i.kind] = true
	}
	b.runs = append(b.runs, a)
}

// First is the first clean run.
func (b *Baseline) First() *State { return b.first }

// HasClockNames reports whether a name may come from a clock. A step that is repeated within the same second would then hide a fault.
func (b *Baseline) HasClockNames() bool {
	return slices.ContainsFunc(b.first.ids(), func(i id) bool { return !b.first.items[i].generated && b.floats(i) })
}

func (b *Baseline) floats(i id) bool {
	return b.renamed[i] || b.first.items[i].generated || withoutTimes(i.name, b.now) != i.name
}

func (b *Baseline) inEveryRun(i id) bool {
	return !slices.ContainsFunc(b.runs, func(run aligned) bool { return run.paired[i] == nil })
}

// everyRunHas takes an item that is in every run.
func (b *Baseline) everyRunHas(i id, p path) bool {
	return !slices.ContainsFunc(b.runs, func(run aligned) bool {
		_, has := run.paired[i].fields[p]
		return !has
	})
}

// plain is a field's text without the times and generated names in it.
func (b *Baseline) plain(run aligned, i id, p path) string {
	return withoutTimes(bookkeeping.ReplaceAllString(run.rename.Replace(run.paired[i].fields[p].text), "${1}${2}0"), b.now)
}

// variants gives a field's text in each clean run if it varies by itself, or else nil.
func (b *Baseline) variants(i id, p path) (texts []string) {
	if !slices.ContainsFunc(b.runs, func(run aligned) bool { return run.paired[i].fields[p] != b.first.items[i].fields[p] }) {
		return nil
	}
	for _, run := range b.runs {
		texts = append(texts, b.plain(run, i, p))
	}
	if !slices.ContainsFunc(texts, func(text string) bool { return text != texts[0] }) {
		return nil
	}
	return texts
}

// field is one of an item.
type field struct {
	id
	path path
}

func (f field) String() string { return strings.TrimSpace(f.id.String() + " " + string(f.path)) }

// varying lists the fields that vary by themselves.
func (b *Baseline) varying() (fields []field) {
	for _, i := range slices.DeleteFunc(b.first.ids(), func(i id) bool { return !b.inEveryRun(i) }) {
		for _, p := range slices.Sorted(maps.Keys(b.first.items[i].fields)) {
			if b.everyRunHas(i, p) && b.variants(i, p) != nil {
				fields = append(fields, field{i, p})
			}
		}
	}
	return fields
}

// Varying names the fields of which only the form is compared, as they vary by themselves.
func (b *Baseline) Varying() (names []string) {
	for _, f := range b.varying() {
		names = append(names, b.first.mask.Message(f.String()))
	}
	return names
}

// Differences lists how a state differs from the clean runs.
func (b *Baseline) Differences(s *State) (all []Difference) {
	a := align(s, b.first, func(own, theirs id) bool {
		return b.floats(theirs) || (s.items[own].fromHelm && sameButRevision(own.name, theirs.name, s.revisions, b.first.revisions))
	})
	for _, i := range a.extra {
		if !b.uneven[i.kind] {
			all = append(all, s.difference(Extra, field{id: i}))
		}
	}
	for _, i := range b.first.ids() {
		switch {
		case !b.inEveryRun(i):
		case a.paired[i] == nil:
			all = append(all, b.first.difference(Missing, field{id: i}))
		default:
			all = append(all, b.changedFields(a, i)...)
		}
	}
	return append(all, b.brokenLinks(a)...)
}

func (b *Baseline) changedFields(a aligned, i id) (all []Difference) {
	clean := b.first.items[i]
	other := a.paired[i]
	if maps.Equal(clean.fields, other.fields) {
		return nil
	}
	either := maps.Clone(clean.fields)
	maps.Copy(either, other.fields)
	var added []Difference
	for _, p := range slices.Sorted(maps.Keys(either)) {
		_, has := other.fields[p]
		common := b.everyRunHas(i, p)
		switch {
		case !common && has:
			added = append(added, b.changed(Added, a, field{i, p}))
		case !common:
		case !has:
			all = append(all, b.changed(Removed, a, field{i, p}))
		case !b.agrees(a, i, p):
			all = append(all, b.changed(Changed, a, field{i, p}))
		}
	}
	// Where keys vary by themselves, their number has to be right.
	for _, run := range b.runs {
		if len(run.paired[i].fields) != len(clean.fields) {
			return all
		}
	}
	if len(other.fields)+countOf(all, Removed) == len(clean.fields) {
		return all
	}
	for _, p := range slices.Sorted(maps.Keys(clean.fields)) {
		if added == nil && !b.everyRunHas(i, p) {
			return append(all, b.changed(Removed, a, field{i, p}))
		}
	}
	return append(all, added...)
}

func countOf(all []Difference, change Change) int {
	return len(slices.DeleteFunc(slices.Clone(all), func(d Difference) bool { return d.Change != change }))
}

func (b *Baseline) agrees(a aligned, i id, p path) bool {
	clean := b.first.items[i]
	other := a.paired[i].fields[p]
	if clean.fields[p] == other {
		return true
	}
	want := b.plain(b.runs[0], i, p)
	got := b.plain(a, i, p)
	variants := b.variants(i, p)
	switch {
	case want == got:
		return true
	case variants != nil:
		// A password may hold anything, spaces too.
		password := clean.hides(p) && i.kind != fileKind && !strings.Contains(strings.TrimSpace(want), "\n")
		return aboutAsLong(got, variants) && (password || fits(got, variants))
	}
	return clean.fromHelm && !other.literal && sameButRevision(got, want, a.revisions, b.first.revisions)
}
