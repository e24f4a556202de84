package diskstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

func expectDamaged(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, persistence.ErrDamaged) {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
}

// repair takes a directory that is refused through the operator's steps, and
// returns the store that they leave.
func repair(t *testing.T, dir, cause string) *Disk {
	t.Helper()
	before, o := fingerprint(t, dir), manual()
	expectDamaged(t, expectRefusal(t, dir, o, cause))
	o.AcceptLoss, o.ReadOnly = true, true
	view := open(t, dir, o)
	foreseen, err := contents(view, persistence.Range{})
	check(t, errors.Join(err, view.Close()))
	expectUnchanged(t, dir, before)

	o.ReadOnly = false
	d := open(t, dir, o)
	for _, l := range d.Losses() {
		if sum, was := before[l.File]; was {
			if kept, err := os.ReadFile(filepath.Join(dir, l.KeptAs)); err != nil || crc32.ChecksumIEEE(kept) != sum {
				t.Fatalf("%s was not kept as it was: %v", l.File, err)
			}
		}
	}
	check(t, d.Close())
	d = open(t, dir, manual())
	expect(t, d, persistence.Range{}, foreseen)
	return d
}

func TestDamagedValueIsConfined(t *testing.T) {
	t.Parallel()
	const size, timestampBytes = 20_000, 8
	for what, at := range map[string]int{"value": 100, "key": -12, "length": -len(name(3)) - maxPrefixBytes - timestampBytes - 2} {
		t.Run(what, func(t *testing.T) {
			d := open(t, t.TempDir(), manual())
			for i := range 50 {
				apply(t, d, puts(i, i+1, size)...)
			}
			check(t, d.checkpointAll())
			dir := crashCopy(t, d)
			log := glob(t, dir, "*.vlog")[0]
			data, err := os.ReadFile(log)
			check(t, err)
			flip(t, log, int64(bytes.Index(data, noise(3, size))+at))

			d = open(t, dir, manual())
			_, err = d.Get(persistence.Replicated, []byte(name(3)))
			expectDamaged(t, err)
			want := modelOf(puts(0, 50, size))
			want[name(3)] = nil
			expect(t, d, persistence.Range{}, want)

			apply(t, d, dels(5, 45)...)
			want.apply(persistence.Replicated, dels(5, 45))
			round(t, d)
			if exists(log) {
				t.Fatal("the damaged log was not collected")
			}
			expect(t, d, persistence.Range{}, want)
		})
	}
}

// tableStore returns a closed store with one table of many blocks.
func tableStore(t *testing.T) (dir string, want model) {
	dir = t.TempDir()
	d := open(t, dir, manual())
	apply(t, d, puts(0, 300, 200)...)
	check(t, d.Close())
	return dir, modelOf(puts(0, 300, 200))
}

// cutTrailer splits off a field of a sound table that is followed by its length.
func cutTrailer(b []byte) (rest, field []byte) {
	end := len(b) - 4
	start := end - int(binary.BigEndian.Uint32(b[end:]))
	return b[:start], b[start:end]
}

func TestFlipInATableCostsOneBlockAtMost(t *testing.T) {
	t.Parallel()
	original, want := tableStore(t)
	table := glob(t, original, "*.sst")[0]
	data, err := os.ReadFile(table)
	check(t, err)
	rest, checksum := cutTrailer(data)
	blocks, _ := cutTrailer(rest)
	end := len(blocks) // of the last block, whose trailer Badger trusts
	for _, at := range []int{0, 20, len(data) / 3, end - 200, end - 15, end - 13, end - 6, end - 4, end - 1, end + 9, len(rest) - 4, len(rest) + len(checksum)/2, len(data) - 4} {
		dir := copyFiles(t, original)
		flip(t, filepath.Join(dir, filepath.Base(table)), int64(at))
		d := repair(t, dir, filepath.Base(table))
		got, err := contents(d, persistence.Range{})
		check(t, err)
		for key, value := range got {
			if !bytes.Equal(value, want[key]) {
				t.Fatalf("flip at %d: %q has another value", at, key)
			}
		}
		if lost := len(want) - len(got); lost > 20 || at >= end && lost > 0 || d.Last() != 1 {
			t.Fatalf("flip at %d of %d: %d keys are lost, and Last is %d", at, len(data), lost, d.Last())
		}
		check(t, d.Close())
	}
}

func TestTableDamagedWhileOpenIsNotMerged(t *testing.T) {
	t.Parallel()
	dir, _ := tableStore(t)
	d := open(t, dir, manual())
	table := flipIn(t, dir, "*.sst", noise(150, 200))
	expectDamaged(t, d.mergeTables())
	if !exists(table) {
		t.Fatal("the table is gone")
	}
}

