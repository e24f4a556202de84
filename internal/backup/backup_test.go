package backup_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/backup"
	"github.com/settmq/settmq/internal/tool/restore"
	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filled returns a store with one key of each size, and one Local key.
func filled(t *testing.T, sizes ...int) *persistence.Memory {
	store, random := persistence.NewMemory(), rand.NewChaCha8([32]byte{})
	for i, size := range sizes {
		value := make([]byte, size)
		_, _ = random.Read(value)
		must(t, store.Apply(&persistence.Commit{Number: store.Last() + 1, Writes: []persistence.Write{
			{Key: fmt.Appendf(nil, "key %d", i), Value: value},
			{Space: persistence.Local, Key: []byte("local"), Value: []byte("stays behind")},
		}}))
	}
	return store
}

func backUp(t *testing.T, store persistence.Store) []byte {
	var b bytes.Buffer
	must(t, backup.Write(t.Context(), &b, store))
	return b.Bytes()
}

func contents(t *testing.T, store persistence.Store, space persistence.Space) map[string]string {
	all := map[string]string{}
	must(t, store.Scan(persistence.Range{Space: space}, func(key, value []byte) bool {
		all[string(key)] = string(value)
		return true
	}))
	return all
}

func TestRestoreGivesTheSameKeysAndLaterNumbers(t *testing.T) {
	sizes := []int{1, 2047, 2048}
	for range 34 { // more than one transaction holds
		sizes = append(sizes, 1<<20)
	}
	store, dir := filled(t, sizes...), filepath.Join(t.TempDir(), "new")
	summary, err := restore.Run(t.Context(), bytes.NewReader(backUp(t, store)), dir)
	must(t, err)
	restored, err := diskstore.Open(dir, diskstore.Options{})
	must(t, err)
	defer func() { must(t, restored.Close()) }()

	if !maps.Equal(contents(t, restored, persistence.Replicated), contents(t, store, persistence.Replicated)) || summary.Keys != int64(len(sizes)) {
		t.Errorf("the restored store differs; summary %+v", summary)
	}
	if local := contents(t, restored, persistence.Local); len(local) > 0 {
		t.Errorf("local keys were restored: %v", local)
	}
	if restored.Last() < store.Last() {
		t.Errorf("the restored store is at commit %d, before the original's %d", restored.Last(), store.Last())
	}
	must(t, restored.Apply(&persistence.Commit{Number: restored.Last() + 1}))
}

func TestEveryChangeAndCutIsNoticed(t *testing.T) {
	whole := backUp(t, filled(t, 5, 5, 30))
	check := func(what string, b []byte) {
		if _, err := backup.Verify(t.Context(), bytes.NewReader(b)); err == nil {
			t.Errorf("%s went unnoticed", what)
		}
	}
	for i := range whole {
		check(fmt.Sprint("a cut at ", i), whole[:i])
		for bit := range 8 {
			changed := bytes.Clone(whole)
			changed[i] ^= 1 << bit
			check(fmt.Sprint("a flipped bit at ", i), changed)
		}
	}
	const header, record = len(backup.Magic) + 2, 8 + len("key 0") + 5 + 4
	check("a dropped record", append(whole[:header:header], whole[header+record:]...))
	check("a trailing byte", append(bytes.Clone(whole), 0))
}

// damagedStore cannot read its values, or its keys.
type damagedStore struct {
	persistence.Store
	keys bool
}

func (s damagedStore) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	if s.keys {
		return errors.Join(s.Store.Scan(r, visit), persistence.ErrDamaged)
	}
	return s.Store.Scan(r, func(key, _ []byte) bool { return visit(key, nil) })
}

func TestDamageFailsTheBackup(t *testing.T) {
	for _, keys := range []bool{false, true} {
		var b bytes.Buffer
		if err := backup.Write(t.Context(), &b, damagedStore{filled(t, 1<<20, 1<<20), keys}); !errors.Is(err, persistence.ErrDamaged) {
			t.Errorf("got %v, want damage", err)
		}
		if _, err := backup.Verify(t.Context(), &b); err == nil {
			t.Error("a failed backup verifies")
		}
	}
}

func TestFailedRestoreLeavesNothing(t *testing.T) {
	whole := backUp(t, filled(t, 1<<20, 1<<20))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for want, c := range map[string]struct {
		ctx    context.Context
		backup []byte
	}{
		"cut short":           {t.Context(), whole[:len(whole)-1]},
		"not a settmq backup": {t.Context(), []byte(`{"users":[]}`)},
		"format 3":            {t.Context(), []byte(backup.Magic + "\x00\x03")},
		"canceled":            {cancelled, whole},
	} {
		dir := t.TempDir()
		if _, err := restore.Run(c.ctx, bytes.NewReader(c.backup), dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%s: left %v", want, left)
		}
	}
}

func TestRestoreRefusesADirectoryInUse(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "notes"), []byte("mine"), 0o600))
	if _, err := restore.Run(t.Context(), bytes.NewReader(backUp(t, filled(t, 1))), dir); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the directory now holds %v", left)
	}
}

func TestSaveKeepsTheOldFileUnlessTheNewIsWhole(t *testing.T) {
	dir, whole := t.TempDir(), backUp(t, filled(t, 100))
	path := filepath.Join(dir, "backup")
	_, err := backup.Save(t.Context(), bytes.NewReader(whole), path)
	must(t, err)
	if _, err := backup.Save(t.Context(), io.LimitReader(bytes.NewReader(whole), 50), path); err == nil {
		t.Error("half a backup was saved")
	}
	saved, err := os.ReadFile(path)
	must(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(saved))
	must(t, err)
	saved, err = io.ReadAll(unpacked)
	must(t, err)
	if left, _ := os.ReadDir(dir); len(left) != 1 || !bytes.Equal(saved, whole) {
		t.Errorf("the directory holds %v, and the file %d of %d bytes", left, len(saved), len(whole))
	}
}

func TestASavedFileShowsAnyDamage(t *testing.T) {
	path, whole := filepath.Join(t.TempDir(), "backup"), backUp(t, filled(t, 3))
	want, err := backup.Save(t.Context(), bytes.NewReader(whole), path)
	must(t, err)
	saved, err := os.ReadFile(path)
	must(t, err)
	if got, err := backup.Verify(t.Context(), bytes.NewReader(saved)); got != want || err != nil {
		t.Fatalf("the file has %+v, %v; want %+v", got, err, want)
	}
	for at := 0; at < len(saved); at += 1 + len(saved)/200 {
		if _, err := backup.Verify(t.Context(), bytes.NewReader(saved[:len(saved)-1-at])); err == nil {
			t.Errorf("it passes without its last %d bytes", at+1)
		}
		flipped := bytes.Clone(saved)
		flipped[at] ^= 0x10
		// Some bits of gzip, such as those of its time, are no part of the content.
		if got, err := backup.Verify(t.Context(), bytes.NewReader(flipped)); err == nil && got != want {
			t.Errorf("with byte %d changed it passes as %+v", at, got)
		}
	}
}
