package argument

import (
	"fmt"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/stream"
)

const (
	maxHistoryHeaders = 16
	minHistoryBytes   = 1 << 10
)

func historyAge(v field.Value) string {
	if d, ok := stream.ParseAge(StringOf(v)); !ok || d == 0 {
		return `"expected an age such as 1h: a whole number above 0 and one of s, m, h, D, M and Y"`
	}
	return ""
}

func historyBytes(v field.Value) string {
	if n, ok := v.AsInt(); ok && n < minHistoryBytes {
		return fmt.Sprintf(`"expected at least %d bytes"`, minHistoryBytes)
	}
	return Integer(v)
}

func historyHeaders(v field.Value) string {
	if names, ok := Names(v); !ok || len(names) > maxHistoryHeaders {
		return fmt.Sprintf(`"expected up to %d names of 1 to 255 bytes, as an array or with commas between them"`, maxHistoryHeaders)
	}
	return ""
}

// Names reads a set of names: an array, or one text with commas, for the tools that cannot
// send an array.
func Names(v field.Value) (names []string, ok bool) {
	items, ok := v.AsArray()
	for _, item := range items {
		names = append(names, StringOf(item))
	}
	if list, isText := v.AsString(); isText {
		ok = true
		for name := range strings.SplitSeq(list, ",") {
			if name = strings.TrimSpace(name); name != "" {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return names, ok && !slices.ContainsFunc(names, func(name string) bool { return name == "" || len(name) > field.MaxName })
}
