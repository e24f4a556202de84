package diskstore

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"os"
	"slices"

	"github.com/settmq/settmq/persistence"
)

// The log is one file that never changes size: a header, and two segments that
// are written in turn. Its blocks are allocated once and then overwritten, so a
// sync has no metadata to write and a full disk does not stop it.
//
// A record is one commit. It starts on a block of its own, so that tearing it
// cannot harm the one before. Commit numbers only rise, which tells the records
// that count from those left by a segment's earlier use. Each record starts with
// the file's random salt, so that no message body can pass for one.

const (
	logMagic          = "settmq log 2\n"
	logBlockBytes     = 4096
	recordHeaderBytes = saltBytes + 4 + 8 // salt, length, and the previous commit's number
	saltBytes         = 8
	logBufferBytes    = 256 << 10
	minSegmentBytes   = 64 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// logFile is what the log needs of a file.
type logFile interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	SyncData() error
}

type dataFile struct{ *os.File }

func (f dataFile) SyncData() error { return syncData(f.File) }

type commitLog struct {
	file         logFile
	salt         [saltBytes]byte
	segmentBytes int64
	buffer       []byte
	writtenTo    [2]int64 // in each segment, the offset that this process has written up to
}

// record is where a commit lies in the log.
type record struct {
	previous, number uint64
	segment          int
	at, bytes        int64 // within the segment, without padding
}

func roundUpToBlock(n int64) int64 { return (n + logBlockBytes - 1) &^ (logBlockBytes - 1) }

func uvarintBytes(n int) int64 { return int64(bits.Len(uint(n)|1)+6) / 7 }

// recordPrefixBytes is where in c's record its first write starts.
func recordPrefixBytes(c *persistence.Commit) int64 {
	return recordHeaderBytes + int64(bits.Len64(c.Number|1)+6)/7 + uvarintBytes(len(c.Writes))
}

func encodedBytes(w *persistence.Write) int64 {
	return 1 + uvarintBytes(len(w.Key)) + int64(len(w.Key)) + uvarintBytes(len(w.Value)) + int64(len(w.Value))
}

func recordBytes(c *persistence.Commit) int64 {
	n := recordPrefixBytes(c) + crc32.Size
	for i := range c.Writes {
		n += encodedBytes(&c.Writes[i])
	}
	return n
}

func logFileBytes(segmentBytes int64) int64 { return logBlockBytes + 2*segmentBytes }

func (l *commitLog) offset(segment int, at int64) int64 {
	return logBlockBytes + int64(segment)*l.segmentBytes + at
}

// createLog puts an empty log in the place of any other.
func (dir *directory) createLog(segmentBytes int64) (*commitLog, error) {
	header := append([]byte(logMagic), make([]byte, saltBytes)...)
	_, _ = rand.Read(header[len(logMagic):]) // it never fails
	header = binary.BigEndian.AppendUint64(header, uint64(segmentBytes))
	header = binary.BigEndian.AppendUint32(header, crc32.Checksum(header, castagnoli))
	err := dir.replace(logName, func(f *os.File) error {
		if _, err := f.Write(header); err != nil {
			return err
		}
		return allocate(f, int64(len(header)), logFileBytes(segmentBytes))
	})
	if err != nil {
		return nil, fmt.Errorf("creating the log: %w", err)
	}
	return openLog(dir.join(logName), os.O_RDWR)
}

// openLog returns a log even with an error that wraps ErrDamaged, to read what
// is left of it.
func openLog(path string, flag int) (*commitLog, error) {
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return nil, err
	}
	l := &commitLog{file: dataFile{f}}
	var header [len(logMagic) + saltBytes + 8 + crc32.Size]byte
	info, err := f.Stat()
	if err == nil {
		err = l.readAt(header[:], 0)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	fields, sum := header[:len(header)-crc32.Size], header[len(header)-crc32.Size:]
	if !bytes.HasPrefix(fields, []byte(logMagic)) || crc32.Checksum(fields, castagnoli) != binary.BigEndian.Uint32(sum) {
		// The first record has the salt too.
		l.segmentBytes = max(0, info.Size()-logBlockBytes) / 2 &^ (logBlockBytes - 1)
		return l, errors.Join(damaged("the header of %s is unreadable", logName), l.readAt(l.salt[:], logBlockBytes))
	}
	copy(l.salt[:], fields[len(logMagic):])
	l.segmentBytes = int64(binary.BigEndian.Uint64(fields[len(logMagic)+saltBytes:]))
	if want := logFileBytes(l.segmentBytes); info.Size() < want {
		return l, damaged("%s has %d of its %d bytes", logName, info.Size(), want)
	}
	return l, nil
}

// readAt gives zeros for what lies past the end of the file.
func (l *commitLog) readAt(b []byte, offset int64) error {
	n, err := l.file.ReadAt(b, offset)
	if !errors.Is(err, io.EOF) {
		return err
	}
	clear(b[n:])
	return nil
}

