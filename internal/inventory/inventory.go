// Package inventory lists the objects of a component's apply/ manifests, beside its record, and deletes those that leave them.
package inventory

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// key identifies an object, in whichever API version. A kind that has no namespaces has none here, once the cluster has shown that.
type key struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Versioned is set if it stands for the versions of that name.
	Versioned bool `json:"versioned,omitempty"`
}

func (k key) groupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group, Kind: k.Kind} }

func (k key) ref() kube.Ref {
	if k.isRelease() {
		return kube.Ref{Kind: "Helm release", Namespace: k.Namespace, Name: k.Name}
	}
	return kube.Ref{Kind: k.Kind, Namespace: k.Namespace, Name: k.Name}
}

func (k key) id() kube.ID { return kube.ID{Kind: k.groupKind(), Namespace: k.Namespace, Name: k.Name} }

func keyOf(o *object.Object) key {
	return key{Group: o.ID().Kind.Group, Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(), Versioned: o.Policy.Versioned}
}

func (k key) compare(o key) int {
	return cmp.Or(cmp.Compare(k.Namespace, o.Namespace), cmp.Compare(k.Group, o.Group), cmp.Compare(k.Kind, o.Kind), cmp.Compare(k.Name, o.Name),
		cmp.Compare(strconv.FormatBool(k.Versioned), strconv.FormatBool(o.Versioned)))
}

// entry is one line of an inventory. Its JSON form is stored data.
type entry struct {
	key
	// UID is empty for an object that is about to be applied, and for a versioned one.
	UID  types.UID `json:"uid,omitempty"`
	Step steps.ID  `json:"step"`
	// Existed is set if it was there before apply/ first had it, so that a rollback must not take it for the upgrade's.
	Existed bool `json:"existed,omitempty"`

	page int
}

const (
	// pageSize is how many bytes of entries a page is filled to. It leaves room for their UIDs, and for longer names of steps.
	pageSize = 200 << 10
	header   = `{"format":1}`
)

// inventory is a set of entries, stored in pages. An entry stays on its page, so the pages are sound after any of their writes.
type inventory struct {
	entries map[key]*entry
	stored  map[int]string // each page's text, as last read or written
	// last is the page that new entries go to, and filled how full that is.
	last, filled int
}

func decode(pages map[int]string) (*inventory, error) {
	inv := &inventory{entries: map[key]*entry{}, stored: pages}
	for _, number := range slices.Sorted(maps.Keys(pages)) {
		first, rest, _ := strings.Cut(pages[number], "\n")
		if first != header {
			return nil, fmt.Errorf("its page %d is damaged, or was written by a newer step", number)
		}
		for line := range strings.Lines(rest) {
			e := &entry{page: number}
			if err := json.Unmarshal([]byte(line), e); err != nil || e.Kind == "" || e.Name == "" {
				return nil, fmt.Errorf("its page %d is damaged", number)
			}
			inv.entries[e.key] = e
		}
	}
	inv.filled = len(pages[0])
	return inv, nil
}

// exists reports whether an inventory has ever been written whole. Its first page is written last.
func (inv *inventory) exists() bool { return inv.stored[0] != "" }

// add returns the entry for a key, which it makes if there is none.
func (inv *inventory) add(k key, step steps.ID) *entry {
	if inv.entries[k] == nil {
		for inv.filled >= pageSize {
			inv.last++
			inv.filled = len(inv.stored[inv.last])
		}
		inv.entries[k] = &entry{key: k, Step: step, page: inv.last}
		const punctuation = 60
		inv.filled += punctuation + len(k.Group) + len(k.Kind) + len(k.Namespace) + len(k.Name) + len(step)
	}
	return inv.entries[k]
}

func (inv *inventory) sorted() []*entry {
	return slices.SortedFunc(maps.Values(inv.entries), func(a, b *entry) int { return a.compare(b.key) })
}

// save writes the pages that have changed.
func (inv *inventory) save(ctx context.Context, store Store) error {
	pages := map[int][]byte{0: nil}
	for number := range inv.stored {
		pages[number] = nil
	}
	for _, e := range inv.sorted() {
		line, _ := json.Marshal(e) // It holds only text.
		pages[e.page] = append(append(pages[e.page], line...), '\n')
	}
	for _, number := range slices.Backward(slices.Sorted(maps.Keys(pages))) {
		text := header + "\n" + string(pages[number])
		if text != inv.stored[number] {
			if err := store.Save(ctx, number, text); err != nil {
				return err
			}
			inv.stored[number] = text
		}
	}
	return nil
}

// MayList reports whether another record's inventory has an object, or cannot rule that out. That record may be nil.
func MayList(ctx context.Context, store Store, record *checkpoint.Record, object kube.Ref) bool {
	pages, err := store.Load(ctx)
	if err != nil {
		return true
	}
	inv, err := decode(pages)
	if err != nil {
		return true
	}
	if inv.exists() {
		return slices.ContainsFunc(inv.sorted(), func(e *entry) bool { return e.ref() == object })
	}
	// A record that names no kinds of step is from before there were inventories.
	return record != nil && record.Applied != nil && slices.ContainsFunc(record.Applied.Steps, func(s checkpoint.AppliedStep) bool {
		return s.Kind == "" && steps.IsManifestName(s.ID.Name())
	})
}

// Contents is what some pages list.
type Contents struct {
	// Objects have been applied. Planned ones may not have been yet.
	Objects, Planned []kube.ID
	Releases         []types.NamespacedName
	// Steps has the step of each of the objects.
	Steps map[kube.ID]steps.ID
}

// ContentsOf leaves versioned objects out.
func ContentsOf(pages map[int]string) (contents Contents, err error) {
	inv, err := decode(pages)
	if err != nil {
		return contents, err
	}
	contents.Steps = map[kube.ID]steps.ID{}
	for _, e := range inv.sorted() {
		switch {
		case e.isRelease():
			contents.Releases = append(contents.Releases, e.release())
		case e.UID != "":
			contents.Objects = append(contents.Objects, e.id())
			contents.Steps[e.id()] = e.Step
		case !e.Versioned:
			contents.Planned = append(contents.Planned, e.id())
		}
	}
	return contents, nil
}
