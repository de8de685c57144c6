package object

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// This file remembers how a chart has written a Secret. Helm sends stringData as it is, so a key that leaves it stays in
// the Secret, and charts rely on that for a password that they make only when they are installed.

// secretSections are a Secret's data and stringData as they were written.
type secretSections struct{ data, stringData fields }

func sectionsOf(u *unstructured.Unstructured) *secretSections {
	stringData, _ := u.Object["stringData"].(fields)
	if KindOf(u) != Secret || len(stringData) == 0 {
		return nil
	}
	data, _ := u.Object["data"].(fields)
	return &secretSections{data: data, stringData: stringData}
}

// AsSent is a copy of a form of the object, with its stringData back if its parser keeps that. Only the server is to
// see that copy, as all else looks for a Secret's values in data.
func (o *Object) AsSent(form *unstructured.Unstructured) *unstructured.Unstructured {
	sent := form.DeepCopy()
	if o.sections == nil {
		return sent
	}
	sent.Object["stringData"] = runtime.DeepCopyJSON(o.sections.stringData)
	delete(sent.Object, "data")
	if len(o.sections.data) > 0 {
		sent.Object["data"] = runtime.DeepCopyJSON(o.sections.data)
	}
	return sent
}

// StringData is what [Object.AsSent] puts back. It must not be changed.
func (o *Object) StringData() map[string]any {
	if o.sections == nil {
		return nil
	}
	return o.sections.stringData
}
