package cosign

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"
	"oras.land/oras-go/v2/content"

	"github.com/step-upgrade/step/internal/oci"
)

// This file finds signatures and checks them. Where one was found counts for nothing: what it signs has to name the digest.

const (
	bundlePrefix = "application/vnd.dev.sigstore.bundle"
	// These are of cosign 2, and of --new-bundle-format=false.
	simpleType       = "application/vnd.dev.cosign.simplesigning.v1+json"
	simpleAnnotation = "dev.cosignproject.cosign/signature"
	simpleClaim      = "cosign container image signature"

	maxCandidates = 1000
)

// The reasons why nothing verifies.
var (
	ErrUnsigned = errors.New("has no signature")
	ErrOtherKey = errors.New("is not signed with this key")
)

func fallbackTag(d digest.Digest) string { return d.Algorithm().String() + "-" + d.Encoded() }

// Candidates lists what may sign a manifest in a registry. With an error, it still returns those that it has found.
func Candidates(ctx context.Context, repository oci.Repository, signed ocispec.Descriptor) (found []ocispec.Descriptor, err error) {
	// cosign lists its bundles under the type of their empty config, so no type is asked for.
	err = repository.Referrers(ctx, signed, "", func(page []ocispec.Descriptor) error {
		found = append(found, page...)
		if len(found) > maxCandidates {
			return errors.New("more than the limit of 1,000 artifacts refer to it")
		}
		return nil
	})
	// A tool that copies tags may have brought the first from a registry without the referrers API.
	for _, tag := range []string{fallbackTag(signed.Digest), fallbackTag(signed.Digest) + ".sig"} {
		tagged, fault := repository.Resolve(ctx, tag)
		if fault == nil {
			found = append(found, tagged)
		} else if !oci.IsAbsent(fault) {
			err = errors.Join(err, fault)
		}
	}
	return found, err
}

// Verify finds, among some manifests and those that they list, the one that signs a digest. Its error is [ErrUnsigned], [ErrOtherKey], or why one could not be read.
func (k *PublicKeys) Verify(ctx context.Context, from content.Fetcher, candidates []ocispec.Descriptor, signed digest.Digest) (oci.Tagged, error) {
	verdict := ErrUnsigned
	var unread error
	seen := map[digest.Digest]bool{signed: true}
	for queue := slices.Clone(candidates); len(queue) > 0 && len(seen) <= maxCandidates; queue = queue[1:] {
		if seen[queue[0].Digest] {
			continue
		}
		seen[queue[0].Digest] = true
		m, err := oci.ReadManifest(ctx, from, queue[0])
		if err != nil {
			unread = err
		}
		queue = append(queue, m.Body.Manifests...)
		for _, layer := range m.Body.Layers {
			if layer.MediaType != simpleType && !strings.HasPrefix(layer.MediaType, bundlePrefix) {
				continue
			}
			verdict = ErrOtherKey
			data, err := oci.Blob{Descriptor: layer, From: from}.Read(ctx)
			if err != nil {
				unread = err
			} else if k.accept(layer, data, signed) {
				return asTagged(ctx, from, m, signed)
			}
		}
	}
	if unread != nil {
		return oci.Tagged{}, unread
	}
	return oci.Tagged{}, verdict
}

// asTagged gives a signature that refers to nothing the tag by which cosign finds it.
func asTagged(ctx context.Context, from content.Fetcher, m oci.Manifest, signed digest.Digest) (found oci.Tagged, err error) {
	found.Artifact, err = oci.Walk(ctx, "the signature", from, m.Descriptor)
	if m.Body.Subject == nil {
		found.Tag = fallbackTag(signed) + ".sig"
	}
	return found, err
}

func (k *PublicKeys) accept(layer ocispec.Descriptor, data []byte, signed digest.Digest) bool {
	return slices.ContainsFunc(k.verifiers, func(v signature.Verifier) bool {
		if layer.MediaType == simpleType {
			return acceptsSimple(v, layer.Annotations[simpleAnnotation], data, signed)
		}
		return acceptsBundle(v, data, signed)
	})
}

func acceptsBundle(v signature.Verifier, data []byte, signed digest.Digest) bool {
	var b struct {
		Envelope json.RawMessage `json:"dsseEnvelope"`
	}
	if json.Unmarshal(data, &b) != nil {
		return false
	}
	var payload []byte
	opener := dsse.WrapVerifier(v, dsse.WithExpectedPayloadType(payloadType), dsse.WithDecodedPayload(&payload))
	var s statement
	if opener.VerifySignature(bytes.NewReader(b.Envelope), nil) != nil || json.Unmarshal(payload, &s) != nil {
		return false
	}
	return s.PredicateType == signedAsItIs && slices.ContainsFunc(s.Subjects, func(one subject) bool {
		return one.Digest[signed.Algorithm()] == signed.Encoded()
	})
}

func acceptsSimple(v signature.Verifier, encoded string, payload []byte, signed digest.Digest) bool {
	var claim struct {
		Critical struct {
			Type  string `json:"type"`
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	sig, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || v.VerifySignature(bytes.NewReader(sig), bytes.NewReader(payload)) != nil || json.Unmarshal(payload, &claim) != nil {
		return false
	}
	return claim.Critical.Type == simpleClaim && claim.Critical.Image.Digest == signed
}
