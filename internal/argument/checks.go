package argument

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/stream"
)

// This file checks single values of arguments and policy keys. Each check returns
// what is wrong, in RabbitMQ's words where it has any, or "".

// StringOf returns "" for a value that is no string.
func StringOf(v field.Value) string {
	s, _ := v.AsString()
	return s
}

// Anything takes every value.
func Anything(field.Value) string { return "" }

func unacceptable(v field.Value) string { return "{unacceptable_type," + v.TypeName() + "}" }

func text(v field.Value) string {
	if v.Kind() != field.KindString {
		return unacceptable(v)
	}
	return ""
}

func boolean(v field.Value) string {
	if v.Kind() != field.KindBool {
		return unacceptable(v)
	}
	return ""
}

// switchOf reads a boolean that may be written as text or as a number, as the
// tools that set a plugin's arguments do.
func switchOf(v field.Value) (on, ok bool) {
	if on, ok = v.AsBool(); ok {
		return on, true
	}
	if n, ok := v.AsInt(); ok {
		return n != 0, true
	}
	on, err := strconv.ParseBool(StringOf(v))
	return on, err == nil
}

// IsOn reads a switch.
func IsOn(v field.Value) bool {
	on, _ := switchOf(v)
	return on
}

func onOrOff(v field.Value) string {
	if _, ok := switchOf(v); !ok && v.Kind() != field.KindVoid {
		return `"expected true or false"`
	}
	return ""
}

// Integer takes any whole number.
func Integer(v field.Value) string {
	if _, ok := v.AsInt(); !ok {
		return strconv.Quote("expected integer, got " + v.TypeName())
	}
	return ""
}

func atLeast(least int64) func(field.Value) string {
	return func(v field.Value) string {
		switch n, ok := v.AsInt(); {
		case !ok:
			return Integer(v)
		case n < 0:
			return fmt.Sprintf("{value_negative,%d}", n)
		case n < least:
			return "{value_zero,0}"
		}
		return ""
	}
}

func milliseconds(least int64) func(field.Value) string {
	return func(v field.Value) string {
		if n, _ := v.AsInt(); n > message.MaxTTL {
			return fmt.Sprintf("{value_too_large,%d}", n)
		}
		return atLeast(least)(v)
	}
}

// window takes a number in a string too, as the deduplication plugin does.
func window(v field.Value) string {
	if ms, ok := v.AsLooseInt(); ok {
		v = field.Int(ms)
	}
	return milliseconds(1)(v)
}

func maxPriority(v field.Value) string {
	if n, _ := v.AsInt(); n > 255 {
		return fmt.Sprintf("{max_value_exceeded,%d}", n)
	}
	return atLeast(0)(v)
}

func oneOf(fault string, values ...string) func(field.Value) string {
	return func(v field.Value) string {
		if text(v) == "" && !slices.Contains(values, StringOf(v)) {
			return fault
		}
		return text(v)
	}
}

func queueMode(v field.Value) string {
	return oneOf(fmt.Sprintf(`"unsupported queue mode '%s'"`, StringOf(v)), "default", "lazy")(v)
}

func queueVersion(v field.Value) string {
	if n, ok := v.AsInt(); ok && n != 1 && n != 2 {
		return fmt.Sprintf(`"unsupported queue version '%d'"`, n)
	}
	return Integer(v)
}

func age(v field.Value) string {
	if d, ok := stream.ParseAge(StringOf(v)); text(v) == "" && (!ok || d == 0) {
		return "invalid_max_age"
	}
	return text(v)
}

// ShortName takes a string that fits a shortstr.
func ShortName(v field.Value) string {
	if n := len(StringOf(v)); text(v) == "" && (n == 0 || n > 255) {
		return `"expected a name of 1 to 255 bytes"`
	}
	return text(v)
}

func retryWait(v field.Value) string {
	if n, _ := v.AsInt(); n > MaxDelay {
		return fmt.Sprintf("{value_too_large,%d}", n)
	}
	return atLeast(1)(v)
}

// NumberOf reads a number of any type.
func NumberOf(v field.Value) (float64, bool) {
	if n, ok := v.AsInt(); ok {
		return float64(n), true
	}
	return v.AsFloat()
}

func multiplier(v field.Value) string {
	if m, ok := NumberOf(v); !ok || !(m >= 1 && m <= 1000) {
		return `"expected a number from 1 to 1000"`
	}
	return ""
}

func fraction(v field.Value) string {
	if f, ok := NumberOf(v); !ok || !(f >= 0 && f <= 1) {
		return `"expected a number from 0 to 1"`
	}
	return ""
}

var (
	retryType     = oneOf(`"expected disabled, all, failed or returned"`, "disabled", "all", "failed", "returned")
	dedupProperty = oneOf(`"expected message_id or correlation_id"`, "message_id", "correlation_id")
)
