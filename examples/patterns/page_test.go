package patterns_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A snippet may leave out lines of its example, but not change or reorder any.
func TestThePageShowsOnlyCodeThatRuns(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	page := read("../../docs/patterns.md")
	for language, pattern := range map[string]string{"go": "patterns_test.go", "python": "../python/*.py", "js": "../node/*.js"} {
		files, _ := filepath.Glob(pattern) // the patterns are well formed
		snippets := regexp.MustCompile("(?s)```"+language+"\r?\n(.*?)```").FindAllStringSubmatch(page, -1)
		if len(snippets) < len(printed) {
			t.Errorf("the page has %d snippets in %s, for %d recipes", len(snippets), language, len(printed))
		}
		for _, snippet := range snippets {
			if !slices.ContainsFunc(files, func(file string) bool { return excerpt(snippet[1], read(file)) }) {
				t.Errorf("no example has this:\n%s", snippet[1])
			}
		}
	}
}

func excerpt(snippet, source string) bool {
	for line := range strings.Lines(snippet) {
		var found bool
		_, source, found = strings.Cut(source, strings.TrimSpace(line))
		if !found {
			return false
		}
	}
	return true
}
