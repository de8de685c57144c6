package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file finds out whether objects are still as applying them has left them.

// Comparison says how an object differs from its manifest.
type Comparison struct {
	*Outcome
	// Changes are the fields that it no longer has as its manifest sets them. Those that controllers have changed do not count.
	Changes []FieldChange
}

// FieldChange is a field that someone has set otherwise, or removed.
type FieldChange struct {
	Field   string // empty if it is not known which
	Removed bool
	// Keys are the names on the way to the field. Value is what it has now, unless that is a map or a list. It may be secret.
	Keys  []string
	Value string
	// Manager and At are zero if the object does not say who did it.
	Manager string
	At      time.Time
}

// Gone reports an object that does not exist, or is being deleted.
func (s Comparison) Gone() bool {
	return s.Err == nil && (s.Before == nil || s.Before.GetDeletionTimestamp() != nil)
}

// Comparisons reads the objects into Before. It makes a dry run only of one that looks different. The pass has to be [Comparing].
func (p *Pass) Comparisons(ctx context.Context, objects []*object.Object) []Comparison {
	objects = p.withoutRemoved(ctx, objects)
	p.objects = objects
	var all []Comparison
	var wants []*unstructured.Unstructured
	var keys []kube.Key
	var places []int
	// What refers to a version needs its name.
	versionedFirst := slices.Concat(
		slices.DeleteFunc(slices.Clone(objects), func(o *object.Object) bool { return !o.Policy.Versioned }),
		slices.DeleteFunc(slices.Clone(objects), func(o *object.Object) bool { return o.Policy.Versioned }))
	for _, o := range versionedFirst {
		out := &Outcome{Object: o, Ref: o.Ref()}
		want, err := p.prepare(p.About(ctx, o.Ref(), true), out)
		switch {
		case errors.Is(err, ErrNotYet): // What it refers to is gone, and is reported itself.
			continue
		case errors.Is(err, errUnknown): // The step that gives its output has yet to run again.
			continue
		case errors.Is(err, kube.ErrNotServed):
		case err != nil:
			out.Err = err
		default:
			wants = append(wants, want)
			keys = append(keys, out.Key)
			places = append(places, len(all))
		}
		all = append(all, Comparison{Outcome: out})
	}
	found := p.GetAll(ctx, keys)
	kube.Parallel(len(keys), func(i int) {
		s := &all[places[i]]
		s.Before = found[i].Live
		s.Err = found[i].Err
		s.read = true
		p.Mask.Learn(s.Before)
		if s.Err == nil && !s.Gone() && !p.isForward(s.Object) {
			s.Changes, s.Err = p.changesOf(p.About(ctx, s.Ref, true), s.Outcome, wants[i])
		}
	})
	return all
}

func (p *Pass) changesOf(ctx context.Context, out *Outcome, want *unstructured.Unstructured) ([]FieldChange, error) {
	if err := p.adjust(ctx, out, want); err != nil {
		return nil, err
	}
	live := out.Before
	delete(want.Object, "status")
	unstructured.RemoveNestedField(want.Object, "metadata", "annotations", kube.ReplicasStamp) // It is a Scale's note, and no setting.
	if has(live.Object, want.Object) {
		return nil, nil
	}
	// Only the server knows which spellings are the same, and what its webhooks add.
	var reapplied *unstructured.Unstructured
	var err error
	if p.ClientSide {
		reapplied, err = p.patchClientSide(ctx, out, want, true)
	} else {
		reapplied, err = p.send(ctx, out, want, true, true)
	}
	var candidates *fieldpath.Set
	switch {
	case apierrors.IsForbidden(err):
		p.Warnf("the runner may not try %s out, so a field that someone has removed from one goes unnoticed", out.Key.Resource.GroupResource())
		reapplied = want
		candidates = p.fieldsOfOthers(live, want)
	case apierrors.IsInvalid(err):
		reapplied = want
		candidates = p.fieldsOfOthers(live, want)
		if candidates.Empty() {
			return []FieldChange{{}}, nil
		}
	case err != nil:
		return nil, err
	default:
		candidates = p.managerFields(reapplied)
	}
	var changes []FieldChange
	for path := range candidates.Leaves().All() {
		wanted := lookUp(reapplied.Object, path)
		if entries, isMap := wanted.(fields); (isMap && len(entries) == 0) || reflect.DeepEqual(wanted, lookUp(live.Object, path)) {
			continue
		}
		if change, counts := p.changeAt(ctx, out, path); counts {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

func (p *Pass) isOthers(e metav1.ManagedFieldsEntry) bool { return e.Manager != p.FieldManager }

// fieldsOfOthers lists the fields of want that other managers own now.
func (p *Pass) fieldsOfOthers(live, want *unstructured.Unstructured) *fieldpath.Set {
	set := fieldpath.NewSet()
	for path := range fieldsWhere(live, p.isOthers).Leaves().All() {
		if wanted := lookUp(want.Object, path); wanted != nil && !has(lookUp(live.Object, path), wanted) {
			set.Insert(path)
		}
	}
	return set
}

// changeAt finds who has changed a field. That does not count if it was a controller, or another step that applies the same object.
func (p *Pass) changeAt(ctx context.Context, out *Outcome, path fieldpath.Path) (change FieldChange, counts bool) {
	change.Field = path.String()
	live := out.Before
	for _, element := range path {
		if element.FieldName != nil {
			change.Keys = append(change.Keys, *element.FieldName)
		}
	}
	switch value := lookUp(live.Object, path).(type) {
	case nil:
		change.Removed = true
	case string, int64, bool:
		change.Value = fmt.Sprint(value)
	}
	if path.Equals(pathOf("spec", "replicas")) {
		if autoscaled, _ := p.autoscaled(ctx, out.Ref); autoscaled { // If they cannot be listed, the manager's name tells.
			return change, false
		}
	}
	for _, e := range live.GetManagedFields() {
		if !fieldsOf(live, e).Has(path) {
			continue
		}
		byOtherStep := p.isOthers(e) && (e.Manager == p.Manager || (e.Manager == kube.HelmManager && p.ofOwnChart(ctx, out)))
		if byOtherStep || IsController(e.Manager) {
			return change, false
		}
		change.Manager = e.Manager
		if e.Time != nil {
			change.At = e.Time.Time
		}
	}
	return change, true
}

var (
	controllerName = regexp.MustCompile(`(?i)controller|operator|scaler|injector|webhook|reconciler|reloader|manager$|kubelet|kube-scheduler|kube-apiserver|pilot-discovery|\b(keda|hpa|vpa)\b`)
	// deployerName matches the programs that put whole objects in place, whatever they are called.
	deployerName = regexp.MustCompile(`^(step-|kubectl|argocd|kustomize-controller|helm-controller|kapp)`)
)

// IsController goes by a field manager's name. One that it does not know is taken for a person's tool.
func IsController(manager string) bool {
	return controllerName.MatchString(manager) && !deployerName.MatchString(manager)
}

// has reports whether a live value plainly has all that is wanted. The server leaves out empty text, but a false or a 0 that is missing may have been removed.
func has(live, wanted any) bool {
	switch wanted := wanted.(type) {
	case nil:
		return true
	case fields:
		entries, _ := live.(fields)
		for key, value := range wanted {
			if !has(entries[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, wanted, has)
	}
	return live == wanted || (live == nil && wanted == "")
}
