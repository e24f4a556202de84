package diskstore

import (
	"errors"
	"os"
	"sync/atomic"
)

// ballast is a file that holds the last of the store's free space, where no other
// program can take it. It shrinks whenever the disk has too little for a write.
type ballast struct {
	file  *os.File
	bytes atomic.Int64
}

func (b *ballast) open(dir *directory) (err error) {
	if b.file, err = os.OpenFile(dir.join(ballastName), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	info, err := b.file.Stat()
	if err != nil {
		return err
	}
	b.bytes.Store(info.Size())
	if allocatedBytes(info) < info.Size() { // a copy with holes
		return b.resize(0)
	}
	return nil
}

func (b *ballast) resize(bytes int64) error {
	from := b.bytes.Load()
	if bytes > from {
		if err := allocate(b.file, from, bytes); err != nil {
			return errors.Join(err, b.file.Truncate(from))
		}
	} else if err := b.file.Truncate(bytes); err != nil {
		return err
	}
	b.bytes.Store(bytes)
	if bytes > from {
		return nil
	}
	return b.file.Sync() // a journal frees blocks only once it is written
}

func (b *ballast) close() error {
	if b.file == nil {
		return nil
	}
	return b.file.Close()
}
