package image

import (
	"cmp"
	"maps"
	"slices"
)

// Place is where a release names an image. One of "extra" that no object has is without a step.
type Place struct {
	Step   string `json:"step,omitempty"`
	Object string `json:"object,omitempty"`
	Field  string `json:"field"`
	InPod  bool   `json:"inPod,omitempty"`
}

// List has the places of each image.
type List map[Ref][]Place

// Add keeps an image's places in order, each once.
func (l List) Add(ref Ref, place Place) {
	i, known := slices.BinarySearchFunc(l[ref], place, func(a, b Place) int {
		return cmp.Or(cmp.Compare(a.Step, b.Step), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Field, b.Field))
	})
	if !known {
		l[ref] = slices.Insert(l[ref], i, place)
	}
}

// Refs lists the images in order.
func (l List) Refs() []Ref { return slices.Sorted(maps.Keys(l)) }
