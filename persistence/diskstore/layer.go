package diskstore

import (
	"bytes"
	"hash/crc32"
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/persistence"
)

const (
	// changeOverheadBytes is what a change takes in memory beside its key and value.
	changeOverheadBytes = 112
	// entryOverheadBytes bounds what Badger adds to a key and value, wherever it
	// counts or stores them.
	entryOverheadBytes = 48
)

// layer is the commits in one segment of the log. Memory holds their keys and
// short values; a longer value is read from the segment.
//
// Only Apply changes a layer, and only the active one. Readers see clones of its
// overlay.
type layer struct {
	log     *commitLog
	segment int
	overlay *Overlay

	number      uint64 // of its last commit
	usedBytes   int64  // of the segment
	memoryBytes int64
	diskBytes   atomic.Int64 // bounds what it will take in Badger
	due         atomic.Bool  // its checkpoint should not wait for the deadline

	readers atomic.Int32
	mu      sync.RWMutex
	copied  []byte // the segment, for readers that outlast it
}

func newLayer(log *commitLog, segment int) *layer {
	return &layer{log: log, segment: segment, overlay: NewOverlay()}
}

// footprint is what a commit takes in each place.
type footprint struct {
	recordBytes int64
	keptBytes   int64 // of keys and short values
	memoryBytes int64
	diskBytes   int64
}

func footprintOf(c *persistence.Commit) footprint {
	f := footprint{recordBytes: recordBytes(c)}
	for i := range c.Writes {
		w := &c.Writes[i]
		f.keptBytes += int64(len(w.Key))
		if len(w.Value) < inlineBelowBytes {
			f.keptBytes += int64(len(w.Value))
		}
		f.diskBytes += diskBytes(len(w.Key), len(w.Value))
	}
	f.memoryBytes = f.keptBytes + changeOverheadBytes*int64(len(c.Writes))
	return f
}

// diskBytes bounds what a write leaves in Badger's files: an entry in a table,
// and for a long value one in a value log.
func diskBytes(keyBytes, valueBytes int) int64 {
	entry := entryOverheadBytes + keyBytes
	if valueBytes < inlineBelowBytes {
		return int64(entry + valueBytes)
	}
	return int64(2*entry + valueBytes)
}

// add takes in the commit that r holds, and keeps no reference to c.
func (l *layer) add(r record, c *persistence.Commit, f footprint, checksums bool) {
	changes, kept := make([]change, len(c.Writes)), make([]byte, 0, f.keptBytes)
	keep := func(b []byte) []byte {
		kept = append(kept, b...)
		return kept[len(kept)-len(b) : len(kept) : len(kept)]
	}
	end, replacedBytes := r.at+recordPrefixBytes(c), int64(0)
	for i := range c.Writes {
		w, next := &c.Writes[i], &changes[i]
		end += encodedBytes(w)
		next.Space, next.Fresh, next.Key = w.Space, w.Fresh, keep(w.Key)
		if len(w.Value) >= inlineBelowBytes {
			next.at, next.size = uint32(end)-uint32(len(w.Value)), uint32(len(w.Value))
			if checksums && w.Space != persistence.Local { // no peer gets those unchecked
				next.checksum = crc32.Checksum(w.Value, castagnoli)
			}
		} else if w.Value != nil {
			next.Value = keep(w.Value)
		}
		if old, found := l.overlay.tree.ReplaceOrInsert(slotOf(next)); found {
			replacedBytes += diskBytes(len(old.Key), len(old.Value)+int(old.size))
		}
	}
	l.number, l.usedBytes = c.Number, roundUpToBlock(r.at+r.bytes)
	l.memoryBytes += f.memoryBytes
	l.diskBytes.Add(f.diskBytes - replacedBytes)
}

// value returns a copy of the value that c puts.
func (l *layer) value(c *change) ([]byte, error) {
	if c.size == 0 {
		return bytes.Clone(c.Value), nil
	}
	value := make([]byte, c.size)
	if err := l.read(c, value); err != nil {
		return nil, err
	}
	return value, nil
}

func (l *layer) read(c *change, value []byte) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.copied != nil {
		copy(value, l.copied[c.at:])
	} else if _, err := l.log.file.ReadAt(value, l.log.offset(l.segment, int64(c.at))); err != nil {
		return err
	}
	if c.checksum != 0 && c.checksum != crc32.Checksum(value, castagnoli) {
		return damaged("a value in %s fails its checksum", logName)
	}
	return nil
}

// detach frees the segment of a layer that no new reader can see. Those that
// still do, such as a backup, get a copy, since commits must not wait for them.
func (l *layer) detach() error {
	if l.readers.Load() == 0 {
		return nil
	}
	copied := make([]byte, l.usedBytes)
	if err := l.log.readAt(copied, l.log.offset(l.segment, 0)); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.copied = copied
	return nil
}
