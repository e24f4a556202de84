package vhost

import (
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
)

// checkSize refuses a definition that would not fit a record. Only the HTTP API
// can ask for one: a frame is smaller.
func checkSize(arguments field.Table, names ...string) error {
	for _, name := range names {
		if len(name) > 255 {
			return reply.PreconditionFailed.Errorf("a name or key has at most 255 bytes, not %d", len(name))
		}
	}
	if n, limit := len(field.Append(nil, arguments)), commit.MaxRecordBytes/2; n > limit {
		return reply.PreconditionFailed.Errorf("arguments take %d bytes, and the limit is %d", n, limit)
	}
	return nil
}

const reservedPrefix = "amq."

func checkNotReserved(r reply.Resource) error {
	if strings.HasPrefix(r.Name, reservedPrefix) {
		return reply.AccessRefused.Errorf("%s name '%s' contains reserved prefix 'amq.*'", r.Kind, r.Name)
	}
	return nil
}

// withoutNewlines removes what RabbitMQ silently removes from a name.
func withoutNewlines(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "\n", ""), "\r", "")
}

// newReplyAddress returns a name that nobody can guess, in the shape that clients
// know from RabbitMQ: an Erlang process id and a key, each in base64.
func newReplyAddress() string {
	const node = "reply@0"
	var random [12 + 16]byte
	_, _ = rand.Read(random[:]) // it never fails
	pid := slices.Concat([]byte{131, 88, 118, 0, byte(len(node))}, []byte(node), random[:12])
	return ReplyTo + "." + base64.StdEncoding.EncodeToString(pid) + "." + base64.StdEncoding.EncodeToString(random[12:])
}

// GenerateName returns prefix followed by 22 characters that nobody can guess.
func GenerateName(prefix string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}
