package diskstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
)

// Definitions are few, and without them no message can be reached. So a second
// copy is kept in a file, which is written anew soon after Badger's have changed.
//
// The file holds the timestamp that it was read at, the kinds after their count, a
// commit that puts every definition, and a checksum.

type definitions struct {
	kinds     string
	stale     atomic.Bool
	mu        sync.Mutex // held while the file is written
	notBefore time.Time  // belongs to the goroutine of checkpoints
}

func isDefinition(kinds string, s persistence.Space, key []byte) bool {
	return s == persistence.Replicated && len(key) > 0 && strings.IndexByte(kinds, key[0]) >= 0
}

// notice is told each Badger key that is written, of either generation.
func (f *definitions) notice(key []byte) {
	if key[0] == replicatedPrefix && isDefinition(f.kinds, persistence.Replicated, key[maxPrefixBytes:]) {
		f.stale.Store(true)
	}
}

// saveDefinitions brings the copy up to date with Badger, or leaves it stale.
func (d *Disk) saveDefinitions() {
	f := &d.definitions
	f.mu.Lock()
	defer f.mu.Unlock()
	// No batch is half way, having raised stale for what is not visible yet.
	d.writeMu.Lock()
	stale, h := f.stale.Swap(false), d.head
	v, err := d.readers.enter()
	d.writeMu.Unlock()
	if err != nil {
		return
	}
	defer d.readers.leave(v)
	if !stale || f.kinds == "" {
		return
	}
	if err = d.copyDefinitions(h); err != nil {
		f.stale.Store(true)
		d.logger.Debug().Err(err).Msg("the definitions cannot be copied now")
	}
}

func (d *Disk) copyDefinitions(h head) error {
	kinds := d.definitions.kinds
	c := persistence.Commit{Number: h.number}
	var oldErr error
	old := sync.OnceValue(func() (old definitionsCopy) { // it is large, and rarely needed
		old, oldErr = d.dir.readDefinitions()
		return old
	})
	for _, kind := range []byte(kinds) {
		from := appendKey(nil, h.generation, persistence.Replicated, []byte{kind})
		err := d.walk(from, successor(bytes.Clone(from)), h.ts, func(key []byte, value func() []byte) bool {
			w := persistence.Write{Key: bytes.Clone(key[maxPrefixBytes:]), Value: value()}
			if w.Value == nil { // unreadable, which is what the copy is for
				w, _ = old().values.Get(persistence.Replicated, w.Key)
			}
			if w.Value != nil {
				c.Writes = append(c.Writes, w)
			}
			return true
		})
		if err = errors.Join(err, oldErr); err != nil {
			return err
		}
	}
	b := append(binary.BigEndian.AppendUint64(nil, h.ts), byte(len(kinds)))
	b, err := c.AppendBinary(append(b, kinds...))
	if err != nil {
		return err
	}
	b = binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
	release, err := d.reserve(int64(len(b)))
	if err != nil {
		return err
	}
	defer release()
	return d.dir.replace(definitionsName, writeAll(b))
}

// definitionsCopy is the file's contents.
type definitionsCopy struct {
	ts, number uint64
	kinds      string
	values     *Overlay
}

// readDefinitions gives a copy of no kinds if there is no sound one.
func (dir *directory) readDefinitions() (definitionsCopy, error) {
	data, err := os.ReadFile(dir.join(definitionsName))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return decodeDefinitions(data), err
}

func decodeDefinitions(data []byte) definitionsCopy {
	const kindsAt = 8 + 1
	copied := definitionsCopy{values: NewOverlay()}
	end := len(data) - crc32.Size
	if end < kindsAt || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return copied
	}
	var c persistence.Commit
	if at := kindsAt + int(data[kindsAt-1]); at <= end && c.Decode(data[at:end]) == nil {
		copied.ts, copied.number, copied.kinds = binary.BigEndian.Uint64(data), c.Number, string(data[kindsAt:at])
		copied.values.Add(c.Writes)
	}
	return copied
}

// restoreDefinitions adds to changes what makes Badger's definitions those of the
// copy, except where Badger has written since. That includes deletes, since a lost
// delete uncovers an older value.
func (d *Disk) restoreDefinitions(changes *Overlay) (definitionsCopy, error) {
	copied, err := d.dir.readDefinitions()
	if err != nil {
		return copied, err
	}
	newer := map[string]bool{}
	for _, kind := range []byte(copied.kinds) {
		err := d.versions(appendKey(nil, d.head.generation, persistence.Replicated, []byte{kind}), d.head.ts, func(item *badger.Item, newest bool) error {
			if key := item.KeyCopy(nil)[maxPrefixBytes:]; newest && item.Version() > copied.ts {
				newer[string(key)] = true
			} else if newest {
				changes.Add([]persistence.Write{{Key: key}})
			}
			return nil
		})
		if err != nil {
			return copied, err
		}
	}
	copied.values.Writes(func(w persistence.Write) bool {
		if !newer[string(w.Key)] {
			changes.Add([]persistence.Write{w})
		}
		return true
	})
	return copied, nil
}

// CopiedDefinition returns the value that the second copy of the definitions has
// for key, or nil.
func (d *Disk) CopiedDefinition(key []byte) ([]byte, error) {
	copied, err := d.dir.readDefinitions()
	w, _ := copied.values.Get(persistence.Replicated, key)
	return w.Value, err
}
