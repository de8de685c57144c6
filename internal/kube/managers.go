package kube

import (
	"bytes"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// MoveManagers is the merge patch that has an object's field managers name apiVersion in place of a retired one, or nil if none does.
// The server refuses every server-side apply to an object that has a manager in a version which its CRD no longer has.
// The patch fails with a conflict if the object has changed since.
func MoveManagers(live metav1.Object, apiVersion string, retired func(apiVersion string) bool) []byte {
	var entries []metav1.ManagedFieldsEntry
	moved := false
	for _, e := range live.GetManagedFields() {
		if retired(e.APIVersion) {
			e.APIVersion = apiVersion
			moved = true
		}
		// A manager has an entry for each version in which it has updated the object.
		i := slices.IndexFunc(entries, func(o metav1.ManagedFieldsEntry) bool {
			return o.Manager == e.Manager && o.Operation == e.Operation && o.Subresource == e.Subresource && o.APIVersion == e.APIVersion
		})
		if i >= 0 {
			entries[i].FieldsV1 = union(entries[i].FieldsV1, e.FieldsV1)
		} else {
			entries = append(entries, e)
		}
	}
	if !moved {
		return nil
	}
	type metadata struct {
		ResourceVersion string                      `json:"resourceVersion"`
		ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields"`
	}
	patch, _ := json.Marshal(map[string]metadata{"metadata": {live.GetResourceVersion(), entries}}) // It came from JSON.
	return patch
}

func union(lists ...*metav1.FieldsV1) *metav1.FieldsV1 {
	all := fieldpath.NewSet()
	for _, list := range lists {
		set := fieldpath.NewSet()
		if list != nil && set.FromJSON(bytes.NewReader(list.GetRawBytes())) == nil {
			all = all.Union(set)
		}
	}
	raw, _ := all.ToJSON() // It came from JSON.
	return metav1.NewFieldsV1(string(raw))
}
