package object

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// This file remembers how a chart has written a Secret. Helm sends stringData as it is, so a key that leaves it stays in
// the Secret, and charts rely on that for a password that they make only when they are installed.

// sectionsOf is a Secret's data and stringData as they were written. An empty one counts: to leave data out removes all its keys.
func sectionsOf(u *unstructured.Unstructured) fields {
	if KindOf(u) != Secret {
		return nil
	}
	sections := fields{}
	for _, name := range []string{"data", "stringData"} {
		if section, written := u.Object[name]; written {
			sections[name] = section
		}
	}
	return sections
}

// AsSent is a copy of a form of the object, with its stringData back if its parser keeps that. Only the server is to
// see that copy, as all else looks for a Secret's values in data.
func (o *Object) AsSent(form *unstructured.Unstructured) *unstructured.Unstructured {
	sent := form.DeepCopy()
	if o.sections != nil {
		delete(sent.Object, "data")
		maps.Copy(sent.Object, runtime.DeepCopyJSON(o.sections))
	}
	return sent
}

// StringKeys lists the keys that [Object.AsSent] has in stringData, and not in data.
func (o *Object) StringKeys() []string {
	stringData, _ := o.sections["stringData"].(fields)
	data, _ := o.sections["data"].(fields)
	return slices.DeleteFunc(slices.Collect(maps.Keys(stringData)), func(key string) bool {
		_, inBoth := data[key]
		return inBoth
	})
}
