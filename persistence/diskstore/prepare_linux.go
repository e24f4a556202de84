package diskstore

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// preparePages writes zeros over the hole that Badger is about to fill through its
// mapping. A write gets its pages from the system in a few large folios, whereas the
// mapping faults on each page, and the sync then protects each again.
//
// It only saves time. Whatever the offsets, it writes nowhere but past the file's last data.
func preparePages(path string, from, to int64) {
	const worthwhileBytes = 64 << 10
	page := int64(os.Getpagesize())
	from, to = (from+page-1)/page*page, to/page*page
	if to-from < worthwhileBytes {
		return
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	if _, err := f.Seek(from, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
		_ = writeZeros(f, from, to)
	}
}
