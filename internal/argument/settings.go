package argument

import (
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// Settings looks up a setting of a queue, by its name in a policy.
type Settings struct {
	Type              Type
	Arguments, Policy field.Table
}

// Value returns the argument or the policy's value, whichever holds. Unless the
// policy wins for the key, the lower of two limits holds, where a negative one is
// no limit, and of other values the argument. That is RabbitMQ's precedence.
func (s Settings) Value(name string) (field.Value, bool) {
	// The deduplication plugin's policy key has the argument's name, and overrules it.
	if v, ok := s.Policy.Get(argDeduplication); ok && name == "message-deduplication" {
		return v, true
	}
	argument, hasArgument := s.Arguments.Get("x-" + name)
	policy, hasPolicy := s.Policy.Get(name)
	switch {
	case !hasPolicy:
		return argument, hasArgument
	case !hasArgument, s.policyWins(name):
		return policy, true
	}
	// Some arguments are not checked, and a limit that is no number is none.
	if _, isLimit := policy.AsInt(); isLimit && name != "delayed-retry-multiplier" && name != "delayed-retry-jitter" {
		return stricter(argument, policy), true
	}
	return argument, true
}

func (s Settings) policyWins(name string) bool {
	switch name {
	case "max-age", "max-length-bytes":
		return s.Type == Stream
	case "overflow":
		return s.Type == Quorum
	}
	return name == "delayed-retry-type"
}

// stricter returns the lower of two limits, or b if a is no number.
func stricter(a, b field.Value) field.Value {
	x, ok := a.AsInt()
	y, _ := b.AsInt()
	if !ok || x < 0 || (y >= 0 && y < x) {
		return b
	}
	return a
}

// Has reports whether the setting is given.
func (s Settings) Has(name string) bool {
	_, ok := s.Value(name)
	return ok
}

// Text returns a setting that is a string.
func (s Settings) Text(name string) (string, bool) {
	v, _ := s.Value(name)
	return v.AsString()
}

// Limit returns a setting that is a whole number.
func (s Settings) Limit(name string, otherwise int64) int64 {
	v, _ := s.Value(name)
	if n, ok := v.AsInt(); ok {
		return n
	}
	return otherwise
}

// Duration returns a setting that is in milliseconds, or a negative duration.
func (s Settings) Duration(name string) time.Duration {
	return time.Duration(min(max(s.Limit(name, -1), -1), message.MaxTTL)) * time.Millisecond
}
