package queue

import (
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// settings looks up a setting of a queue, by its name in a policy.
type settings struct {
	typ               Type
	arguments, policy field.Table
}

// value returns the argument or the policy's value, whichever holds. Unless the
// policy wins for the key, the lower of two limits holds, where a negative one is
// no limit, and of other values the argument. That is RabbitMQ's precedence.
func (s settings) value(name string) (field.Value, bool) {
	// The deduplication plugin's policy key has the argument's name, and overrules it.
	if v, ok := s.policy.Get(argDeduplication); ok && name == "message-deduplication" {
		return v, true
	}
	argument, hasArgument := s.arguments.Get("x-" + name)
	policy, hasPolicy := s.policy.Get(name)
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

func (s settings) policyWins(name string) bool {
	switch name {
	case "max-age", "max-length-bytes":
		return s.typ == Stream
	case "overflow":
		return s.typ == Quorum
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

func (s settings) has(name string) bool {
	_, ok := s.value(name)
	return ok
}

func (s settings) text(name string) (string, bool) {
	v, _ := s.value(name)
	return v.AsString()
}

func (s settings) limit(name string, otherwise int64) int64 {
	v, _ := s.value(name)
	if n, ok := v.AsInt(); ok {
		return n
	}
	return otherwise
}

func (s settings) duration(name string) time.Duration {
	return time.Duration(min(max(s.limit(name, none), none), message.MaxTTL)) * time.Millisecond
}
