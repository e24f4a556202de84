// Package backup owns the backup: a copy of a store's replicated state as of
// one commit, in a stream that shows any damage or missing part.
//
// The stream is a header, one record for each key, and an end record. Numbers
// are big-endian.
//
//	header  "settmq backup\n", version u16
//	record  key length u32, value length u32, key, value, checksum u32
//	end     0 u32, 8 u32, commit number u64, checksum u32
//
// Each checksum is the CRC-32C of the whole stream so far, without the earlier
// checksums, so a record that is dropped or moved fails like a changed one.
package backup

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/settmq/settmq/persistence"
)

const (
	magic       = "settmq backup\n"
	version     = 2
	bufferBytes = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Write writes a backup of store to w, while the store goes on changing. After
// an error, what was written has no end record and cannot be restored.
func Write(ctx context.Context, w io.Writer, store persistence.Store) error {
	out := writer{to: bufio.NewWriterSize(w, bufferBytes)}
	out.add(binary.BigEndian.AppendUint16([]byte(magic), version))
	var err error
	scanErr := store.Scan(persistence.Range{Space: persistence.Replicated}, func(key, value []byte) bool {
		if value == nil {
			err = fmt.Errorf("%w: the value of key %x cannot be read", persistence.ErrDamaged, key)
		} else if err = context.Cause(ctx); err == nil {
			err = out.record(key, value)
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	if scanErr != nil {
		return scanErr
	}
	// Large bodies are named after their commit, so a restored store must not
	// use a number again. A commit shows to Scan just before Last counts it.
	if err := out.record(nil, binary.BigEndian.AppendUint64(nil, store.Last()+1)); err != nil {
		return err
	}
	return out.to.Flush()
}

type writer struct {
	to  *bufio.Writer
	sum uint32
}

func (w *writer) add(b []byte) {
	w.sum = crc32.Update(w.sum, castagnoli, b)
	_, _ = w.to.Write(b) // the next write returns the same error
}

func (w *writer) record(key, value []byte) error {
	var b [8]byte
	binary.BigEndian.PutUint32(b[:], uint32(len(key)))
	binary.BigEndian.PutUint32(b[4:], uint32(len(value)))
	w.add(b[:])
	w.add(key)
	w.add(value)
	_, err := w.to.Write(binary.BigEndian.AppendUint32(b[:0], w.sum))
	return err
}