// layered returns a killed store with commits in tables of both levels, in a
// write-ahead log, and in the log alone. Keys that start with D are definitions.
func layered(t *testing.T) (dir string, want model) {
	d, want := open(t, t.TempDir(), manual()), model{}
	flush := func() error { return d.reopen(nil) }
	for i, step := range []func() error{d.mergeTables, flush, flush, func() error { return nil }} {
		writes := slices.Concat(puts(100*i, 100*i+90, 100), puts(100*i+90, 100*i+100, 3000), dels(20*i, 20*i+10), []persistence.Write{
			put(fmt.Sprint("D", i), noise(i, 50)), put(fmt.Sprint("Dgone", i), noise(i, 50)), del(fmt.Sprint("Dgone", i-1)),
		})
		for part := range slices.Chunk(writes, 30) {
			apply(t, d, part...)
			check(t, d.checkpointAll())
		}
		want.apply(persistence.Replicated, writes)
		check(t, step())
	}
	d.saveDefinitions()
	for i := range 10 {
		apply(t, d, puts(1000+i, 1001+i, 500)...)
	}
	want.apply(persistence.Replicated, puts(1000, 1010, 500))
	return crashCopy(t, d), want
}

func TestFlipsAndCutsOfTheManifestLoseNothing(t *testing.T) {
	t.Parallel()
	original, want := layered(t)
	data, err := os.ReadFile(filepath.Join(original, manifestName))
	check(t, err)
	for at := 0; at < len(data); at += 3 { // which passes over the version, since another format is refused
		flipped := bytes.Clone(data)
		flipped[at] ^= 1 << (at % 8)
		for how, harmed := range map[string][]byte{"flipped": flipped, "cut": data[:at]} {
			t.Run(fmt.Sprint(how, " at ", at), func(t *testing.T) {
				t.Parallel()
				dir := copyFiles(t, original)
				check(t, os.WriteFile(filepath.Join(dir, manifestName), harmed, 0o600))
				d := repair(t, dir, manifestName)
				expect(t, d, persistence.Range{}, want)
				check(t, d.Close())
			})
		}
	}
}

func TestAnyOneFileCanBeLost(t *testing.T) {
	t.Parallel()
	original, want := layered(t)
	definitions := model{}
	for key, value := range want {
		if key[0] == 'D' {
			definitions[key] = value
		}
	}
	for _, path := range glob(t, original, "*") {
		file := filepath.Base(path)
		data, err := os.ReadFile(path)
		check(t, err)
		written := int64(len(badgerfile.TrimZeros(data)))
		for how, harm := range map[string]func(string) error{
			"removed":       os.Remove,
			"cut":           func(path string) error { return os.Truncate(path, written/2) },
			"flipped first": func(path string) error { flip(t, path, 1); return nil },
			"flipped later": func(path string) error { flip(t, path, written*2/3); return nil },
		} {
			t.Run(file+" "+how, func(t *testing.T) {
				t.Parallel()
				dir := copyFiles(t, original)
				check(t, harm(filepath.Join(dir, file)))
				d, err := Open(dir, manual())
				refused := err != nil
				if refused {
					d = repair(t, dir, "")
				}
				defer func() { check(t, d.Close()) }()
				expect(t, d, persistence.Range{From: []byte("D"), To: []byte("E")}, definitions)
				got, err := contents(d, persistence.Range{})
				check(t, err)
				for key, value := range want {
					// A value that cannot be read says so itself.
					if g, found := got[key]; !found && !refused || g != nil && !bytes.Equal(g, value) {
						t.Fatalf("%q is lost or changed without a word", key)
					}
				}
				if file == manifestName || file == badger.KeyRegistryFileName {
					expect(t, d, persistence.Range{}, want)
				}
				apply(t, d, dels(0, 2000)...)
				round(t, d)
				expect(t, d, persistence.Range{}, definitions)
			})
		}
	}
}

func TestCommitsAfterABadOneAreKept(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"*.mem", logName} {
		for _, witnessed := range []bool{true, false} {
			d := open(t, t.TempDir(), manual())
			for i := range 24 {
				apply(t, d, puts(i, i+1, 100)...)
				if pattern != logName {
					check(t, d.checkpointAll())
				}
			}
			dir := crashCopy(t, d)
			file := filepath.Base(flipIn(t, dir, pattern, noise(1, 100)))
			if !witnessed {
				check(t, os.Remove(filepath.Join(dir, witnessName)))
			}
			expect(t, repair(t, dir, file), persistence.Range{}, modelOf(puts(0, 24, 100), dels(1, 2)))
		}
	}
}

func TestLossOfTheLastCommitIsReported(t *testing.T) {
	t.Parallel()
	d := open(t, t.TempDir(), manual())
	for i := range 10 {
		apply(t, d, puts(i, i+1, 100)...)
	}
	dir := crashCopy(t, d)
	flipIn(t, dir, logName, noise(9, 100))
	d = repair(t, dir, "commit 10 was synced, but the store ends at commit 9")
	expect(t, d, persistence.Range{}, modelOf(puts(0, 9, 100)))
	if d.Last() != 10 {
		t.Fatalf("Last is %d, so a number would be used twice", d.Last())
	}
}

func FuzzDefinitions(f *testing.F) {
	_, commit := sampleCommit(f)
	f.Add(append([]byte("\x00\x00\x00\x00\x00\x00\x00\x01\x01D"), commit...))
	f.Fuzz(func(t *testing.T, data []byte) {
		if copied := decodeDefinitions(binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))); copied.values == nil {
			t.Fatal("no values")
		}
	})
}
