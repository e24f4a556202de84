package badgerfile

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/y"
	"google.golang.org/protobuf/proto"
)

// Badger exports the reading of a manifest whose version is known, but not the writing.
//
// The file starts with four letters, the version of the program that uses Badger, and
// Badger's own. Sets of changes follow, each after its length and checksum.

const (
	manifestMagic = "Bdgr"
	badgerVersion = 8
)

// Levels gives the level of each table, by its number.
type Levels map[uint64]uint8

// ManifestVersion returns the ExternalMagicVersion of a manifest, or 0 if it has no header.
func ManifestVersion(manifest io.Reader) uint16 {
	var header [len(manifestMagic) + 2]byte
	if _, err := io.ReadFull(manifest, header[:]); err != nil || string(header[:len(manifestMagic)]) != manifestMagic {
		return 0
	}
	return binary.BigEndian.Uint16(header[len(manifestMagic):])
}

// Manifest returns the file of a manifest.
func Manifest(version uint16, tables Levels) ([]byte, error) {
	var set pb.ManifestChangeSet
	for _, n := range slices.Sorted(maps.Keys(tables)) {
		set.Changes = append(set.Changes, &pb.ManifestChange{Id: n, Op: pb.ManifestChange_CREATE, Level: uint32(tables[n])})
	}
	changes, err := proto.Marshal(&set)
	if err != nil {
		return nil, err
	}
	b := binary.BigEndian.AppendUint16([]byte(manifestMagic), version)
	b = binary.BigEndian.AppendUint16(b, badgerVersion)
	b = binary.BigEndian.AppendUint32(b, uint32(len(changes)))
	b = binary.BigEndian.AppendUint32(b, crc32.Checksum(changes, y.CastagnoliCrcTable))
	return append(b, changes...), nil
}
