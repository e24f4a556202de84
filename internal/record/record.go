// Package record keeps a documented name from going by accident. Tests list what
// there is today, and it compares that with the files in api/.
package record

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Check fails if a line of api/name is no longer among present, or if one of
// present is not recorded. With SETTMQ_RECORD set it records those instead. It
// never takes a line out.
func Check(t *testing.T, name string, present []string) {
	t.Helper()
	path := filepath.Join(Root(t), "api", name)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range missing(recorded, present) {
		t.Errorf("api/%s: removed or changed; if users gain by that, delete its line and give the upgrade step in CHANGELOG.md: %s", name, line)
	}
	added := missing(present, recorded)
	if os.Getenv("SETTMQ_RECORD") == "" {
		for _, line := range added {
			t.Errorf("api/%s: new; if users may count on it, run with SETTMQ_RECORD=1: %s", name, line)
		}
		return
	}
	all := slices.Compact(slices.Sorted(slices.Values(append(recorded, added...))))
	if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}

func missing(lines, from []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(from, line) })
}

// Root returns the module's directory.
func Root(t *testing.T) string {
	t.Helper()
	dir, err := os.Getwd()
	for err == nil && dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	t.Fatalf("no go.mod above the working directory: %v", err)
	return ""
}
