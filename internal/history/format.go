package history

import (
	"encoding/binary"
	"fmt"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// This file is the keys of a history, and what its values are made of; docs/storage.md
// describes them.

// part is the byte that follows a history's id in a key.
type part byte

const (
	partBody  part = 'b'
	partIndex part = 'i'
	partPage  part = 'p'
)

const partKeyBytes = 1 + 8 + 1 + 8 + 4

func stateKey(id uint64) []byte { return commit.KindHistory.Key(id) }

func partKey(id uint64, p part, number uint64, chunk int) []byte {
	key := append(make([]byte, 0, partKeyBytes), byte(commit.KindEvents))
	key = append(binary.BigEndian.AppendUint64(key, id), byte(p))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(key, number), uint32(chunk))
}

func pageKey(id, page uint64) []byte { return partKey(id, partPage, page, 0) }

func read(store persistence.Store, key []byte) ([]byte, error) {
	return commit.Read(store, persistence.Replicated, key)
}

var errMalformed = fmt.Errorf("%w: a record of history is malformed", persistence.ErrDamaged)

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

// decoder reads fields until one does not fit, and zero values from then on.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) fail() { d.rest, d.bad = nil, true }

func (d *decoder) err() error {
	if d.bad {
		return errMalformed
	}
	return nil
}

func (d *decoder) number() uint64 {
	if len(d.rest) > 0 && d.rest[0] < 0x80 {
		n := d.rest[0]
		d.rest = d.rest[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// count reads the length of a list whose elements take at least a byte each.
func (d *decoder) count() int {
	n := d.number()
	if n > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) bytes() []byte {
	n := d.count()
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) text() string { return string(d.bytes()) }

// texts passes over n texts, and returns them as they are encoded.
func (d *decoder) texts(n int) []byte {
	all := d.rest
	for range n {
		d.bytes()
	}
	return all[:len(all)-len(d.rest)]
}
