package diskstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// manifest gives the level of each of Badger's tables, by number.
type manifest badgerfile.Levels

const manifestName = badger.ManifestFilename

// readFormat returns the format version, or 0 if the manifest gives none.
func (dir *directory) readFormat() (uint16, error) {
	f, err := os.Open(dir.join(manifestName))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("cannot read it: %w", withoutPath(err))
	}
	defer func() { _ = f.Close() }()
	version := badgerfile.ManifestVersion(f)
	if version > formatVersion {
		return 0, fmt.Errorf("it is in format %d, and this settmq reads only formats 1 to %d", version, formatVersion)
	}
	return version, nil
}

// readManifest also reports whether the file is in the present format, and ends
// where a set of changes does.
func (dir *directory) readManifest() (m manifest, current bool, _ error) {
	version, err := dir.readFormat()
	if err != nil {
		return nil, false, err
	}
	if version == 0 {
		return nil, false, damaged("%s is missing, or has no header", manifestName)
	}
	f, err := os.Open(dir.join(manifestName))
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = f.Close() }()
	replayed, end, err := badger.ReplayManifestFile(f, version, badger.Options{})
	if err != nil {
		return nil, false, damaged("%s is unreadable: %s", manifestName, logLine("%v", []any{err}))
	}
	m = manifest{}
	for n, t := range replayed.Tables {
		m[n] = t.Level
	}
	size, err := f.Seek(0, io.SeekEnd)
	return m, version == formatVersion && end == size, err
}

// writeManifest needs Badger closed. Earlier releases refuse the directory from
// then on.
func (dir *directory) writeManifest(m manifest) error {
	data, err := badgerfile.Manifest(formatVersion, badgerfile.Levels(m))
	if err != nil {
		return err
	}
	return dir.replace(manifestName, writeAll(data))
}

func (m manifest) numbers() []uint64 { return slices.Sorted(maps.Keys(m)) }

// level returns the tables of a level, oldest first.
func (m manifest) level(level uint8) []uint64 {
	return slices.DeleteFunc(m.numbers(), func(n uint64) bool { return m[n] != level })
}
