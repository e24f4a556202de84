// Package badgerfile is all that the store knows of Badger's files.
//
// A sound table is read and written with Badger's own table package (table.go,
// builder.go, watch.go). A format is spelled out only where Badger exports nothing
// that serves: for a table that it refuses (salvage.go), its two kinds of log
// (log.go), and the manifest (manifest.go). The tests hold each against files that
// Badger has just written.
package badgerfile

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/dgraph-io/badger/v4/y"

	"github.com/settmq/settmq/persistence"
)

// Damage is an error that says what is wrong with a file. It wraps ErrDamaged.
type Damage string

func (d Damage) Error() string { return persistence.ErrDamaged.Error() + ": " + string(d) }
func (Damage) Unwrap() error   { return persistence.ErrDamaged }

func damaged(format string, args ...any) error { return Damage(fmt.Sprintf(format, args...)) }

// Entry is one version of a key.
type Entry struct {
	key   []byte // with the timestamp
	value y.ValueStruct
}

// The flags of an entry.
const (
	deleteFlag         = 1 << 0
	pointerFlag        = 1 << 1
	inTransactionFlag  = 1 << 6
	endTransactionFlag = 1 << 7
)

const timestampBytes = 8

// Key returns the key without its timestamp.
func (e *Entry) Key() []byte { return y.ParseKey(e.key) }

// Ts returns the timestamp of the transaction that wrote e.
func (e *Entry) Ts() uint64 { return y.ParseTs(e.key) }

// Value returns a value that lies beside its key.
func (e *Entry) Value() []byte { return e.value.Value }

// Deletes reports whether e is a delete.
func (e *Entry) Deletes() bool { return e.value.Meta&deleteFlag != 0 }

// ValueLog returns the number of the value log that holds the value, if one does.
func (e *Entry) ValueLog() (n uint64, long bool) {
	const pointerBytes = 12 // the number, a length and an offset
	if e.value.Meta&pointerFlag == 0 || len(e.value.Value) != pointerBytes {
		return 0, false
	}
	return uint64(binary.NativeEndian.Uint32(e.value.Value)), true
}

// Compare orders entries as a table does: by key, and then the newest first.
func (e *Entry) Compare(other *Entry) int { return y.CompareKeys(e.key, other.key) }

// Clone returns a copy that shares nothing with e.
func (e *Entry) Clone() Entry {
	return Entry{bytes.Clone(e.key), y.ValueStruct{Meta: e.value.Meta, Value: bytes.Clone(e.value.Value)}}
}
