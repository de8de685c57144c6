package apply

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file makes a field go when the manifest drops it, although someone else has a hand in it.

// shared lists, by the index of their entries, the fields that an installer owns and that the manifest has or had.
// Once they are ours alone, they go with the manifest's next change. applied has our entries, from before or after the apply.
func (p *Pass) shared(o *object.Object, live, applied *unstructured.Unstructured) map[int]*fieldpath.Set {
	if p.Previous == nil {
		return nil
	}
	others := p.settingsBy(o, live, func(manager string) bool { return isInstaller(manager) || manager == p.ActionManager() })
	if len(others) == 0 {
		return nil
	}
	ours := p.appliedFields(applied)
	found := map[int]*fieldpath.Set{}
	entries := live.GetManagedFields()
	for i, theirs := range others {
		previous := p.Previous(o.ID())
		both := fieldpath.NewSet()
		for path := range theirs.All() {
			// A Scale only borrows this from the manifest. All else that an action has set stays its own.
			borrowed := strings.HasPrefix(path.String(), ".spec.persistentVolumeClaimRetentionPolicy")
			written := ours.Has(path) || (previous != nil && lookUp(previous.Object, path) != nil)
			if written && (borrowed || isInstaller(entries[i].Manager)) {
				both.Insert(path)
			}
		}
		if !both.Empty() {
			found[i] = both
		}
	}
	return found
}

var listIndex = regexp.MustCompile(`\[[^]]*\]`)

// injected lists the fields that others have put below something that the manifest drops, and that the server refuses to leave behind.
// An example is the caBundle of a conversion webhook.
func (p *Pass) injected(live, want *unstructured.Unstructured, refusal error) map[int]*fieldpath.Set {
	status, refused := errors.AsType[*apierrors.StatusError](refusal)
	if !refused || status.ErrStatus.Details == nil {
		return nil
	}
	parents := fieldpath.NewSet()
	for path := range p.appliedFields(live).All() {
		parent := firstMissing(want, path)
		name := listIndex.ReplaceAllString(strings.TrimPrefix(parent.String(), "."), "")
		concerned := slices.ContainsFunc(status.ErrStatus.Details.Causes, func(c metav1.StatusCause) bool {
			return strings.HasPrefix(listIndex.ReplaceAllString(c.Field, "")+".", name+".")
		})
		if len(parent) > 1 && concerned && !strings.Contains(name, "metadata") {
			parents.Insert(parent)
		}
	}
	found := map[int]*fieldpath.Set{}
	for i, e := range live.GetManagedFields() {
		theirs := fieldsOf(live, e)
		below := theirs.Difference(theirs.RecursiveDifference(parents))
		if !p.isOurs(e) && e.Subresource == "" && !below.Empty() {
			found[i] = below
		}
	}
	return found
}

// firstMissing is the shortest beginning of a path that an object lacks, or nil.
func firstMissing(u *unstructured.Unstructured, path fieldpath.Path) fieldpath.Path {
	for n := range path {
		if lookUp(u.Object, path[:n+1]) == nil {
			return path[:n+1].Copy()
		}
	}
	return nil
}

// joined unites lists of fields by the index of their entries.
func joined(lists ...map[int]*fieldpath.Set) map[int]*fieldpath.Set {
	all := map[int]*fieldpath.Set{}
	for _, list := range lists {
		for i, set := range list {
			all[i] = set.Union(cmp.Or(all[i], fieldpath.NewSet()))
		}
	}
	return all
}

// MoveFields gives the fields that one manager has on an object to another, whose next apply removes those that it lacks.
func MoveFields(ctx context.Context, s *kube.Session, key kube.Key, from, to string) error {
	p := New(s, Applying, Options{FieldManager: to, TakeFrom: []string{from}})
	_, err := p.adopt(ctx, &Outcome{Object: new(object.Object), Key: key}, false, nil)
	return err
}
