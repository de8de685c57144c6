package pack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/oci/cosign"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// This file opens a package. Nothing of it is read before its digest is trusted.

// Untrusted is the cause of a refusal to use a package.
const Untrusted plan.Cause = "untrusted-package"

// Package is one that is open and trusted.
type Package struct {
	Contents
	At Location
	// Signature is the one that the key has accepted. It is nil if no key was given.
	Signature *oci.Tagged

	client *oci.Client
	from   content.Fetcher
	layout *oci.Layout // nil in a registry
	root   oci.Manifest
	files  oci.Blob
	// scratch is the folder that it is unpacked in.
	scratch  string
	unpacked map[string]time.Time
}

// Open checks a package against the keys, and against the digest of its location. It needs at least one of the two. Close it when done.
func Open(ctx context.Context, client *oci.Client, at Location, keys *cosign.PublicKeys) (*Package, error) {
	if keys == nil && at.Digest == "" {
		return nil, untrusted(at, "nothing says that %s is the package that was made for you",
			"Give the maker's public key with --key, or the digest that the maker has told you with --digest")
	}
	p := &Package{At: at, client: client}
	root, err := p.find(ctx)
	if err == nil && keys != nil {
		err = p.verify(ctx, keys, root)
	}
	if err == nil {
		err = p.read(ctx, root)
	}
	if err != nil {
		p.Close()
		return nil, p.explain(err)
	}
	return p, nil
}

func (p *Package) explain(err error) error {
	if errors.As(err, new(*plan.Refusal)) {
		return err
	}
	return oci.Explain(p.At.String(), err)
}

func untrusted(at Location, headline, advice string, evidence ...plan.Fact) error {
	at.Digest = ""
	return &plan.Refusal{Cause: Untrusted, Headline: fmt.Sprintf(headline, at), Evidence: evidence, Offers: []plan.Offer{plan.Advise(advice)}}
}

// Digest identifies all of the package.
func (p *Package) Digest() digest.Digest { return p.root.Digest }

// Close removes what has been unpacked.
func (p *Package) Close() {
	if p.layout != nil {
		p.layout.Close()
	}
	if p.scratch != "" {
		_ = os.RemoveAll(p.scratch) // It is among the temporary files.
	}
}

func (p *Package) find(ctx context.Context) (root ocispec.Descriptor, err error) {
	if p.At.Ref != "" {
		p.from = p.client.Repository(ctx, p.At.Ref)
		return p.client.Resolve(ctx, p.At.Ref.At(p.At.Digest))
	}
	if p.layout, err = oci.OpenLayout(p.At.Path); err != nil {
		return root, err
	}
	p.from = p.layout
	var found []ocispec.Descriptor
	for _, d := range p.layout.Index {
		if d.Digest == p.At.Digest {
			return d, nil
		}
		if !oci.IsIndex(d) || slices.ContainsFunc(found, func(other ocispec.Descriptor) bool { return other.Digest == d.Digest }) {
			continue
		}
		m, err := oci.ReadManifest(ctx, p.from, d)
		if err != nil {
			return root, err
		}
		if m.Body.ArtifactType == artifactType {
			found = append(found, d)
		}
	}
	switch {
	case len(found) == 0:
		return root, errNoPackage()
	case p.At.Digest != "":
		return root, untrusted(p.At, "%s is another package than the digest says", "Check the digest, and get the package again",
			plan.Fact{Label: "asked", Text: string(p.At.Digest)}, plan.Fact{Label: "it is", Text: string(found[0].Digest)})
	case len(found) > 1:
		return root, oci.Damagedf("it has %d packages; choose one with --digest", len(found))
	}
	return found[0], nil
}

func errNoPackage() error { return oci.Damagedf("it is no package that step has made") }

func (p *Package) verify(ctx context.Context, keys *cosign.PublicKeys, root ocispec.Descriptor) error {
	var candidates []ocispec.Descriptor
	var unlisted error
	if p.layout != nil {
		candidates = p.layout.Index
	} else {
		candidates, unlisted = cosign.Candidates(ctx, p.client.Repository(ctx, p.At.Ref), root)
	}
	signature, err := keys.Verify(ctx, p.from, candidates, root.Digest)
	switch {
	case err == nil:
		p.Signature = &signature
		return nil
	case unlisted != nil:
		return unlisted
	case errors.Is(err, cosign.ErrUnsigned):
		return untrusted(p.At, "%s has no signature",
			`It may have been lost in a copy; "oras cp -r" keeps it. Or ask the maker for its digest, and give that with --digest in place of --key`)
	case errors.Is(err, cosign.ErrOtherKey):
		return untrusted(p.At, "%s is not signed with this key, or has been altered since", "Check --key, and get the package again")
	}
	return err
}

func (p *Package) read(ctx context.Context, root ocispec.Descriptor) (err error) {
	if p.root, err = oci.ReadManifest(ctx, p.from, root); err != nil {
		return err
	}
	if p.root.Body.ArtifactType != artifactType || len(p.root.Body.Manifests) == 0 {
		return errNoPackage()
	}
	tree, err := oci.ReadManifest(ctx, p.from, p.root.Body.Manifests[0])
	if err != nil {
		return err
	}
	if tree.Body.Config == nil || tree.Body.Config.MediaType != contentsType || len(tree.Body.Layers) == 0 {
		return errNoPackage()
	}
	p.files = oci.Blob{Descriptor: tree.Body.Layers[0], From: p.from}
	data, err := oci.Blob{Descriptor: *tree.Body.Config, From: p.from}.Read(ctx)
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, &p.Contents)
	switch {
	case p.Format > format:
		return oci.Damagedf("it has format %d, and this version of step reads up to format %d; use a newer step", p.Format, format)
	case err != nil || p.Version.Version.IsZero():
		return oci.Damagedf("its list of contents cannot be read")
	case !filepath.IsLocal(p.Tree) || !filepath.IsLocal(cmp.Or(p.Settings, ".")):
		return oci.Damagedf("its tree or its settings point outside its folder")
	}
	return nil
}

// Unpack checks all of the package but for its images. site is where the tree would lie without a package.
func (p *Package) Unpack(ctx context.Context, site string) (packed *steps.Packed, err error) {
	if p.scratch, err = os.MkdirTemp("", "step-package-"); err != nil {
		return nil, p.explain(err)
	}
	p.scratch = steps.RealPath(p.scratch)
	if err := unpack(ctx, p.files, p.scratch); err != nil {
		return nil, p.explain(err)
	}
	p.unpacked = modificationTimes(p.scratch)
	root := filepath.Join(p.scratch, filesFolder)
	packed = &steps.Packed{
		Source:   p.At.source(),
		Digest:   p.Digest(),
		Version:  p.Version,
		Root:     root,
		Dir:      filepath.Join(root, p.Tree),
		Remote:   filepath.Join(p.scratch, remoteFolder),
		Site:     site,
		Clusters: p.Clusters,
		Images:   image.Pins{},
	}
	if p.Settings != "" {
		packed.Settings = filepath.Join(root, p.Settings)
	}
	for _, one := range p.Images {
		packed.Images[one.Ref] = one.Digest
	}
	return packed, nil
}
