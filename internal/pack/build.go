package pack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/text/unicode/norm"

	"github.com/step-upgrade/step/internal/checkout"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/oci/cosign"
	"github.com/step-upgrade/step/internal/steps"
)

// This file puts a package together, and writes it. It has no time, no host and no path of the machine that makes it.

// Draft is a package that is not written yet.
type Draft struct {
	Contents
	// Files are the names of its files, and Outside those of them that lie outside its tree.
	Files, Outside []string
	Warnings       []string

	archive oci.Blob
	images  []oci.Artifact
}

// NewDraft packs some files. settings is the path of the one of that name, or is empty.
func NewDraft(contents Contents, files *Files, chosen []string, settings string) (*Draft, error) {
	root := files.tree
	for _, path := range chosen {
		for !steps.IsWithin(path, root) {
			root = filepath.Dir(root)
		}
	}
	nameOf := func(path string) string {
		relative, _ := filepath.Rel(root, checkout.Absolute(path)) // Both are absolute.
		return norm.NFC.String(relative)
	}
	d := &Draft{Contents: contents}
	d.Format = format
	d.Tree = nameOf(files.tree)
	if settings != "" {
		d.Settings = nameOf(settings)
	}
	entries := map[string]entry{}
	for dir := range files.folders {
		entries[filepath.Join(filesFolder, nameOf(dir))+"/"] = entry{}
	}
	for _, path := range chosen {
		name := nameOf(path)
		entries[filepath.Join(filesFolder, name)] = entry{path: path}
		d.Files = append(d.Files, name)
		if !steps.IsWithin(path, files.tree) {
			d.Outside = append(d.Outside, name)
		}
	}
	for address, data := range files.remote {
		entries[filepath.Join(remoteFolder, steps.RemoteName(address))] = entry{data: data}
	}
	data, err := archive(entries)
	d.archive = oci.NewBlob(filesType, data)
	return d, err
}

// Try opens the draft as a site would open the package. Close that when done.
func (d *Draft) Try() *Package { return &Package{Contents: d.Contents, files: d.archive} }

// Inside says which images a package gets. The zero value gets none, and only their digests.
type Inside struct {
	Images    bool
	Platforms []oci.Platform
}

// AddImages asks their registries about them. It copies nothing yet.
func (d *Draft) AddImages(ctx context.Context, client *oci.Client, refs []image.Ref, inside Inside) error {
	d.Images = make([]Image, len(refs))
	artifacts := make([]oci.Artifact, len(refs))
	faults := make([]error, len(refs))
	err := oci.Each(ctx, refs, func(ctx context.Context, i int, ref image.Ref) error {
		d.Images[i] = Image{Ref: ref, Digest: ref.Digest(), Inside: inside.Images}
		if ref.Digest() != "" && !inside.Images {
			return nil
		}
		root, err := client.Resolve(ctx, ref)
		if err == nil && inside.Images {
			artifacts[i], err = oci.WalkPlatforms(ctx, string(ref), client.Repository(ctx, ref), root, inside.Platforms)
			if err == nil {
				root = artifacts[i].Root().Descriptor
			}
		}
		d.Images[i].Digest = root.Digest
		faults[i] = err
		return nil
	})
	for i, fault := range faults {
		if oci.IsUnreachable(fault) && !inside.Images {
			d.Warnings = append(d.Warnings, fmt.Sprintf("%v; so the package has no digest for it, and a site takes what its tag then has", fault))
			faults[i] = nil
		}
	}
	if inside.Images {
		d.images = artifacts
	}
	return cmp.Or(err, imagesFailed(faults))
}

// imagesFailed names them all, so that one round of fixes is enough.
func imagesFailed(faults []error) error {
	faults = slices.DeleteFunc(faults, func(err error) bool { return err == nil })
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%d of the images cannot be read\n%w\n%s", len(faults), errors.Join(faults...),
		`If one is no image, or is never pulled, list it under "images: {ignore: […]}" in step.yaml.`)
}

func (d *Draft) artifact() (oci.Artifact, error) {
	data, err := json.Marshal(d.Contents)
	if err != nil {
		return oci.Artifact{}, err
	}
	contents := oci.NewBlob(contentsType, data)
	layer := d.archive.Descriptor
	layer.Annotations = map[string]string{ocispec.AnnotationTitle: "files.tar.gz"}
	tree := oci.NewManifest(oci.Body{MediaType: ocispec.MediaTypeImageManifest, Config: &contents.Descriptor, Layers: []ocispec.Descriptor{layer}})
	index := oci.Body{
		MediaType:    ocispec.MediaTypeImageIndex,
		ArtifactType: artifactType,
		Manifests:    []ocispec.Descriptor{tree.Descriptor},
		Annotations:  map[string]string{ocispec.AnnotationVersion: d.Version.Name()},
	}
	for _, one := range d.images {
		root := one.Root()
		if !slices.ContainsFunc(index.Manifests, func(listed ocispec.Descriptor) bool { return listed.Digest == root.Digest }) {
			index.Manifests = append(index.Manifests, ocispec.Descriptor{MediaType: root.MediaType, Digest: root.Digest, Size: root.Size})
		}
	}
	parts := append([]oci.Artifact{oci.Join(tree, oci.Artifact{Blobs: []oci.Blob{contents, d.archive}})}, d.images...)
	return oci.Join(oci.NewManifest(index), parts...), nil
}

// Write returns where the package now lies, with its digest. Without a key, it is not signed.
func (d *Draft) Write(ctx context.Context, client *oci.Client, to Location, key *cosign.PrivateKey) (Location, error) {
	whole, err := d.artifact()
	if err != nil {
		return to, err
	}
	to.Digest = whole.Root().Digest
	var signature *oci.Tagged
	if key != nil {
		signature = &oci.Tagged{}
		if signature.Artifact, err = key.Sign(whole.Root().Descriptor); err != nil {
			return to, err
		}
	}
	if to.Ref != "" {
		_, err := client.Push(ctx, deliveries(whole, signature, to.Ref))
		return to, err
	}
	artifacts := []oci.Tagged{{Artifact: whole, Tag: d.Tag()}}
	if signature != nil {
		artifacts = append(artifacts, *signature)
	}
	return to, client.Save(ctx, to.Path, artifacts)
}

// deliveries puts a package, and its signature if it has one, in a repository.
func deliveries(whole oci.Artifact, signature *oci.Tagged, to image.Ref) []oci.Delivery {
	switch {
	case signature == nil:
		return []oci.Delivery{{Artifact: whole, To: to}}
	case signature.Tag != "":
		return []oci.Delivery{{Artifact: whole, To: to}, {Artifact: signature.Artifact, To: image.Ref(to.Repository() + ":" + signature.Tag)}}
	}
	// Some registries want a signature's subject first. The tag comes only after both.
	return []oci.Delivery{{Artifact: oci.Join(whole.Root(), whole, signature.Artifact), To: to}}
}
