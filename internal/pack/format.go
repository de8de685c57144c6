// Package pack makes packages, opens them, and copies their images. A package is an OCI index: its first manifest has the tree, and the others are images.
package pack

import (
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// These, and the JSON of [Contents], are stored data.
const (
	format       = 1
	artifactType = "application/vnd.step.package.v1"
	contentsType = "application/vnd.step.package.config.v1+json"
	filesType    = "application/vnd.step.package.files.v1.tar+gzip"
	// The two folders of that tar.
	filesFolder  = "files"
	remoteFolder = "remote"
)

// Limits on what a package unpacks to. Its images do not count.
const (
	maxBytes = 512 << 20
	maxFiles = 50_000
	limits   = "the limit of 512 MiB in 50,000 files"
)

// Contents describes a package.
type Contents struct {
	Format  int             `json:"format"`
	Name    steps.Component `json:"name"`
	Version version.Target  `json:"target"`
	// Tree and Settings are paths among its files. Settings is empty if it has none.
	Tree     string   `json:"tree"`
	Settings string   `json:"settings,omitempty"`
	Clusters []string `json:"clusters,omitempty"`
	Images   []Image  `json:"images,omitempty"`
}

// Image is one that the package's releases use.
type Image struct {
	Ref image.Ref `json:"image"`
	// Digest is empty if its registry could not be reached.
	Digest digest.Digest `json:"digest,omitempty"`
	// Inside is set if the package has the image itself.
	Inside bool `json:"inside,omitempty"`
}

// Tag is the version, as far as a tag can spell it.
func (c Contents) Tag() string { return strings.ReplaceAll(c.Version.Name(), "+", "_") }
