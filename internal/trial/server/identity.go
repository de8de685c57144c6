package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// identity is a new key with a certificate that is its own authority. It serves on loopback, and logs in as an administrator.
// Other users of the machine can reach loopback too, so nothing listens there without it.
type identity struct {
	cert, key []byte // PEM
	tls       *tls.Config
}

func newIdentity() (identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return identity{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: Manager, Organization: []string{"system:masters"}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0),
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		IsCA:        true, BasicConstraintsValid: true,
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return identity{}, err
	}
	id := identity{cert: pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: signed})}
	if id.key, err = keyutil.MarshalPrivateKeyToPEM(key); err != nil {
		return identity{}, err
	}
	id.tls = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: key}}}
	id.tls.RootCAs, err = cert.NewPoolFromBytes(id.cert)
	return id, err
}
