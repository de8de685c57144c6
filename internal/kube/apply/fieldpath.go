package apply

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/step-upgrade/step/internal/kube/object"
)

// This file follows the paths of managed fields into an object.

// isKey reports a field by which its list item is known.
func isKey(path fieldpath.Path) bool {
	n := len(path)
	return n > 1 && path[n-2].Key != nil && path[n-1].FieldName != nil && slices.ContainsFunc(*path[n-2].Key, func(f value.Field) bool {
		return f.Name == *path[n-1].FieldName
	})
}

func isItem(item any, step fieldpath.PathElement) bool {
	if step.Value != nil {
		return value.Equals(value.NewValueInterface(item), *step.Value)
	}
	entries, _ := item.(fields)
	return step.Key != nil && !slices.ContainsFunc(*step.Key, func(f value.Field) bool {
		return !value.Equals(value.NewValueInterface(entries[f.Name]), f.Value)
	})
}

// lookUp is the value at a path, or nil.
func lookUp(node any, path fieldpath.Path) any {
	for _, step := range path {
		entries, _ := node.(fields)
		items, _ := node.([]any)
		node = nil
		if step.FieldName != nil {
			node = entries[*step.FieldName]
		} else if i := slices.IndexFunc(items, func(item any) bool { return isItem(item, step) }); i >= 0 {
			node = items[i]
		}
	}
	return node
}

// drop removes the value at a path that has one.
func drop(object fields, path fieldpath.Path) {
	n := len(path) - 1
	if entries, isMap := lookUp(object, path[:n]).(fields); isMap {
		delete(entries, *path[n].FieldName)
	} else if holder, isMap := lookUp(object, path[:n-1]).(fields); isMap {
		items, _ := holder[*path[n-1].FieldName].([]any)
		holder[*path[n-1].FieldName] = slices.DeleteFunc(items, func(item any) bool { return isItem(item, path[n]) })
	}
}

// fieldsOf lists the fields that some of an object's entries own.
func fieldsOf(live *unstructured.Unstructured, entries ...metav1.ManagedFieldsEntry) *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, e := range entries {
		set := fieldpath.NewSet()
		if e.FieldsV1 == nil || set.FromJSON(bytes.NewReader(e.FieldsV1.GetRawBytes())) != nil {
			continue
		}
		for path := range set.All() {
			// Whoever applied a Secret's stringData is on record for that, though it is stored as data.
			if *path[0].FieldName == "stringData" && object.KindOf(live) == object.Secret {
				path = append(pathOf("data"), path[1:]...)
			}
			all.Insert(path)
		}
	}
	return all
}

// fieldsWhere lists the fields that an object's matching entries own.
func fieldsWhere(live *unstructured.Unstructured, matches func(metav1.ManagedFieldsEntry) bool) *fieldpath.Set {
	return fieldsOf(live, slices.DeleteFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return !matches(e) })...)
}

// managerFields lists the fields that the pass's manager owns, by whichever kind of write.
func (p *Pass) managerFields(live *unstructured.Unstructured) *fieldpath.Set {
	return fieldsWhere(live, func(e metav1.ManagedFieldsEntry) bool { return !p.isOthers(e) })
}

// appliedFields lists those of them that it has applied on the server's side.
func (p *Pass) appliedFields(live *unstructured.Unstructured) *fieldpath.Set {
	return fieldsWhere(live, p.isOurs)
}

func pathOf(names ...string) (path fieldpath.Path) {
	for _, name := range names {
		path = append(path, fieldpath.PathElement{FieldName: &name})
	}
	return path
}
