package pattern

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func recordedLines(t testing.TB) (lines [][]string) {
	text, err := os.ReadFile("testdata/pcre.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "#") {
			lines = append(lines, strings.Split(strings.TrimRight(line, "\r\n"), "\t"))
		}
	}
	return lines
}

func TestPatternsMatchAsInRabbitMQ(t *testing.T) {
	for _, line := range recordedLines(t) {
		p, err := Compile(line[0])
		if err != nil {
			t.Error(err)
			continue
		}
		for _, name := range line[1:] {
			if want := name[0] == '+'; p.Match(name[1:]) != want {
				t.Errorf("%s on %s: want %t", line[0], name[1:], want)
			}
		}
	}
}

// What is not supported is refused, and never read as something else.
func TestUnsupportedPatternsAreRefused(t *testing.T) {
	for _, source := range []string{`a(?R)?b`, `(a)(?1)`, `(?<p>a)(?&p)`, `(?<p>a)(?P>p)`, `(a)\g<1>`, `(?|(a)|(b))`, `a(*FAIL)`, `\k<none>`, `(a)\g{-2}`} {
		if _, err := Compile(source); err == nil || !strings.HasPrefix(err.Error(), "invalid regular expression") {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

// A pattern that needed no translation means the same after it.
func FuzzTranslate(f *testing.F) {
	for _, line := range recordedLines(f) {
		f.Add(line[0], line[1][1:])
	}
	f.Fuzz(func(t *testing.T, source, name string) {
		p, err := Compile(source)
		plain, plainErr := regexp.Compile(source)
		if plainErr != nil || strings.Contains(source, `\v`) || strings.Contains(source, "[:") {
			return
		}
		if err != nil || p.Match(name) != plain.MatchString(name) {
			t.Errorf("%q became %q, which differs on %q (error %v)", source, translate(source), name, err)
		}
	})
}

func TestAStoredPatternAlwaysLoads(t *testing.T) {
	const source = `(a)\g<1>`
	if p := Stored(source); p.String() != source || p.Match("aa") {
		t.Errorf("got %q, which must match nothing", p)
	}
}
