// Package pattern owns the regular expressions in permissions and policies.
// People bring theirs from RabbitMQ, where look-ahead such as ^(?!amq\.) is
// common, and Go's own engine has none.
package pattern

import (
	"fmt"
	"regexp"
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
	p := Pattern{source: source}
	var err error
	if p.linear, err = regexp.Compile(source); err == nil {
		return p, nil
	}
	if p.backtracking, err = regexp2.Compile(source, regexp2.RE2); err != nil {
		return Pattern{}, fmt.Errorf("invalid regular expression %q: %w", source, err)
	}
	p.backtracking.MatchTimeout = backtrackTime
	return p, nil
}

// Match reports whether the pattern occurs in name. The zero Pattern is the
// empty one, which occurs in every name.
func (p Pattern) Match(name string) bool {
	switch {
	case p.source == "" || p.source == ".*":
		return true
	case p.linear != nil:
		return p.linear.MatchString(name)
	}
	ok, _ := p.backtracking.MatchString(name) // an error is a timeout
	return ok
}

// String returns the source.
func (p Pattern) String() string { return p.source }

// MarshalText returns the source.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.source), nil }

// UnmarshalText compiles the source.
func (p *Pattern) UnmarshalText(source []byte) (err error) {
	*p, err = Compile(string(source))
	return err
}

// Everything returns the pattern ".*".
func Everything() Pattern { return Pattern{source: ".*"} }
