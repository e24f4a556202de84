package pattern

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		source, name string
		want         bool
	}{
		{"", "any", true}, {".*", "", true}, {"^$", "a", false},
		{"ord", "my.orders", true}, {"^ord", "my.orders", false}, {"ORD", "orders", false}, {"(?i)ORD", "orders", true},
		{`^(a|b)\.\d+$`, "b.12", true}, {`^[[:alpha:]]+$`, "a1", false}, {"^.$", "ü", true},
		{`^(?!amq\.).*`, "orders", true}, {`^(?!amq\.).*`, "amq.gen-1", false},
		{`(?<!\.tmp)$`, "a.tmp", false}, {`^(\w+)\.\1$`, "a.a", true}, {`^(\w+)\.\1$`, "a.b", false},
		// Backtracking here would never end, with or without look-ahead.
		{`^(a+)+$`, strings.Repeat("a", 254) + "!", false},
		{`^(?!b)(a+)+$`, strings.Repeat("a", 254) + "!", false},
	} {
		p, err := Compile(c.source)
		if err != nil || p.Match(c.name) != c.want {
			t.Errorf("%q on %q: want %t (error %v)", c.source, c.name, c.want, err)
		}
	}
}

func TestInvalidPatternIsNamed(t *testing.T) {
	for _, source := range []string{"*", "(a", "[z-a]"} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), `"`+source+`"`) {
			t.Errorf("%q: got %v", source, err)
		}
	}
}

func TestPatternIsStoredAsItsSource(t *testing.T) {
	const stored = `["^(?!x)",".*"]`
	var patterns []Pattern
	if err := json.Unmarshal([]byte(stored), &patterns); err != nil {
		t.Fatal(err)
	}
	if patterns[0].Match("x") || !patterns[0].Match("y") {
		t.Error("the pattern was not compiled")
	}
	patterns[1] = Everything()
	if again, err := json.Marshal(patterns); err != nil || string(again) != stored {
		t.Errorf("got %s, %v", again, err)
	}
}