// write puts c where r says, without syncing it. A record of up to
// logBufferBytes takes one system call.
func (l *commitLog) write(r record, c *persistence.Commit) error {
	if l.buffer == nil {
		l.buffer = make([]byte, 0, logBufferBytes)
	}
	w := recordWriter{file: l.file, offset: l.offset(r.segment, r.at), buffer: l.buffer}
	var scratch [recordHeaderBytes + 2*binary.MaxVarintLen64]byte
	b := binary.BigEndian.AppendUint32(append(scratch[:0], l.salt[:]...), uint32(r.bytes))
	b = binary.BigEndian.AppendUint64(b, r.previous)
	w.add(binary.AppendUvarint(binary.AppendUvarint(b, c.Number), uint64(len(c.Writes))))
	for i := range c.Writes {
		write := &c.Writes[i]
		w.add(binary.AppendUvarint(append(scratch[:0], byte(write.Space)), uint64(len(write.Key))))
		w.add(write.Key)
		w.add(binary.AppendUvarint(scratch[:0], uint64(len(write.Value))))
		w.add(write.Value)
	}
	w.add(binary.BigEndian.AppendUint32(scratch[:0], w.checksum()))
	// Writing part of a block would make the system read the rest first.
	end := len(w.buffer)
	w.buffer = w.buffer[:roundUpToBlock(int64(end))]
	clear(w.buffer[end:])
	w.flush()
	// The first write to an allocated block changes the file's metadata, which doubles
	// the cost of a sync. So short records do that for many blocks at once, but one by
	// one, or the system would cache them as one page and count it for each record.
	if written := &l.writtenTo[r.segment]; w.offset > *written && r.bytes < logBufferBytes/8 {
		*written = min(w.offset+logBufferBytes, l.offset(r.segment, l.segmentBytes))
		for w.offset < *written {
			w.buffer = zeros[:logBlockBytes]
			w.flush()
		}
	}
	return w.err
}

// recordWriter writes whole blocks, and sums them while they are in the cache.
type recordWriter struct {
	file   logFile
	offset int64
	buffer []byte
	summed int // bytes of buffer that sum covers
	sum    uint32
	err    error
}

func (w *recordWriter) add(b []byte) {
	for len(b) > 0 {
		if len(w.buffer) == cap(w.buffer) {
			w.checksum()
			w.flush()
		}
		n := min(len(b), cap(w.buffer)-len(w.buffer))
		w.buffer, b = append(w.buffer, b[:n]...), b[n:]
	}
}

func (w *recordWriter) checksum() uint32 {
	w.sum, w.summed = crc32.Update(w.sum, castagnoli, w.buffer[w.summed:]), len(w.buffer)
	return w.sum
}

func (w *recordWriter) flush() {
	if w.err == nil {
		_, w.err = w.file.WriteAt(w.buffer, w.offset)
	}
	w.offset += int64(len(w.buffer))
	w.buffer, w.summed = w.buffer[:0], 0
}

// read returns the commit of r, which refers to buffer, or false if the record
// is not sound.
func (l *commitLog) read(r record, buffer *[]byte) (c persistence.Commit, sound bool, err error) {
	*buffer = slices.Grow((*buffer)[:0], int(r.bytes))[:r.bytes]
	if err := l.readAt(*buffer, l.offset(r.segment, r.at)); err != nil {
		return c, false, err
	}
	data, sum := (*buffer)[:r.bytes-crc32.Size], (*buffer)[r.bytes-crc32.Size:]
	sound = crc32.Checksum(data, castagnoli) == binary.BigEndian.Uint32(sum) && c.Decode(data[recordHeaderBytes:]) == nil
	return c, sound, nil
}

// readAgain is read for a record that was sound.
func (l *commitLog) readAgain(r record, buffer *[]byte) (persistence.Commit, error) {
	c, sound, err := l.read(r, buffer)
	if err == nil && !sound {
		err = fmt.Errorf("%s changed while it was read", logName)
	}
	return c, err
}

// recordsAfter returns the sound records of commits past number, in order. It
// looks at every block, and so also finds those that follow a damaged one.
func (l *commitLog) recordsAfter(number uint64) (records []record, _ error) {
	var buffer []byte
	window := make([]byte, logBufferBytes)
	for segment := range 2 {
		for start := int64(0); start < l.segmentBytes; start += logBufferBytes {
			if err := l.readAt(window, l.offset(segment, start)); err != nil {
				return nil, err
			}
			for at := start; at < min(start+logBufferBytes, l.segmentBytes); at += logBlockBytes {
				r, found := l.recordAt(segment, at, window[at-start:])
				if !found || r.number <= number {
					continue
				}
				_, sound, err := l.read(r, &buffer)
				if err != nil {
					return nil, err
				}
				if sound {
					records = append(records, r)
				}
			}
		}
	}
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.number, b.number) })
	return records, nil
}

func (l *commitLog) recordAt(segment int, at int64, block []byte) (r record, found bool) {
	r = record{
		segment: segment, at: at,
		bytes:    int64(binary.BigEndian.Uint32(block[saltBytes:])),
		previous: binary.BigEndian.Uint64(block[saltBytes+4:]),
	}
	r.number, _ = binary.Uvarint(block[recordHeaderBytes:])
	return r, bytes.HasPrefix(block, l.salt[:]) && r.bytes > recordHeaderBytes+crc32.Size && at+r.bytes <= l.segmentBytes
}
