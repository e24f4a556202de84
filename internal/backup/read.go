package backup

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// maxRecordBytes is past the largest key and value of a store. It keeps a
// damaged length from being allocated.
const maxRecordBytes = 2 << 20

// Summary describes a whole backup.
type Summary struct {
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
	// Commit is at or past the last commit in the backup.
	Commit uint64 `json:"commit"`
}

// Verify reads a backup to its end, and fails unless it is whole.
func Verify(ctx context.Context, r io.Reader) (Summary, error) {
	return Read(ctx, r, func(_, _ []byte) error { return nil })
}

// Read hands put each key and value, in buffers that it reuses.
func Read(ctx context.Context, r io.Reader, put func(key, value []byte) error) (s Summary, err error) {
	in := reader{from: bufio.NewReaderSize(r, bufferBytes)}
	if err := in.unpack(); err != nil {
		return s, err
	}
	if err := in.header(); err != nil {
		return s, err
	}
	for {
		if err := context.Cause(ctx); err != nil {
			return s, err
		}
		key, value, err := in.record()
		if err != nil {
			return s, err
		}
		if len(key) == 0 {
			s.Bytes = in.offset
			s.Commit, err = in.end(value)
			return s, err
		}
		if err := put(key, value); err != nil {
			return s, err
		}
		s.Keys++
	}
}

type reader struct {
	from   *bufio.Reader
	buffer []byte
	offset int64
	sum    uint32
}

var errCutShort = errors.New("the backup is cut short")

// unpack reads on through gzip if the backup is compressed, as a saved file is.
func (r *reader) unpack() error {
	if start, _ := r.from.Peek(2); string(start) != "\x1f\x8b" { // reading the header meets a failure again
		return nil
	}
	unpacked, err := gzip.NewReader(r.from)
	if err != nil {
		return r.explain(err)
	}
	r.from = bufio.NewReaderSize(unpacked, bufferBytes)
	return nil
}

// explain puts a failure to read into words, if the fault is the backup's.
func (r *reader) explain(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w after %d bytes", errCutShort, r.offset)
	case corrupt || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader):
		return fmt.Errorf("the backup is damaged: %w", err)
	}
	return err
}

// next returns n bytes, valid until it is called again.
func (r *reader) next(n int) ([]byte, error) {
	r.buffer = slices.Grow(r.buffer[:0], n)[:n]
	got, err := io.ReadFull(r.from, r.buffer)
	r.offset += int64(got)
	return r.buffer[:got], r.explain(err)
}

func (r *reader) header() error {
	b, err := r.next(len(magic) + 2)
	if n := min(len(b), len(magic)); string(b[:n]) != magic[:n] {
		return errors.New("this is not a settmq backup")
	}
	if err != nil {
		return err
	}
	if v := binary.BigEndian.Uint16(b[len(magic):]); v < 1 || v > version {
		return fmt.Errorf("the backup is in format %d, and this settmq reads only formats 1 to %d", v, version)
	}
	r.sum = crc32.Update(r.sum, castagnoli, b)
	return nil
}

func (r *reader) record() (key, value []byte, err error) {
	start := r.offset
	b, err := r.next(8)
	if err != nil {
		return nil, nil, err
	}
	r.sum = crc32.Update(r.sum, castagnoli, b)
	keyBytes := int64(binary.BigEndian.Uint32(b))
	size := keyBytes + int64(binary.BigEndian.Uint32(b[4:]))
	if size > maxRecordBytes {
		return nil, nil, fmt.Errorf("the backup is damaged: the record at byte %d claims %d bytes", start, size)
	}
	if b, err = r.next(int(size) + crc32.Size); err != nil {
		return nil, nil, err
	}
	r.sum = crc32.Update(r.sum, castagnoli, b[:size])
	if r.sum != binary.BigEndian.Uint32(b[size:]) {
		return nil, nil, fmt.Errorf("the backup is damaged: the record at byte %d fails its checksum", start)
	}
	return b[:keyBytes], b[keyBytes:size], nil
}

// end returns the commit number in the end record's value.
func (r *reader) end(value []byte) (uint64, error) {
	if len(value) != 8 {
		return 0, errors.New("the backup is damaged: its end record is malformed")
	}
	if _, err := r.from.ReadByte(); err == nil {
		return 0, fmt.Errorf("the backup is damaged: more follows its end at byte %d", r.offset)
	} else if err != io.EOF {
		return 0, r.explain(err)
	}
	return binary.BigEndian.Uint64(value), nil
}
