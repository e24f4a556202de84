package binding

import "testing"

// The values are those of erlang:phash2/1.
func TestPhash2(t *testing.T) {
	for want, items := range map[uint32][]string{
		38220213: {""}, 53691870: {"a"}, 69747275: {"exactly12byt"}, 87442502: {"eleven.byte"},
		52753353: {"a key of more than twenty-four bytes"}, 13782530: {"a", "", "é"},
	} {
		if got := phash2(items); got != want {
			t.Errorf("phash2(%q) = %d, want %d", items, got, want)
		}
	}
}
