package image

import (
	"encoding/base64"
	"strconv"
	"strings"
)

// This file finds the images of an object.

// fields is a decoded JSON object, as apimachinery has it.
type fields = map[string]any

// Use is one place at which an object names an image.
type Use struct {
	// Ref is empty if a container's image is no valid reference.
	Ref   Ref
	Field string
	// InPod is set for a field of a pod template, which may be given a digest.
	InPod bool
}

// Find lists the uses in an object, in no fixed order.
func (r Rules) Find(object fields) (uses []Use) {
	r.rewrite(object, func(use Use) Ref {
		uses = append(uses, use)
		return use.Ref
	})
	return uses
}

// rewrite puts in what replace makes of each use, and reports whether that has changed anything.
func (r Rules) rewrite(object fields, replace func(Use) Ref) bool {
	w := &walker{Rules: r, replace: replace}
	switch kind, _ := object["kind"].(string); {
	case kind == "Secret" && object["apiVersion"] == "v1":
		w.secret(object)
	case kind == "CustomResourceDefinition":
		w.defaults(object)
	default:
		w.node(object)
	}
	return w.changed
}

type walker struct {
	Rules
	replace func(Use) Ref
	path    []string
	// onlyExtra is set in a Secret, of which nothing may be shown that the tree does not name.
	onlyExtra bool
	changed   bool
}

// children replaces each entry of a map or a list with what visit makes of it. It writes only texts that differ.
func (w *walker) children(node any, visit func(child any) any) {
	descend := func(name string, child any) (replaced string, differs bool) {
		w.path = append(w.path, name)
		replaced, isText := visit(child).(string)
		w.path = w.path[:len(w.path)-1]
		differs = isText && replaced != child
		w.changed = w.changed || differs
		return replaced, differs
	}
	switch node := node.(type) {
	case fields:
		for key, child := range node {
			if replaced, differs := descend("."+key, child); differs {
				node[key] = replaced
			}
		}
	case []any:
		for i, child := range node {
			if replaced, differs := descend("["+strconv.Itoa(i)+"]", child); differs {
				node[i] = replaced
			}
		}
	}
}

func (w *walker) node(node any) any {
	text, isText := node.(string)
	switch {
	case !isText:
		w.children(node, w.node)
		return node
	case w.inPod() && text != "":
		ref, _ := Parse(text)
		return w.use(text, ref, true)
	}
	return w.text(text)
}

// inPod reports whether the path leads to the image of a container or of a volume, in whatever kind of object.
func (w *walker) inPod() bool {
	back := func(n int) string {
		if n > len(w.path) {
			return ""
		}
		return w.path[len(w.path)-n]
	}
	switch back(1) {
	case ".image":
		return back(3) == ".containers" || back(3) == ".initContainers" || back(3) == ".ephemeralContainers"
	case ".reference":
		return back(2) == ".image" && back(4) == ".volumes"
	}
	return false
}

func (w *walker) use(written string, ref Ref, inPod bool) string {
	if ref != "" && w.Ignores(ref) {
		return written
	}
	replaced := w.replace(Use{Ref: ref, Field: strings.TrimPrefix(strings.Join(w.path, ""), "."), InPod: inPod})
	if replaced == ref {
		return written
	}
	return string(replaced)
}

// defaults passes over the rest of a CRD, whose descriptions have examples.
func (w *walker) defaults(node any) any {
	if n := len(w.path); n > 1 && w.path[n-1] == ".default" && w.path[n-2] != ".properties" {
		return w.node(node)
	}
	w.children(node, w.defaults)
	return node
}

func (w *walker) secret(object fields) {
	w.onlyExtra = true
	w.path = []string{".stringData"}
	w.node(object["stringData"])
	w.path = []string{".data"}
	w.children(object["data"], func(child any) any {
		encoded, _ := child.(string)
		plain, err := base64.StdEncoding.DecodeString(encoded)
		if replaced := w.text(string(plain)); err == nil && replaced != string(plain) {
			return base64.StdEncoding.EncodeToString([]byte(replaced))
		}
		return child
	})
}
