package auth

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"hash"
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

// ImportPassword reads the hashing_algorithm and password_hash of a RabbitMQ
// user. No algorithm means SHA256.
func ImportPassword(algorithm, encoded string) (Password, error) {
	if algorithm == "" {
		algorithm = SHA256
	}
	newHash, ok := algorithms[algorithm]
	if !ok {
		return Password{}, fmt.Errorf("unknown hashing algorithm %q", algorithm)
	}
	sum, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return Password{}, fmt.Errorf("the password hash is not base64: %w", err)
	}
	if want := saltBytes + newHash().Size(); len(sum) != 0 && len(sum) != want {
		return Password{}, fmt.Errorf("the password hash has %d bytes, but %s makes %d", len(sum), algorithm, want)
	}
	return Password{Algorithm: algorithm, Hash: sum}, nil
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
