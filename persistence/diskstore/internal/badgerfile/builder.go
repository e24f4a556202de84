package badgerfile

import (
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
)

// TableEntryBytes is about what a table adds to a key and its value.
const TableEntryBytes = 16

// Builder gathers one table in memory. The zero value is ready to use.
type Builder struct {
	builder *table.Builder
	last    []byte
	bytes   int64
}

// Add passes over an entry that is out of order, which only damage can cause.
func (b *Builder) Add(e *Entry) {
	const firstAllocation = 768 << 10
	if b.builder == nil {
		o := badger.DefaultOptions("")
		b.builder = table.NewTableBuilder(table.Options{TableSize: firstAllocation, BlockSize: o.BlockSize, BloomFalsePositive: o.BloomFalsePositive})
	} else if y.CompareKeys(e.key, b.last) <= 0 {
		return
	}
	b.builder.Add(e.key, e.value, 0)
	b.last = append(b.last[:0], e.key...)
	b.bytes += int64(len(e.key)+len(e.value.Value)) + TableEntryBytes
}

// Bytes is about the size of the table so far.
func (b *Builder) Bytes() int64 { return b.bytes }

// Finish returns the table's file, or nil if it has no entries, and starts afresh.
func (b *Builder) Finish() []byte {
	if b.builder == nil {
		return nil
	}
	data := b.builder.Finish()
	b.builder.Close()
	*b = Builder{}
	return data
}

// TableOf returns the file of a table with the entries up to ts, or nil. Of two with the
// same key and timestamp, the later counts.
func TableOf(entries []Entry, ts uint64) []byte {
	entries = slices.Clone(entries)
	slices.Reverse(entries)
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Compare(&b) })
	var b Builder
	for i := range entries {
		if entries[i].Ts() <= ts {
			b.Add(&entries[i])
		}
	}
	return b.Finish()
}
