package diskstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// small makes files rotate early and reclaim run soon.
func small() Options {
	return Options{memtableBytes: 512 << 10, valueLogBytes: 2 << 20, layerBytes: 256 << 10, Definitions: "D", tick: 2 * time.Millisecond}
}

// manual is small with no reclaim, and no checkpoint by the clock, but what the test runs itself.
func manual() Options {
	o := small()
	o.tick = time.Hour
	return o
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, o Options) *Disk {
	t.Helper()
	d, err := Open(dir, o)
	check(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func apply(t testing.TB, s persistence.Store, writes ...persistence.Write) {
	t.Helper()
	check(t, s.Apply(&persistence.Commit{Number: s.Last() + 1, Writes: writes}))
}

func put(key string, value []byte) persistence.Write {
	return persistence.Write{Key: []byte(key), Value: value}
}
func del(key string) persistence.Write { return persistence.Write{Key: []byte(key)} }
func name(i int) string                { return fmt.Sprintf("k%07d", i) }

// noise returns bytes that depend on seed alone.
func noise(seed, size int) []byte {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(b)
	return b
}

// puts and dels write the keys numbered [from, to).
func puts(from, to, size int) (writes []persistence.Write) {
	for i := from; i < to; i++ {
		writes = append(writes, put(name(i), noise(i, size)))
	}
	return writes
}

func dels(from, to int) (writes []persistence.Write) {
	for i := from; i < to; i++ {
		writes = append(writes, del(name(i)))
	}
	return writes
}

// model is what one space should hold.
type model map[string][]byte

func (m model) apply(s persistence.Space, writes []persistence.Write) {
	for _, w := range writes {
		switch {
		case w.Space != s:
		case w.Value == nil:
			delete(m, string(w.Key))
		default:
			m[string(w.Key)] = w.Value
		}
	}
}

func modelOf(batches ...[]persistence.Write) model {
	m := model{}
	m.apply(persistence.Replicated, slices.Concat(batches...))
	return m
}

func contents(s persistence.Store, r persistence.Range) (model, error) {
	got, previous, ordered := model{}, "", true
	err := s.Scan(r, func(key, value []byte) bool {
		ordered = ordered && previous < string(key)
		previous = string(key)
		got[previous] = value
		return true
	})
	if !ordered {
		return got, errors.New("keys out of order")
	}
	return got, err
}

func expect(t testing.TB, s persistence.Store, r persistence.Range, want model) {
	t.Helper()
	got, err := contents(s, r)
	check(t, err)
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if value, found := got[key]; !found || !bytes.Equal(value, want[key]) {
			t.Fatalf("key %q: found %v with %d bytes, want other %d bytes", key, found, len(value), len(want[key]))
		}
	}
	for key := range got {
		if _, wanted := want[key]; !wanted {
			t.Fatalf("key %q should not be there", key)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func usedBytes(t testing.TB, d *Disk) int64 {
	t.Helper()
	u, err := d.Usage()
	check(t, err)
	return u.Bytes
}

func glob(t testing.TB, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	return paths
}

// crashCopy returns what killing d now would leave. No commit may be under way.
func crashCopy(t testing.TB, d *Disk) string {
	t.Helper()
	d.definitions.mu.Lock()
	defer d.definitions.mu.Unlock()
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	return copyFiles(t, d.dir.path)
}

func copyFiles(t testing.TB, source string) string {
	t.Helper()
	dir := t.TempDir()
	for _, path := range glob(t, source, "*") {
		if name := filepath.Base(path); name == lockName || name == ballastName {
			continue
		}
		data, err := os.ReadFile(path)
		check(t, err)
		// Badger's files end in holes, which would take long to sync as zeros.
		to := filepath.Join(dir, filepath.Base(path))
		check(t, errors.Join(os.WriteFile(to, badgerfile.TrimZeros(data), 0o600), os.Truncate(to, int64(len(data)))))
	}
	return dir
}

// flipIn flips a bit of needle in the file that holds it, and returns its path.
func flipIn(t testing.TB, dir, pattern string, needle []byte) string {
	t.Helper()
	for _, path := range glob(t, dir, pattern) {
		data, err := os.ReadFile(path)
		check(t, err)
		if at := bytes.Index(data, needle); at >= 0 {
			flip(t, path, int64(at))
			return path
		}
	}
	t.Fatalf("no %s file holds the value", pattern)
	return ""
}

func flip(t testing.TB, path string, at int64) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	var b [1]byte
	_, err = f.ReadAt(b[:], at)
	check(t, err)
	b[0] ^= 0x40
	_, err = f.WriteAt(b[:], at)
	check(t, errors.Join(err, f.Close()))
}

// round moves all commits into Badger, and reclaims what is worth it.
func round(t testing.TB, d *Disk) {
	t.Helper()
	check(t, d.checkpointAll())
	_, err := d.reclaimRound(true)
	check(t, err)
}

// fingerprint changes with any byte or name in dir.
func fingerprint(t testing.TB, dir string) map[string]uint32 {
	t.Helper()
	sums := map[string]uint32{}
	for _, path := range glob(t, dir, "*") {
		data, err := os.ReadFile(path)
		check(t, err)
		sums[filepath.Base(path)] = crc32.ChecksumIEEE(data)
	}
	delete(sums, lockName) // it is empty, and made if it is missing
	return sums
}

func expectUnchanged(t testing.TB, dir string, before map[string]uint32) {
	t.Helper()
	if after := fingerprint(t, dir); !maps.Equal(before, after) {
		t.Fatalf("the directory changed from %v to %v", before, after)
	}
}

// valueLogOf asks Badger's own pointer where a value lies, which the store does without.
func valueLogOf(item *badger.Item) (n uint64, long bool) {
	if !isLong(item) {
		return 0, false
	}
	return uint64(binary.NativeEndian.Uint32(reflect.ValueOf(item).Elem().FieldByName("vptr").Bytes())), true
}

// expectExactCounts compares the counts of live values with a fresh reading.
func expectExactCounts(t testing.TB, d *Disk) {
	t.Helper()
	want := map[uint64]tally{}
	check(t, d.versions(nil, d.head.ts, func(item *badger.Item, newest bool) error {
		if n, long := valueLogOf(item); newest && long {
			want[n] = want[n].plus(tally{1, item.EstimatedSize()})
		}
		return nil
	}))
	for _, l := range d.garbage.valueLogs() {
		if l.live != want[l.number] {
			t.Fatalf("value log %d is counted as %v, and holds %v", l.number, l.live, want[l.number])
		}
		delete(want, l.number)
	}
	if len(want) > 0 {
		t.Fatalf("values lie in files that are not counted: %v", want)
	}
}
