package diskstore

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
)

// witness notes what is already synced: Badger's head, and the last commit. The
// notes are not synced, so they may lag but are never ahead. If one is, the store
// has lost data, where a log that ends early would pass for a crash.
type witness struct{ file *os.File }

const noteBytes = 8 + 8 + crc32.Size

func (w *witness) open(dir *directory) (err error) {
	w.file, err = os.OpenFile(dir.join(witnessName), os.O_RDWR|os.O_CREATE, 0o600)
	return err
}

func (w *witness) noteHead(h head)          { w.note(0, h.number, h.ts) }
func (w *witness) noteCommit(number uint64) { w.note(noteBytes, number, 0) }

func (w *witness) note(at int64, number, ts uint64) {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, noteBytes), number)
	b = binary.BigEndian.AppendUint64(b, ts)
	_, _ = w.file.WriteAt(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), at) // then it lags
}

func (w *witness) close() error {
	if w.file == nil {
		return nil
	}
	_ = w.file.Sync() // as above
	return w.file.Close()
}

// readWitness gives zeros for a note that is not sound.
func (dir *directory) readWitness() (h head, commit uint64, _ error) {
	data, err := os.ReadFile(dir.join(witnessName))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return h, 0, err
	}
	note := func(at int) head {
		if len(data) < at+noteBytes || crc32.ChecksumIEEE(data[at:at+16]) != binary.BigEndian.Uint32(data[at+16:]) {
			return head{}
		}
		return head{number: binary.BigEndian.Uint64(data[at:]), ts: binary.BigEndian.Uint64(data[at+8:])}
	}
	h = note(0)
	return h, max(h.number, note(noteBytes).number), nil
}
