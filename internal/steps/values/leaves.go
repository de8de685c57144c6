package values

import (
	"iter"
	"strconv"
	"strings"
)

// Leaf is a text or a number among the values.
type Leaf struct {
	// Path has dots between its keys and list positions.
	Path string
	Text string // as it was typed
	// Given is set if it comes from the caller, and not from the tree.
	Given bool
}

// Leaves lists the texts and numbers at or below a path, in order.
func (v *Value) Leaves(path []string) iter.Seq[Leaf] {
	return func(yield func(Leaf) bool) {
		if at := v.At(path...); at != nil {
			at.eachLeaf(strings.Join(path, "."), yield)
		}
	}
}

func (v *Value) eachLeaf(path string, yield func(Leaf) bool) (more bool) {
	if v.tag == textTag || v.tag == intTag || v.tag == floatTag {
		return yield(Leaf{Path: path, Text: v.text, Given: v.given})
	}
	if path != "" {
		path += "."
	}
	for i, item := range v.items {
		if !item.eachLeaf(path+strconv.Itoa(i), yield) {
			return false
		}
	}
	for _, key := range v.Keys() {
		if !v.entries[key].eachLeaf(path+key, yield) {
			return false
		}
	}
	return true
}

// Given reports whether the caller, and not the tree, has given any of the value. A nil value has nothing.
func (v *Value) Given() bool { return v != nil && v.given }
