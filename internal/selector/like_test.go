package selector

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// likeByRegexp is the definition of LIKE with the escape character !.
func likeByRegexp(pattern string) *regexp.Regexp {
	expression, escaped := "(?s)^", false
	for _, c := range pattern {
		switch {
		case escaped || !strings.ContainsRune("!%_", c):
			expression, escaped = expression+regexp.QuoteMeta(string(c)), false
		case c == '!':
			escaped = true
		case c == '%':
			expression += ".*"
		default:
			expression += "."
		}
	}
	return regexp.MustCompile(expression + "$")
}

func checkLike(t *testing.T, pattern string, texts ...string) (matches int) {
	p, err := newPattern(pattern, "!")
	if err != nil {
		return 0
	}
	definition := likeByRegexp(pattern)
	for _, text := range texts {
		got := p.matches(text)
		// To a regular expression, a byte that is not UTF-8 is U+FFFD.
		if got != definition.MatchString(text) && (utf8.ValidString(text) || !strings.ContainsRune(pattern, utf8.RuneError)) {
			t.Fatalf("%q LIKE %q is %t", text, pattern, got)
		}
		if got {
			matches++
		}
	}
	return matches
}

func TestLikeAgreesWithRegularExpressions(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	join := func(most int, pieces ...string) (s string) {
		for range r.IntN(most + 1) {
			s += pieces[r.IntN(len(pieces))]
		}
		return s
	}
	long, matches := strings.Repeat("ab", 9), 0
	for range 2000 {
		pattern, texts := join(7, "a", "b", "é", "%", "%", "%", "_", "!%", long), make([]string, 20)
		for i := range texts {
			texts[i] = join(8, "a", "b", "é", "%", "\n", "\xc3", long, long)
		}
		matches += checkLike(t, pattern, texts...)
	}
	if matches < 2000 {
		t.Errorf("only %d texts matched, so little was tested", matches)
	}
}

func FuzzLike(f *testing.F) {
	f.Add("%a_é%!%_", "xabé 5%!")
	f.Add("%"+strings.Repeat("ab", 20)+"c%", strings.Repeat("ab", 30)+"c")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		if len(pattern) < 500 {
			checkLike(t, pattern, text)
		}
	})
}
