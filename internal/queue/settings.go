package queue

import (
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// settings looks up a setting, by its name in a policy.
type settings struct{ arguments, policy field.Table }

// value prefers the argument.
func (s settings) value(name string) (field.Value, bool) {
	if v, ok := s.arguments.Get("x-" + name); ok {
		return v, true
	}
	return s.policy.Get(name)
}

func (s settings) text(name string) (string, bool) {
	v, _ := s.value(name)
	return v.AsString()
}

// limit takes the lower of argument and policy, where a negative one is no limit.
func (s settings) limit(name string, otherwise int64) int64 {
	a, _ := s.arguments.Get("x-" + name)
	p, _ := s.policy.Get(name)
	x, hasX := a.AsInt()
	y, hasY := p.AsInt()
	switch {
	case hasX && hasY && x >= 0 && y >= 0:
		return min(x, y)
	case hasX && hasY:
		return max(x, y)
	case hasX:
		return x
	case hasY:
		return y
	}
	return otherwise
}

func (s settings) duration(name string) time.Duration {
	return time.Duration(min(max(s.limit(name, none), none), message.MaxTTL)) * time.Millisecond
}
