package persistence

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// The bounds of a Write.
const (
	MaxKeyBytes   = 32 << 10
	MaxValueBytes = 1 << 20
	MaxFreshBytes = 128
)

// Write puts Value under Key, or deletes Key if Value is nil. A key has 1 byte
// to 32 KiB and a value 1 byte to 1 MiB. A value cannot be empty, because that
// is how Badger presents one that it failed to read.
type Write struct {
	Space Space
	// Fresh says that the key seldom has a value yet, and never one of over MaxFreshBytes.
	// A store then need not look for what it replaces. It is a hint, and is not encoded.
	Fresh      bool
	Key, Value []byte
}

// Check reports why no store would take w.
func (w *Write) Check() error {
	switch {
	case len(w.Key) == 0:
		return errors.New("empty key")
	case len(w.Key) > MaxKeyBytes:
		return fmt.Errorf("key of %d bytes, limit is %d", len(w.Key), MaxKeyBytes)
	case w.Value != nil && len(w.Value) == 0:
		return errors.New("empty value")
	case len(w.Value) > MaxValueBytes:
		return fmt.Errorf("value of %d bytes, limit is %d", len(w.Value), MaxValueBytes)
	case w.Fresh && (w.Value == nil || len(w.Value) > MaxFreshBytes):
		return fmt.Errorf("fresh value of %d bytes, range is 1 to %d", len(w.Value), MaxFreshBytes)
	}
	return w.Space.Check()
}

// Commit is a numbered list of blind writes. Of two writes to one key, the
// later wins.
type Commit struct {
	Number uint64
	Writes []Write

	// Swap exchanges the contents of Replicated and Spare after the writes.
	Swap bool
	// Skip is how many numbers before Number stay unused.
	Skip uint64
}

// CheckFollows reports why c cannot be applied after commit number last.
func (c *Commit) CheckFollows(last uint64) error {
	if c.Number <= last || c.Number != last+1+c.Skip {
		return fmt.Errorf("commit %d refused: the next commit is %d", c.Number, last+1+c.Skip)
	}
	return c.checkWrites()
}

func (c *Commit) checkWrites() error {
	for i := range c.Writes {
		if err := c.Writes[i].Check(); err != nil {
			return fmt.Errorf("commit %d refused: write %d: %w", c.Number, i, err)
		}
	}
	return nil
}

// AppendBinary appends c's encoding to b: the number and the count of writes,
// then for each write its space, key and value, the last two preceded by their
// lengths. All are unsigned varints, and a value of length 0 is a delete.
func (c *Commit) AppendBinary(b []byte) ([]byte, error) {
	if c.Swap || c.Skip > 0 {
		return b, fmt.Errorf("commit %d swaps or skips, which only its own store can do", c.Number)
	}
	if err := c.checkWrites(); err != nil {
		return b, err
	}
	b = binary.AppendUvarint(b, c.Number)
	b = binary.AppendUvarint(b, uint64(len(c.Writes)))
	for _, w := range c.Writes {
		b = append(b, byte(w.Space))
		b = append(binary.AppendUvarint(b, uint64(len(w.Key))), w.Key...)
		b = append(binary.AppendUvarint(b, uint64(len(w.Value))), w.Value...)
	}
	return b, nil
}

// UnmarshalBinary sets c to the commit that AppendBinary encoded as data. It
// keeps no reference to data, and leaves c alone if data is malformed.
func (c *Commit) UnmarshalBinary(data []byte) error { return c.Decode(bytes.Clone(data)) }

// Decode is UnmarshalBinary with keys and values that are parts of data.
func (c *Commit) Decode(data []byte) error {
	const minWriteBytes = 4
	d := decoder{rest: data}
	out := Commit{Number: d.uvarint()}
	count := d.uvarint()
	if d.short || count > uint64(len(d.rest)/minWriteBytes) {
		return errors.New("malformed commit: cut short")
	}
	for range count {
		space := Space(min(d.uvarint(), 255))
		out.Writes = append(out.Writes, Write{Space: space, Key: d.bytes(), Value: d.bytes()})
	}
	if d.short {
		return errors.New("malformed commit: cut short")
	}
	if len(d.rest) > 0 {
		return fmt.Errorf("malformed commit: %d bytes after the last write", len(d.rest))
	}
	if err := out.checkWrites(); err != nil {
		return fmt.Errorf("malformed commit: %w", err)
	}
	*c = out
	return nil
}

// decoder reads fields until one does not fit, and zero values from then on.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) uvarint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.rest, d.short = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) bytes() []byte {
	n := d.uvarint()
	if n > uint64(len(d.rest)) {
		d.rest, d.short = nil, true
		return nil
	}
	if n == 0 {
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}
