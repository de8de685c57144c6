package oci

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// Platform is such as linux/amd64 or linux/arm/v7.
type Platform string

// ParsePlatform reads one.
func ParsePlatform(text string) (Platform, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if parts := strings.Split(text, "/"); len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
		return "", fmt.Errorf("%.60q is not a platform such as linux/amd64", text)
	}
	return Platform(text), nil
}

// matches takes any variant if it names none. An arm64 image that names none is v8.
func (p Platform) matches(has *ocispec.Platform) bool {
	if has == nil {
		return false
	}
	base := Platform(has.OS + "/" + has.Architecture)
	return p == base || p == base+"/"+Platform(has.Variant) || (has.Variant == "" && p == base+"/v8")
}

// WalkPlatforms is [Walk] for the part of an image that serves some platforms. With none, it is for all. Each platform's manifest stays byte for byte.
func WalkPlatforms(ctx context.Context, name string, from content.Fetcher, root ocispec.Descriptor, platforms []Platform) (Artifact, error) {
	if len(platforms) == 0 {
		return Walk(ctx, name, from, root)
	}
	m, err := ReadManifest(ctx, from, root)
	if err != nil {
		return Artifact{}, Explain(name, err)
	}
	children := m.Body.Manifests
	if m.Body.Config != nil {
		root.Platform, err = platformOf(ctx, Blob{Descriptor: *m.Body.Config, From: from})
		children = []ocispec.Descriptor{root}
	}
	wanted := slices.DeleteFunc(slices.Clone(children), func(child ocispec.Descriptor) bool {
		return !slices.ContainsFunc(platforms, func(p Platform) bool { return p.matches(child.Platform) })
	})
	switch {
	case err != nil:
		return Artifact{}, Explain(name, err)
	case len(wanted) == 0:
		return Artifact{}, Explain(name, fmt.Errorf("it is built for none of %v", platforms))
	case len(wanted) == len(children):
		return Walk(ctx, name, from, m.Descriptor)
	case len(wanted) == 1:
		return Walk(ctx, name, from, wanted[0])
	}
	parts := make([]Artifact, len(wanted))
	for i, child := range wanted {
		if parts[i], err = Walk(ctx, name, from, child); err != nil {
			return Artifact{}, err
		}
	}
	return Join(NewManifest(Body{MediaType: root.MediaType, Manifests: wanted, Annotations: m.Body.Annotations}), parts...), nil
}

func platformOf(ctx context.Context, config Blob) (*ocispec.Platform, error) {
	data, err := config.Read(ctx)
	if err != nil {
		return nil, err
	}
	platform := &ocispec.Platform{}
	return platform, json.Unmarshal(data, platform)
}
