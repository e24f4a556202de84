package persistence

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"github.com/dgraph-io/badger/v4/y"
)

// Badger reads a value log from its start, at Open and when collecting it, and
// throws away everything from the first entry whose checksum is wrong. The code
// here confines the loss to that entry, by following lengths alone.

const logHeaderBytes = 20

// walkLog visits each entry of a value log by where its key lies. It returns
// where the entries end, and whether what follows is unwritten or malformed.
//
// An entry is two flag bytes; the key's length, the value's length and an
// expiry as varints; the key with its timestamp; the value; and a checksum.
func walkLog(f *os.File, visit func(keyAt int64, keyBytes int) error) (end int64, unwritten bool, err error) {
	const timestampBytes = 8
	info, err := f.Stat()
	if err != nil {
		return 0, false, err
	}
	var header [2 + 3*binary.MaxVarintLen32]byte
	for end = logHeaderBytes; ; {
		n, err := f.ReadAt(header[:], end)
		if err != nil && err != io.EOF {
			return 0, false, err
		}
		if len(bytes.TrimLeft(header[:n], "\x00")) == 0 {
			return end, true, nil
		}
		fields := decoder{rest: header[min(2, n):n]}
		keyBytes, valueBytes, expiry := fields.uvarint(), fields.uvarint(), fields.uvarint()
		keyAt := end + int64(n-len(fields.rest))
		next := keyAt + int64(keyBytes+valueBytes) + crc32.Size
		if fields.short || expiry != 0 || next > info.Size() ||
			keyBytes <= timestampBytes || keyBytes > maxPrefixBytes+maxKeyBytes+timestampBytes ||
			valueBytes < inlineBelowBytes || valueBytes > maxValueBytes {
			return end, false, nil
		}
		if err := visit(keyAt, int(keyBytes)); err != nil {
			return 0, false, err
		}
		end = next
	}
}

// sealLog trims the newest value log, number n, and puts an empty one after it
// for Badger to scan instead. That also spares Open from reading it all.
func (d *Disk) sealLog(n uint64) error {
	f, err := os.OpenFile(d.dir.logPath(n), os.O_RDWR, 0)
	if err == nil {
		var end int64
		var unwritten bool
		end, unwritten, err = walkLog(f, func(int64, int) error { return nil })
		if err == nil && unwritten {
			err = trimLog(f, end)
		}
		err = errors.Join(err, f.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Even if log n is gone, pointers to it may remain: never reuse its number.
	return os.WriteFile(d.dir.logPath(n+1), make([]byte, logHeaderBytes), 0o600)
}

// trimLog cuts the unwritten tail from a log, unless the zeros at end are only
// a lost sector.
func trimLog(f *os.File, end int64) error {
	after := make([]byte, 128<<10)
	n, err := f.ReadAt(after, end)
	if err != nil && err != io.EOF {
		return err
	}
	if n == 0 || len(bytes.TrimLeft(after[:n], "\x00")) > 0 {
		return nil
	}
	return f.Truncate(end)
}

// rescue writes anew the live values of log n that lie past the entries that
// Badger read.
func (d *Disk) rescue(n uint64, read int) error {
	f, err := os.Open(d.dir.logPath(n))
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	var missed [][]byte
	_, _, err = walkLog(f, func(keyAt int64, keyBytes int) error {
		if read--; read >= 0 {
			return nil
		}
		key := make([]byte, keyBytes)
		missed = append(missed, key)
		_, err := f.ReadAt(key, keyAt)
		return err
	})
	if err != nil || len(missed) == 0 {
		return err
	}
	d.log.Warn().Str("file", f.Name()).Msg("value log has a bad entry; keeping the values after it")

	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	b := batch{d: d}
	for _, versioned := range missed {
		key := y.ParseKey(versioned)
		if value, version, err := d.get(key, d.head.ts); err == nil && version == y.ParseTs(versioned) {
			if err := b.add(key, value); err != nil {
				return err
			}
		}
	}
	return b.finish(d.head.number, 0)
}
