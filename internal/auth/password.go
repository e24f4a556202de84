package auth

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"strings"
)

// The hashing algorithms, by RabbitMQ's names.
const (
	SHA256 = "rabbit_password_hashing_sha256"
	SHA512 = "rabbit_password_hashing_sha512"
	MD5    = "rabbit_password_hashing_md5"
)

const saltBytes = 4

var algorithms = map[string]func() hash.Hash{SHA256: sha256.New, SHA512: sha512.New, MD5: md5.New}

// Password is a salted hash in RabbitMQ's form, so that users can move between
// the brokers in both directions. With no hash, no password is right.
type Password struct {
	Algorithm string `json:"algorithm"`
	Hash      []byte `json:"hash"` // the salt, then the hash of salt and password
}

// HashPassword hashes a password with a fresh salt.
func HashPassword(password string) Password {
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // it never fails
	return Password{Algorithm: SHA256, Hash: salted(SHA256, salt, password)}
}

// ErrUnusable comes with a Password that RabbitMQ would store too, such as a
// placeholder.
var ErrUnusable = errors.New("no password matches the hash")

// ImportPassword reads the hashing_algorithm and password_hash of a RabbitMQ
// user. Exports before 3.6.1 name no algorithm, and then the hash's length tells it.
func ImportPassword(algorithm, encoded string) (Password, error) {
	sum, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
	if err != nil {
		return Password{}, fmt.Errorf("the password hash is not base64: %w", err)
	}
	p := Password{Algorithm: algorithm, Hash: sum}
	if algorithm == "" || algorithm == "undefined" {
		p.Algorithm = SHA256
		for name := range algorithms {
			if (Password{name, sum}).usable() {
				p.Algorithm = name
			}
		}
	}
	switch newHash, known := algorithms[p.Algorithm]; {
	case len(sum) == 0 || p.usable():
		return p, nil
	case !known:
		return p, fmt.Errorf("%w: unknown hashing algorithm %.60q", ErrUnusable, algorithm)
	default:
		return p, fmt.Errorf("%w: it has %d bytes, but %s makes %d", ErrUnusable, len(sum), p.Algorithm, saltBytes+newHash().Size())
	}
}

// usable reports whether any password is the right one.
func (p Password) usable() bool {
	newHash := algorithms[p.Algorithm]
	return newHash != nil && len(p.Hash) == saltBytes+newHash().Size()
}

// Matches reports whether password is the right one.
func (p Password) Matches(password string) bool {
	if !p.usable() {
		return false
	}
	return subtle.ConstantTimeCompare(p.Hash, salted(p.Algorithm, p.Hash[:saltBytes], password)) == 1
}

func salted(algorithm string, salt []byte, password string) []byte {
	h := algorithms[algorithm]()
	h.Write(salt)
	h.Write([]byte(password))
	return h.Sum(salt[:saltBytes:saltBytes])
}
