// Package cosign signs artifacts and checks their signatures, in the formats of the cosign program. Sigstore's library does the cryptography.
// It uses keys alone, and no transparency log, as a site may have no network.
package cosign

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

// PublicKeys accept what any one of them has signed.
type PublicKeys struct{ verifiers []signature.Verifier }

// ParsePublicKeys reads one or more keys in PEM.
func ParsePublicKeys(text []byte) (*PublicKeys, error) {
	if bytes.Contains(text, []byte("PRIVATE KEY")) {
		return nil, errors.New("is a private key; give the public one, such as cosign.pub")
	}
	keys := &PublicKeys{}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		public, err := cryptoutils.UnmarshalPEMToPublicKey(pem.EncodeToMemory(block))
		if err != nil {
			return nil, fmt.Errorf("is no public key: %w", err)
		}
		// cosign has signed with Ed25519 in both ways.
		for _, how := range [][]signature.LoadOption{nil, {options.WithED25519ph()}} {
			verifier, err := signature.LoadDefaultVerifier(public, how...)
			if err != nil {
				return nil, fmt.Errorf("is a kind of key that cosign does not use: %w", err)
			}
			keys.verifiers = append(keys.verifiers, verifier)
		}
	}
	if keys.verifiers == nil {
		return nil, errors.New("has no public key in PEM, such as cosign generate-key-pair writes to cosign.pub")
	}
	return keys, nil
}

// PrivateKey signs.
type PrivateKey struct{ signer signature.Signer }

// ParsePrivateKey reads a key in PEM. It asks for the password only if the key is encrypted.
func ParsePrivateKey(text []byte, password func() ([]byte, error)) (*PrivateKey, error) {
	if !bytes.Contains(text, []byte("PRIVATE KEY")) {
		return nil, errors.New("has no private key in PEM, such as cosign generate-key-pair writes to cosign.key")
	}
	private, err := cryptoutils.UnmarshalPEMToPrivateKey(text, func(bool) ([]byte, error) {
		given, err := password()
		return append([]byte{}, given...), err // With nil, the library would not decrypt.
	})
	if err != nil {
		return nil, fmt.Errorf("cannot be read (%w); its password belongs in COSIGN_PASSWORD", err)
	}
	signer, err := signature.LoadDefaultSigner(private)
	if err != nil {
		return nil, fmt.Errorf("is a kind of key that cosign does not use: %w", err)
	}
	return &PrivateKey{signer}, nil
}
