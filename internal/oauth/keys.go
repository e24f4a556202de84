package oauth

import (
	"crypto"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/settmq/settmq/internal/textfile"
)

// keySet has keys by their id, which keys of different kinds may share.
type keySet map[string][]jose.JSONWebKey

// parseKeySet passes over the keys that it cannot use, as RFC 7517 asks. One that anybody
// can download is no secret, so a symmetric or private key is among those.
func parseKeySet(published []json.RawMessage) keySet {
	keys := keySet{}
	for _, text := range published {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Valid() && key.Use != "enc" {
			keys[key.KeyID] = append(keys[key.KeyID], key)
		}
	}
	return keys
}

// suits reports whether the key may be used with an algorithm. Some issuers label their keys
// with names of their own, which bind nothing.
func suits(key jose.JSONWebKey, algorithm string) bool {
	return key.Algorithm == algorithm || !slices.Contains(algorithms, jose.SignatureAlgorithm(key.Algorithm))
}

func readKeyFiles(paths map[string]string) (keySet, error) {
	keys := keySet{}
	for id, path := range paths {
		text, err := textfile.Read(path)
		var key jose.JSONWebKey
		if err == nil {
			key, err = parseKey(text)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use the key %q in %s: %w", id, path, err)
		}
		keys[id] = []jose.JSONWebKey{key}
	}
	return keys, nil
}

// parseKey reads a JSON Web Key, or a key or certificate in PEM. Of a pair it keeps the public half.
func parseKey(text string) (key jose.JSONWebKey, err error) {
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		err = key.UnmarshalJSON([]byte(text))
	} else {
		key.Key, err = parsePEM(text)
	}
	if err != nil {
		return key, err
	}
	if secret, symmetric := key.Key.([]byte); symmetric {
		if len(secret) < 32 {
			return key, fmt.Errorf("the secret has %d bytes, and needs at least 32", len(secret))
		}
		return key, nil
	}
	key = key.Public()
	if !key.Valid() {
		return key, errors.New("it is no RSA, ECDSA or Ed25519 key")
	}
	return key, nil
}

func parsePEM(text string) (crypto.PublicKey, error) {
	for block, rest := pem.Decode(cleanPEM(text)); block != nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case "PUBLIC KEY":
			return x509.ParsePKIXPublicKey(block.Bytes)
		case "RSA PUBLIC KEY":
			return x509.ParsePKCS1PublicKey(block.Bytes)
		case "PRIVATE KEY":
			return x509.ParsePKCS8PrivateKey(block.Bytes)
		case "RSA PRIVATE KEY":
			return x509.ParsePKCS1PrivateKey(block.Bytes)
		case "EC PRIVATE KEY":
			return x509.ParseECPrivateKey(block.Bytes)
		case "CERTIFICATE":
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil, err
			}
			return certificate.PublicKey, nil
		}
	}
	return nil, errors.New("it holds no JSON Web Key, and no key or certificate in PEM, which starts with a line such as -----BEGIN PUBLIC KEY-----")
}

// cleanPEM takes out the indentation, blank lines and line ends that editors leave.
func cleanPEM(text string) (clean []byte) {
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		if line = strings.TrimSpace(line); line != "" {
			clean = append(append(clean, line...), '\n')
		}
	}
	return clean
}
