package report

import (
	"strings"

	"github.com/docker/go-units"
	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Images are those of a release.
type Images struct {
	Target   version.Version `json:"target"`
	Images   []Image         `json:"images"`
	Warnings []string        `json:"warnings,omitempty"`
}

// Image is one, as it is pulled.
type Image struct {
	Image image.Ref `json:"image"`
	// Source is how the tree names it, if it is moved to a registry.
	Source image.Ref     `json:"source,omitempty"`
	Digest digest.Digest `json:"digest,omitempty"`
	Places []image.Place `json:"places,omitempty"`
}

// Print implements [View]. It writes only the references, for other programs to read.
func (v *Images) Print(p Printer) {
	for _, one := range v.Images {
		p.Linef("%s", one.Image)
	}
}

// Package is one that has been written.
type Package struct {
	Name    steps.Component `json:"name"`
	Target  string          `json:"target"`
	Package string          `json:"package"`
	Digest  digest.Digest   `json:"digest"`
	Signed  bool            `json:"signed"`
	// Clusters are those whose values it has.
	Clusters   []string `json:"clusters"`
	Files      []string `json:"files"`
	Images     []Image  `json:"images"`
	WithImages bool     `json:"withImages"`
	Warnings   []string `json:"warnings,omitempty"`

	// Outside are those of its files that lie outside the tree.
	Outside []string `json:"-"`
}

// Print implements [View].
func (v *Package) Print(p Printer) {
	const shown = 10
	images := Count(len(v.Images), "image") + ", only listed; --with-images puts them in"
	if v.WithImages || len(v.Images) == 0 {
		images = Count(len(v.Images), "image")
	}
	signed := "no, so a site needs the digest"
	if v.Signed {
		signed = "yes"
	}
	rows := [][]string{{"digest", string(v.Digest)}, {"signed", signed}, {"has", Count(len(v.Files), "file") + ", " + images}}
	if len(v.Clusters) > 0 {
		rows = append(rows, []string{"values of", strings.Join(v.Clusters, ", ")})
	}
	for _, name := range prose.FirstFew(v.Outside, shown) {
		rows = append(rows, []string{"beside the tree", name})
	}
	p.Linef("%s: %s is packed in %s.", v.Name, v.Target, v.Package)
	p.table("  ", 2, rows)
}

// Mirror is a copy of images that is complete.
type Mirror struct {
	Registry image.Registry `json:"registry"`
	Images   []Image        `json:"images"`
	// Package is set if that was copied too.
	Package   string   `json:"package,omitempty"`
	SentBytes int64    `json:"sentBytes"`
	Warnings  []string `json:"warnings,omitempty"`
}

// Print implements [View].
func (v *Mirror) Print(p Printer) {
	p.Linef("%s has %s. Sent %s.", v.Registry, Count(len(v.Images), "image"), units.BytesSize(float64(v.SentBytes)))
	for _, one := range v.Images {
		p.Linef("  %s", one.Image)
	}
	if v.Package != "" {
		p.Linef("The package is at %s", v.Package)
	}
}
