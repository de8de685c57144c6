package image

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/opencontainers/go-digest"
)

// Pins has the digests of images, by the references that a tree has for them. A digest is empty if it is not known.
type Pins map[Ref]digest.Digest

// Relocation moves images to a registry. Nil moves none. Its JSON form is stored data, and it is never changed once set.
type Relocation struct {
	Registry Registry `json:"registry"`
	Pins     Pins     `json:"pins,omitempty"`
	// Round counts how often its upgrade has given an image another pin.
	Round int `json:"round,omitempty"`
	// Extra keeps the fields that only a later version of step knows.
	Extra *jsontext.Value `json:",embed"`
}

// To is the registry, or is empty.
func (r *Relocation) To() Registry {
	if r == nil {
		return ""
	}
	return r.Registry
}

// Pin is an image's digest, or is empty.
func (r *Relocation) Pin(ref Ref) digest.Digest {
	if r == nil {
		return ""
	}
	if pinned, known := r.Pins[ref]; known {
		return pinned
	}
	return r.Pins[r.Registry.origin(ref)]
}

// Identity changes whenever the same image would be written otherwise. It is empty for nil.
func (r *Relocation) Identity() string {
	if r == nil {
		return ""
	}
	return fmt.Sprint(r.Registry, " ", r.Round)
}

// Move is a reference as it is applied. Outside a pod template it gets no digest unless it has one, as its reader may not expect that.
func (r *Relocation) Move(ref Ref, inPod bool) Ref {
	if r == nil || ref == "" {
		return ref
	}
	ref = r.asListed(ref)
	if inPod || ref.Digest() != "" {
		return r.Registry.Place(ref).At(r.Pin(ref))
	}
	return r.Registry.Place(ref)
}

// asListed is for a reference that a placeholder has put under the registry. Docker Hub's short names lie there in their long form.
func (r *Relocation) asListed(ref Ref) Ref {
	if _, listed := r.Pins[ref]; listed || !r.Registry.has(ref) {
		return ref
	}
	origin, err := Parse(string(r.Registry.origin(ref)))
	if _, listed := r.Pins[origin]; listed && err == nil {
		return origin
	}
	return ref
}

// Apply rewrites an object's references where they stand, and reports whether it had any to rewrite.
func (r *Relocation) Apply(object fields, rules Rules) bool {
	return r != nil && rules.rewrite(object, func(use Use) Ref { return r.Move(use.Ref, use.InPod) })
}
