package diskstore

import (
	"encoding/binary"
	"syscall"
	"testing"
	"time"

	"github.com/settmq/settmq/persistence"
)

// reportCost reports the whole process's CPU time and disk writes, which say
// more than wall time on a busy machine.
func reportCost(b *testing.B) (done func()) {
	usage := func() (cpuMicroseconds, writtenKiB float64) {
		var u syscall.Rusage
		check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
		return float64(u.Utime.Nano()+u.Stime.Nano()) / 1e3, float64(u.Oublock) / 2
	}
	b.ReportAllocs()
	cpu, written := usage()
	return func() {
		cpuNow, writtenNow := usage()
		b.ReportMetric((cpuNow-cpu)/float64(b.N), "cpu-µs/op")
		b.ReportMetric((writtenNow-written)/float64(b.N), "disk-KiB/op")
	}
}

func blockKey(b []byte, queue int, sequence uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(b[:0], 'm'), uint64(queue)), sequence)
}

// Each commit adds blocks, deletes those of the one before and updates a
// record, as a queue whose consumer keeps up does. Reclaim is included.
func BenchmarkApply(b *testing.B) {
	for _, shape := range []struct {
		name         string
		blocks, size int
	}{{"1x1KiB", 1, 1100}, {"1x16KiB", 1, 16 << 10}, {"1000x1KiB", 1000, 1100}, {"8x64KiB", 8, blockBytes}, {"64x64KiB", 64, blockBytes}} {
		b.Run(shape.name, func(b *testing.B) {
			d := open(b, b.TempDir(), Options{})
			block := noise(0, shape.size)
			c := persistence.Commit{Writes: append(make([]persistence.Write, 2*shape.blocks), put("record", noise(1, 40)))}
			b.SetBytes(int64(shape.blocks * shape.size))
			defer reportCost(b)()
			for b.Loop() {
				c.Number++
				for i := range shape.blocks {
					added, deleted := &c.Writes[2*i], &c.Writes[2*i+1]
					added.Key, added.Value = blockKey(added.Key, i, c.Number), block
					deleted.Key = blockKey(deleted.Key, i, c.Number-1)
				}
				check(b, d.Apply(&c))
			}
		})
	}
}

func BenchmarkScanOneBlock(b *testing.B) {
	const blocks = 20_000
	d := open(b, b.TempDir(), Options{})
	writes, block := make([]persistence.Write, blocks), noise(0, 1100)
	for i := range writes {
		writes[i] = persistence.Write{Key: blockKey(nil, 1, uint64(i)), Value: block}
	}
	apply(b, d, writes...)
	r, n := persistence.Range{To: blockKey(nil, 2, 0)}, uint64(0)
	defer reportCost(b)()
	for b.Loop() {
		n++
		r.From = blockKey(r.From, 1, n%blocks)
		check(b, d.Scan(r, func(_, _ []byte) bool { return false }))
	}
}

// The keys lie in tables of both levels, so each read includes the check of its blocks.
func BenchmarkReadTables(b *testing.B) {
	const keys, flushes = 100_000, 3
	d := open(b, b.TempDir(), Options{tick: time.Hour})
	write := func(stride int) {
		var writes []persistence.Write
		for i := 0; i < keys; i += stride {
			writes = append(writes, persistence.Write{Key: blockKey(nil, 1, uint64(i)), Value: noise(i, 100)})
		}
		apply(b, d, writes...)
		check(b, d.checkpointAll())
	}
	write(1)
	check(b, d.mergeTables())
	for i := range flushes {
		write(20 + i)
		check(b, d.reopen(nil))
	}
	r := persistence.Range{To: blockKey(nil, 2, 0)}
	scan := func(count int) error {
		return d.Scan(r, func(_, _ []byte) bool {
			count--
			return count > 0
		})
	}
	for _, read := range []struct {
		name   string
		stride uint64
		call   func() error
	}{
		{"get", 7919, func() error { _, err := d.Get(persistence.Replicated, r.From); return err }},
		{"scan1", 7919, func() error { return scan(1) }},
		{"scan1-in-order", 1, func() error { return scan(1) }},
		{"scan1000", 7919, func() error { return scan(1000) }},
	} {
		b.Run(read.name, func(b *testing.B) {
			defer reportCost(b)()
			for n := uint64(0); b.Loop(); n += read.stride {
				r.From = blockKey(r.From, 1, n%keys)
				check(b, read.call())
			}
		})
	}
}
