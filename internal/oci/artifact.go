package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// This file lists all that belongs to an image or to another artifact.

const (
	maxManifestSize = 4 << 20
	maxManifests    = 10_000
	bufferSize      = 256 << 10
)

const (
	dockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	dockerList     = "application/vnd.docker.distribution.manifest.list.v2+json"
)

// Blob is content, with the place from which it can be read.
type Blob struct {
	ocispec.Descriptor
	From content.Fetcher
	// Of names what it belongs to, for messages.
	Of string
}

// NewBlob is one in memory.
func NewBlob(mediaType string, data []byte) Blob {
	return Blob{
		Descriptor: content.NewDescriptorFromBytes(mediaType, data),
		From: content.FetcherFunc(func(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(data)), nil
		}),
	}
}

// Open gives a reader that fails, before its last bytes, if the content is not as described.
func (b Blob) Open(ctx context.Context) (io.ReadCloser, error) {
	if b.Digest.Validate() != nil || b.Size < 0 {
		return nil, Damagedf("%.80q is no digest, or has no size", b.Digest)
	}
	r, err := b.From.Fetch(ctx, b.Descriptor)
	if IsAbsent(err) {
		return nil, Damagedf("the blob %s is missing", b.Digest)
	} else if err != nil {
		return nil, err
	}
	return &checkedReader{ReadCloser: r, ctx: ctx, want: b.Digest, left: b.Size, verifier: b.Digest.Verifier()}, nil
}

type checkedReader struct {
	io.ReadCloser
	ctx      context.Context
	want     digest.Digest
	left     int64
	verifier digest.Verifier
}

func (r *checkedReader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	var n int
	var err error
	if r.left > 0 {
		n, err = r.ReadCloser.Read(p[:min(int64(len(p)), r.left)])
	}
	r.left -= int64(n)
	_, _ = r.verifier.Write(p[:n]) // A hash takes all.
	switch {
	case r.left == 0 && r.verifier.Verified():
		return n, io.EOF
	case r.left == 0 || errors.Is(err, io.EOF):
		return 0, Damagedf("the blob %s has been altered or cut off, as it does not have that digest", r.want)
	}
	return n, err
}

// Read is for a small blob.
func (b Blob) Read(ctx context.Context) ([]byte, error) {
	if b.Size > maxManifestSize {
		return nil, Damagedf("%s is larger than the limit of 4 MiB for a manifest", b.Digest)
	}
	r, err := b.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// Manifest is an index or the manifest of an image, byte for byte.
type Manifest struct {
	ocispec.Descriptor
	Data []byte
	Body Body
}

// Body has the fields of both an index and a manifest.
type Body struct {
	specs.Versioned
	MediaType    string               `json:"mediaType,omitempty"`
	ArtifactType string               `json:"artifactType,omitempty"`
	Config       *ocispec.Descriptor  `json:"config,omitempty"`
	Layers       []ocispec.Descriptor `json:"layers,omitempty"`
	Manifests    []ocispec.Descriptor `json:"manifests,omitempty"`
	Subject      *ocispec.Descriptor  `json:"subject,omitempty"`
	Annotations  map[string]string    `json:"annotations,omitempty"`
}

// NewManifest gives the same bytes for the same body.
func NewManifest(body Body) Manifest {
	body.SchemaVersion = 2
	data, _ := json.Marshal(body) // It has only texts and numbers.
	m := Manifest{Descriptor: content.NewDescriptorFromBytes(body.MediaType, data), Data: data, Body: body}
	m.ArtifactType = body.ArtifactType
	return m
}

// IsIndex reports a list of manifests.
func IsIndex(d ocispec.Descriptor) bool {
	return d.MediaType == ocispec.MediaTypeImageIndex || d.MediaType == dockerList
}

// ReadManifest fetches one.
func ReadManifest(ctx context.Context, from content.Fetcher, d ocispec.Descriptor) (Manifest, error) {
	m := Manifest{Descriptor: d}
	if !IsIndex(d) && d.MediaType != ocispec.MediaTypeImageManifest && d.MediaType != dockerManifest {
		return m, Damagedf("%s has the type %.80q, which is neither an OCI manifest nor one of Docker's schema 2", d.Digest, d.MediaType)
	}
	var err error
	m.Data, err = Blob{Descriptor: d, From: from}.Read(ctx)
	if err == nil && json.Unmarshal(m.Data, &m.Body) != nil {
		return m, Damagedf("%s is no valid manifest", d.Digest)
	}
	return m, err
}

// Artifact is a manifest with all that it refers to. Each manifest comes after those that it lists, so the root is last.
type Artifact struct {
	Manifests []Manifest
	Blobs     []Blob
}

// Root is the manifest that stands for the whole.
func (a Artifact) Root() Manifest { return a.Manifests[len(a.Manifests)-1] }

// Join puts artifacts below a new root.
func Join(root Manifest, parts ...Artifact) (whole Artifact) {
	for _, part := range parts {
		whole.Manifests = append(whole.Manifests, part.Manifests...)
		whole.Blobs = append(whole.Blobs, part.Blobs...)
	}
	whole.Manifests = append(whole.Manifests, root)
	return whole
}

// Walk reads the manifests of an artifact, and none of its blobs. Its name is for messages.
func Walk(ctx context.Context, name string, from content.Fetcher, root ocispec.Descriptor) (Artifact, error) {
	var a Artifact
	seen := map[digest.Digest]bool{}
	var visit func(d ocispec.Descriptor) error
	visit = func(d ocispec.Descriptor) error {
		if seen[d.Digest] {
			return nil
		}
		seen[d.Digest] = true
		if len(seen) > maxManifests {
			return Damagedf("it has more than the limit of 10,000 manifests")
		}
		m, err := ReadManifest(ctx, from, d)
		if err != nil {
			return err
		}
		for _, child := range m.Body.Manifests {
			if err := visit(child); err != nil {
				return err
			}
		}
		for _, blob := range m.Body.blobs() {
			a.Blobs = append(a.Blobs, Blob{Descriptor: blob, From: from, Of: name})
		}
		a.Manifests = append(a.Manifests, m)
		return nil
	}
	err := visit(root)
	return a, Explain(name, err)
}

// blobs leaves out the layers that may not be handed on, which a runtime gets from their URLs.
func (b Body) blobs() []ocispec.Descriptor {
	blobs := slices.DeleteFunc(slices.Clone(b.Layers), func(layer ocispec.Descriptor) bool {
		return len(layer.URLs) > 0 && (strings.Contains(layer.MediaType, "foreign") || strings.Contains(layer.MediaType, "nondistributable"))
	})
	if b.Config != nil {
		blobs = append(blobs, *b.Config)
	}
	return blobs
}

// Tagged is an artifact with the tag under which it is kept, if any.
type Tagged struct {
	Artifact
	Tag string
}
