// Package pattern owns the regular expressions in permissions and policies.
// People bring theirs from RabbitMQ, so they are PCRE's. Look-ahead such as
// ^(?!amq\.) is common there, and Go's own engine has none.
package pattern

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
)

// backtrackTime bounds a match that needs backtracking; past it there is none.
const backtrackTime = 100 * time.Millisecond

// Pattern matches anywhere in a name, unless it is anchored.
type Pattern struct {
	source       string
	linear       *regexp.Regexp
	backtracking *regexp2.Regexp
}

// Compile prefers the engine that runs in linear time.
func Compile(source string) (Pattern, error) {
	p, translated := Pattern{source: source}, translate(source)
	var err error
	if p.linear, err = regexp.Compile(translated); err == nil {
		return p, nil
	}
	if p.backtracking, err = regexp2.Compile(translated, regexp2.RE2); err != nil {
		// The engine's text ends with the translation, which nobody wrote.
		cause := strings.TrimSuffix(strings.TrimPrefix(err.Error(), "error parsing regexp: "), " in `"+translated+"`")
		return Pattern{}, fmt.Errorf("invalid regular expression %q: %s", source, cause)
	}
	p.backtracking.MatchTimeout = backtrackTime
	return p, nil
}

// Stored is Compile for a source that was accepted when it was stored. If it no
// longer compiles it matches nothing, and its user or policy still loads.
func Stored(source string) Pattern {
	p, _ := Compile(source)
	p.source = source
	return p
}

// Match reports whether the pattern occurs in name. The zero Pattern is the
// empty one, which occurs in every name.
func (p Pattern) Match(name string) bool {
	switch {
	case p.source == "" || p.source == ".*":
		return true
	case p.linear != nil:
		return p.linear.MatchString(name)
	case p.backtracking == nil:
		return false
	}
	ok, _ := p.backtracking.MatchString(name) // an error is a timeout
	return ok
}

// String returns the source.
func (p Pattern) String() string { return p.source }

// MarshalText returns the source.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.source), nil }

// UnmarshalText reads a stored source.
func (p *Pattern) UnmarshalText(source []byte) error {
	*p = Stored(string(source))
	return nil
}

// Everything returns the pattern ".*".
func Everything() Pattern { return Pattern{source: ".*"} }
