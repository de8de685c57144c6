package pack

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/oci"
)

// This file copies images to a site's registry.

// Mirror is a copy that is being planned.
type Mirror struct {
	Client   *oci.Client
	Registry image.Registry
	// Package is nil for a tree.
	Package *Package

	// Copies are where the images go, each with its digest.
	Copies     []Copy
	deliveries []oci.Delivery
}

// Copy is an image and its place in the registry.
type Copy struct{ From, To image.Ref }

// AddImages reads their manifests, from the package or else from their sources.
func (m *Mirror) AddImages(ctx context.Context, images []Image) error {
	artifacts := make([]oci.Artifact, len(images))
	faults := make([]error, len(images))
	err := oci.Each(ctx, images, func(ctx context.Context, i int, one Image) error {
		artifacts[i], faults[i] = m.walk(ctx, one)
		return nil
	})
	if err := cmp.Or(err, imagesFailed(faults)); err != nil {
		return err
	}
	// Of two images that ask for one tag, the one has it that is known by nothing else.
	tagged := map[image.Ref]bool{}
	for i, one := range images {
		to := m.Registry.Place(one.Ref).At(artifacts[i].Root().Digest)
		m.Copies = append(m.Copies, Copy{From: one.Ref, To: to})
		byTag := image.Ref(one.Ref.Repository() + ":" + one.Ref.Tag())
		hasRival := slices.ContainsFunc(images, func(other Image) bool { return other.Ref == byTag })
		if one.Ref != byTag && (hasRival || tagged[byTag]) {
			to = image.Ref(to.Repository()).At(to.Digest())
		}
		tagged[byTag] = true
		m.deliveries = append(m.deliveries, oci.Delivery{Artifact: artifacts[i], To: to})
	}
	return nil
}

func (m *Mirror) walk(ctx context.Context, one Image) (oci.Artifact, error) {
	if !one.Inside {
		root, err := m.Client.Resolve(ctx, one.Ref.At(one.Digest))
		if err != nil {
			return oci.Artifact{}, err
		}
		return oci.Walk(ctx, string(one.Ref), m.Client.Repository(ctx, one.Ref), root)
	}
	name := fmt.Sprintf("%s in %s", one.Ref, m.Package.At)
	listed := m.Package.root.Body.Manifests
	i := slices.IndexFunc(listed, func(d ocispec.Descriptor) bool { return d.Digest == one.Digest })
	if i < 0 {
		return oci.Artifact{}, oci.Explain(name, oci.Damagedf("it is missing"))
	}
	return oci.Walk(ctx, name, m.Package.from, listed[i])
}

// AddPackage has the package itself copied too, with the signature that was accepted. It returns its place.
func (m *Mirror) AddPackage(ctx context.Context) (Location, error) {
	p := m.Package
	to := Location{Ref: image.Ref(fmt.Sprintf("%s/packages/%s:%s", m.Registry, p.Name, p.Tag())), Digest: p.Digest()}
	whole, err := oci.Walk(ctx, p.At.String(), p.from, p.root.Descriptor)
	if err == nil {
		m.deliveries = append(m.deliveries, deliveries(whole, p.Signature, to.Ref)...)
	}
	return to, err
}

// Run returns how many bytes it has sent.
func (m *Mirror) Run(ctx context.Context) (int64, error) { return m.Client.Push(ctx, m.deliveries) }
