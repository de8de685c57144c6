// Package compare says whether two runs of an upgrade have ended in the same place. It does no I/O.
package compare

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
)

// id names an object, a Helm release, a file or an output.
type id struct {
	kind schema.GroupKind
	name string // with its namespace before it, or an output's step
}

var (
	fileKind    = schema.GroupKind{Group: "step.upgrade", Kind: steps.FileKind}
	outputKind  = schema.GroupKind{Group: "step.upgrade", Kind: steps.OutputKind}
	releaseKind = schema.GroupKind{Group: "step.upgrade", Kind: "HelmRelease"}
)

func (i id) String() string {
	if i.kind == outputKind {
		return fmt.Sprintf("output %s of %s", i.last(), strings.TrimSuffix(i.name, "/"+i.last()))
	}
	return i.kind.Kind + " " + i.name
}

func (i id) last() string { return i.name[strings.LastIndexByte(i.name, '/')+1:] }

func (i id) compare(o id) int {
	return cmp.Or(cmp.Compare(i.kind.String(), o.kind.String()), cmp.Compare(i.name, o.name))
}

// path names a field, such as spec.ports[0].name.
type path string

// value is that of a field. A literal is a number or a boolean.
type value struct {
	text    string
	literal bool
}

// item is anything that is compared, as a flat list of its fields.
type item struct {
	fields map[path]value
	// hidden begins the paths whose values are never shown.
	hidden path
	// age orders items as they were made.
	age                 int
	generated, fromHelm bool
}

func (it *item) hides(p path) bool {
	return it.hidden != "" && strings.HasPrefix(string(p), string(it.hidden))
}

// State is where a run has ended.
type State struct {
	items     map[id]*item
	revisions map[id]int // of Helm releases
	ignored   []steps.Ignored
	mask      *mask.Masker
}

// NewState makes an empty one. What is ignored is never added to it.
func NewState(ignored []steps.Ignored, mask *mask.Masker) *State {
	return &State{items: map[id]*item{}, revisions: map[id]int{}, ignored: ignored, mask: mask}
}

func (s *State) ignores(covers func(steps.Ignored) bool) bool {
	return slices.ContainsFunc(s.ignored, covers)
}

// AddFile adds a file that a run has written.
func (s *State) AddFile(name string, mode fs.FileMode, content string) {
	if !s.ignores(func(i steps.Ignored) bool { return i.CoversFile(name) }) {
		s.items[id{fileKind, name}] = &item{fields: map[path]value{"mode": {text: mode.String()}, "content": {text: content}}, hidden: "content"}
	}
}

// AddDeletedFile adds a file that a run has deleted.
func (s *State) AddDeletedFile(name string) {
	if !s.ignores(func(i steps.Ignored) bool { return i.CoversFile(name) }) {
		s.items[id{fileKind, name}] = &item{fields: map[path]value{deleted: {"true", true}}, hidden: "content"}
	}
}

// HasFiles reports whether the run has written or deleted any.
func (s *State) HasFiles() bool {
	return slices.ContainsFunc(s.ids(), func(i id) bool { return i.kind == fileKind })
}

const deleted path = "deleted"

// AddOutputs adds those of a step.
func (s *State) AddOutputs(step steps.ID, outputs checkpoint.Outputs) {
	for key, text := range outputs {
		if !s.ignores(func(i steps.Ignored) bool { return i.CoversOutput(key) }) {
			s.items[id{outputKind, string(step) + "/" + key}] = &item{fields: map[path]value{"": {text: text}}}
		}
	}
}

// Without is the state without the items that are in after, and were not in before.
func (s *State) Without(before, after *State) *State {
	return s.leavingOut(func(i id) bool { return before.items[i] == nil && after.items[i] != nil })
}

func (s *State) leavingOut(matches func(id) bool) *State {
	less := *s
	less.items = maps.Clone(s.items)
	maps.DeleteFunc(less.items, func(i id, _ *item) bool { return matches(i) })
	return &less
}

func (s *State) ids() []id { return slices.SortedFunc(maps.Keys(s.items), id.compare) }

// String has a line for each field, so that diff can compare two states. A digest stands for each hidden value.
func (s *State) String() string {
	var text strings.Builder
	for _, i := range s.ids() {
		it := s.items[i]
		fmt.Fprintln(&text, i)
		for _, p := range slices.Sorted(maps.Keys(it.fields)) {
			v := it.fields[p].text
			if it.hides(p) {
				fmt.Fprintf(&text, "%s %s: hidden, %.4x\n", i, p, sha256.Sum256([]byte(v)))
			} else {
				fmt.Fprintf(&text, "%s %s: %q\n", i, p, s.mask.Message(v))
			}
		}
	}
	return text.String()
}

// lasts reports an item that a rollback is to leave as the earlier version had it. Jobs and Pods come and go, and CRDs stay forward.
func (i id) lasts() bool {
	return !slices.Contains([]string{"Job.batch", "Pod", "CustomResourceDefinition.apiextensions.k8s.io"}, i.kind.String()) && i.kind != outputKind
}

// Lasting is the state with only such items.
func (s *State) Lasting() *State {
	return s.leavingOut(func(i id) bool { return !i.lasts() })
}
