package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
)

const (
	leastSecretBytes = 16
	mostSecretBytes  = 4096
)

var errWrongSecret = errors.New("it does not have this node's cluster secret")

// Key is what nodes know each other by. Each derives the same key pair from the
// secret, and TLS 1.3 has both ends prove that they hold it. Names and dates in
// certificates play no part, so nothing expires.
type Key struct{ tls *tls.Config }

// LoadKey derives the key from the secret in a file.
func LoadKey(path string) (*Key, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster secret: %w", err)
	}
	defer func() { _ = f.Close() }() // it was only read
	content, err := io.ReadAll(io.LimitReader(f, mostSecretBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster secret: %w", err)
	}
	secret := bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff")))
	if len(secret) < leastSecretBytes || len(content) > mostSecretBytes {
		return nil, fmt.Errorf("the cluster secret in %s must have %d to %d bytes; make one with: openssl rand -hex 32",
			path, leastSecretBytes, mostSecretBytes)
	}
	return deriveKey(string(secret))
}

func deriveKey(secret string) (*Key, error) {
	// Whoever connects sees the public key, so guessing has to be slow.
	const iterations = 100_000
	seed, err := pbkdf2.Key(sha256.New, secret, []byte("settmq cluster key"), iterations, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &Key{&tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert,
		// There is no chain to verify: VerifyConnection pins the key instead.
		InsecureSkipVerify:          true,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		VerifyConnection: func(s tls.ConnectionState) error {
			if len(s.PeerCertificates) == 0 || !public.Equal(s.PeerCertificates[0].PublicKey) {
				return errWrongSecret
			}
			return nil
		},
	}}, nil
}
