package cosign

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature/dsse"

	"github.com/step-upgrade/step/internal/oci"
)

// This file writes the signature of cosign 3: a Sigstore bundle, in a manifest that refers to what is signed.

const (
	bundleType    = "application/vnd.dev.sigstore.bundle.v0.3+json"
	payloadType   = "application/vnd.in-toto+json"
	statementType = "https://in-toto.io/Statement/v1"
	// signedAsItIs tells a signature from an attestation, such as a scan that the same key has signed.
	signedAsItIs = "https://sigstore.dev/cosign/sign/v1"
)

type bundle struct {
	MediaType string `json:"mediaType"`
	Material  struct {
		PublicKey struct {
			Hint []byte `json:"hint"`
		} `json:"publicKey"`
	} `json:"verificationMaterial"`
	Envelope json.RawMessage `json:"dsseEnvelope"`
}

type statement struct {
	Type          string    `json:"_type"`
	Subjects      []subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     struct{}  `json:"predicate"`
}

type subject struct {
	Digest map[digest.Algorithm]string `json:"digest"`
}

// Sign makes the signature of a manifest.
func (k *PrivateKey) Sign(signed ocispec.Descriptor) (oci.Artifact, error) {
	data, err := k.bundle(signed.Digest)
	if err != nil {
		return oci.Artifact{}, err
	}
	layer := oci.NewBlob(bundleType, data)
	config := oci.NewBlob(ocispec.MediaTypeEmptyJSON, ocispec.DescriptorEmptyJSON.Data)
	manifest := oci.NewManifest(oci.Body{
		MediaType:    ocispec.MediaTypeImageManifest,
		ArtifactType: bundleType,
		Config:       &config.Descriptor,
		Layers:       []ocispec.Descriptor{layer.Descriptor},
		Subject:      &ocispec.Descriptor{MediaType: signed.MediaType, Digest: signed.Digest, Size: signed.Size},
		Annotations:  map[string]string{"dev.sigstore.bundle.content": "dsse-envelope", "dev.sigstore.bundle.predicateType": signedAsItIs},
	})
	return oci.Join(manifest, oci.Artifact{Blobs: []oci.Blob{config, layer}}), nil
}

func (k *PrivateKey) bundle(signed digest.Digest) ([]byte, error) {
	payload, err := json.Marshal(statement{
		Type:          statementType,
		Subjects:      []subject{{Digest: map[digest.Algorithm]string{signed.Algorithm(): signed.Encoded()}}},
		PredicateType: signedAsItIs,
	})
	if err != nil {
		return nil, err
	}
	b := bundle{MediaType: bundleType}
	if b.Envelope, err = dsse.WrapSigner(k.signer, payloadType).SignMessage(bytes.NewReader(payload)); err != nil {
		return nil, err
	}
	public, err := k.signer.PublicKey()
	if err != nil {
		return nil, err
	}
	encoded, err := cryptoutils.MarshalPublicKeyToDER(public)
	if err != nil {
		return nil, err
	}
	hint := sha256.Sum256(encoded)
	b.Material.PublicKey.Hint = hint[:]
	return json.Marshal(b)
}
