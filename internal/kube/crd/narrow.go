package crd

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
)

// This file compares schemas where there are no objects to go by.

// Lacks names something that a CRD has and another does not: a version, or a field outside the status. It is empty if there is nothing.
func Lacks(smaller, larger Definition) (string, error) {
	for _, v := range larger.Versions() {
		other := smaller.Version(v.Name)
		if other.Name == "" {
			return "the version " + v.Name, nil
		}
		if field, err := (Transition{v, other}).DroppedField(); field != "" || err != nil {
			return "the field " + field, err
		}
	}
	return "", nil
}

// DroppedField names a field outside the status that an object could have, and would lose. It is empty if there is none.
func (t Transition) DroppedField() (string, error) {
	if reflect.DeepEqual(t.From.schema, t.To.schema) {
		return "", nil
	}
	c, err := t.Checker()
	if err != nil {
		return "", err
	}
	return strings.TrimPrefix(droppedField(c.from, c.to, ""), "."), nil
}

func droppedField(from, to *structural.Structural, path string) string {
	switch {
	case from == nil || slices.Contains([]string{".status", ".metadata", ".apiVersion", ".kind"}, path):
		return ""
	case to == nil:
		return path
	case from.XPreserveUnknownFields && !to.XPreserveUnknownFields:
		return path + ".*"
	}
	for _, name := range slices.Sorted(maps.Keys(from.Properties)) {
		counterpart := fieldOf(to, name)
		if counterpart == nil && to.XPreserveUnknownFields {
			continue
		}
		if field := droppedField(fieldOf(from, name), counterpart, path+"."+name); field != "" {
			return field
		}
	}
	if to.XPreserveUnknownFields {
		return ""
	}
	return cmp.Or(droppedField(from.Items, to.Items, path+"[]"), droppedField(anyField(from), anyField(to), path+".*"))
}

// fieldOf is the schema of a map's field, or nil.
func fieldOf(s *structural.Structural, name string) *structural.Structural {
	if property, declared := s.Properties[name]; declared {
		return &property
	}
	return anyField(s)
}

func anyField(s *structural.Structural) *structural.Structural {
	if s.AdditionalProperties == nil {
		return nil
	}
	return s.AdditionalProperties.Structural
}
