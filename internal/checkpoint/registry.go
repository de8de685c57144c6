package checkpoint

import "github.com/step-upgrade/step/internal/image"

// This file has what the record knows of a site's registry.

// FeatureRegistry is needed while images are moved to a registry. A runner that ignored that would point them back at their sources.
const FeatureRegistry Feature = "registry"

// Registry is the one that a cluster uses.
type Registry struct {
	// Name is empty if images stay where they are.
	Name image.Registry `json:"name,omitempty"`
	// Given is set if a person has said so with a flag, which goes before the settings.
	Given bool  `json:"given,omitempty"`
	Extra Extra `json:",embed"`
}

// Relocation moves images there, and pins none. It is nil if there is no registry.
func (g Registry) Relocation() *image.Relocation {
	if g.Name == "" {
		return nil
	}
	return &image.Relocation{Registry: g.Name}
}

// NoteRegistry records the one that later runs use unasked.
func (r *Record) NoteRegistry(g Registry) { r.Registry = g }

// NoteImages records where the upgrade moves images to.
func (u *Upgrade) NoteImages(images *image.Relocation) { u.Images = images }

// NoteImages records where the images of a baseline are.
func (a *Applied) NoteImages(images *image.Relocation) { a.Images = images }

func (r *Record) movesImages() bool {
	return r.Registry.Name != "" || (r.Applied != nil && r.Applied.Images != nil) || (r.Upgrade != nil && r.Upgrade.Images != nil)
}
