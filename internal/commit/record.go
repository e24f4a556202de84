package commit

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/settmq/settmq/persistence"
)

// Kind is the first byte of a key. Every kind is listed here so that no two
// owners pick the same one; docs/storage.md has their formats.
type Kind byte

// The kinds of key.
const (
	KindBinding   Kind = 'b'
	KindBody      Kind = 'd'
	KindComponent Kind = 'P'
	KindEvents    Kind = 'h'
	KindExchange  Kind = 'x'
	KindGroup     Kind = 'r'
	KindHistory   Kind = 'H'
	KindLog       Kind = 'l'
	KindLogin     Kind = 'w'
	KindMessages  Kind = 'm'
	KindNode      Kind = 'n'
	KindParameter Kind = 'g'
	KindPolicy    Kind = 'p'
	KindProgress  Kind = 'o'
	KindQueue     Kind = 'q'
	KindRaft      Kind = 'R'
	KindRetained  Kind = 'k'
	KindSession   Kind = 'c'
	KindSpill     Kind = 't'
	KindSweep     Kind = 's'
	KindUser      Kind = 'u'
	KindVHost     Kind = 'v'
)

// Definitions lists the kinds without which no message can be reached, and of which
// the store keeps a second copy.
const Definitions = string(KindBinding) + string(KindExchange) + string(KindGroup) + string(KindNode) + string(KindParameter) +
	string(KindComponent) + string(KindPolicy) + string(KindQueue) + string(KindUser) + string(KindVHost)

// Key returns the key made of the kind and big-endian ids.
func (k Kind) Key(ids ...uint64) []byte {
	key := append(make([]byte, 0, 1+8*len(ids)), byte(k))
	for _, id := range ids {
		key = binary.BigEndian.AppendUint64(key, id)
	}
	return key
}

// Named returns the key made of the kind and a name.
func (k Kind) Named(name string) []byte { return append([]byte{byte(k)}, name...) }

// MaxRecordBytes is the most that Put may be given. Owners refuse more, since a
// commit that the store refuses would end the committer.
const MaxRecordBytes = 512 << 10

// SealBytes is how much Seal adds to a value.
const SealBytes = crc32.Size

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the CRC-32C of key and value.
func Checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// Seal appends a checksum to value. It covers the key too, so a value found
// under another key is damage as well.
func Seal(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, Checksum(key, value))
}

// Unseal checks and removes the checksum.
func Unseal(key, sealed []byte) ([]byte, error) {
	n := len(sealed) - SealBytes
	if n < 0 || binary.BigEndian.Uint32(sealed[n:]) != Checksum(key, sealed[:n]) {
		return nil, fmt.Errorf("%w: key %x fails its checksum", persistence.ErrDamaged, key)
	}
	return sealed[:n], nil
}

// Read returns one sealed value.
func Read(store persistence.Store, space persistence.Space, key []byte) ([]byte, error) {
	sealed, err := store.Get(space, key)
	if err != nil {
		return nil, err
	}
	return Unseal(key, sealed)
}

// Load hands every record of a kind to use, in key order. One that fails its
// checksum, or that use refuses, goes to damaged instead and the rest still
// load. Both may keep what they are given.
func Load(store persistence.Store, kind Kind, use func(key, value []byte) error, damaged func(key []byte, err error)) error {
	all := persistence.Range{Space: persistence.Replicated, From: kind.Key(), To: (kind + 1).Key()}
	return store.Scan(all, func(key, sealed []byte) bool {
		key = bytes.Clone(key)
		value, err := Unseal(key, sealed)
		if err == nil {
			err = use(key, value)
		}
		if err != nil {
			damaged(key, err)
		}
		return true
	})
}
