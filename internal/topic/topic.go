// Package topic owns MQTT's topic names and filters, their routing keys, and the header in
// which a message keeps what its MQTT publisher said.
package topic

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// MaxKey is the length of the longest routing or binding key.
	MaxKey = 255
	// MaxLevels is how many levels a filter may have.
	MaxLevels = 200
)

// CheckName refuses what cannot be published to.
func CheckName(name string) error {
	if name == "" {
		return errors.New("the topic is empty")
	}
	if strings.IndexByte(name, '+') >= 0 || strings.IndexByte(name, '#') >= 0 {
		return fmt.Errorf("the topic %.100q holds a wildcard", name)
	}
	return nil
}

// CheckFilter refuses what cannot be subscribed to.
func CheckFilter(filter string) error {
	if filter == "" {
		return errors.New("the topic filter is empty")
	}
	if n := strings.Count(filter, "/") + 1; n > MaxLevels {
		return fmt.Errorf("the topic filter has %d levels, and the limit is %d", n, MaxLevels)
	}
	for rest, more := filter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if (level == "#" && more) || (len(level) > 1 && strings.ContainsAny(level, "+#")) {
			return fmt.Errorf("the topic filter %.100q has a wildcard where none can be", filter)
		}
	}
	return nil
}

// Reserved reports whether a name is out of reach of filters that begin with a wildcard.
func Reserved(name string) bool { return name != "" && name[0] == '$' }

// Match reports whether a valid filter matches a name.
func Match(filter, name string) bool {
	if Reserved(name) && Prefix(filter) == "" {
		return false
	}
	for {
		wanted, filterRest, filterGoesOn := strings.Cut(filter, "/")
		level, nameRest, nameGoesOn := strings.Cut(name, "/")
		switch {
		case wanted == "#":
			return true
		case wanted != "+" && wanted != level:
			return false
		case !filterGoesOn || !nameGoesOn:
			return filterGoesOn == nameGoesOn || filterRest == "#"
		}
		filter, name = filterRest, nameRest
	}
}

// Prefix returns what every name begins with that a valid filter matches.
func Prefix(filter string) string {
	if i := strings.IndexByte(filter, '+'); i >= 0 {
		return filter[:i]
	}
	return strings.TrimSuffix(strings.TrimSuffix(filter, "/#"), "#")
}

func keyByte(c byte) byte {
	switch c {
	case '/':
		return '.'
	case '+':
		return '*'
	}
	return c
}

// AppendKey appends RabbitMQ's key for a name or a filter, at its full length. Several
// names have one key, so it is for other protocols and for permissions, and MQTT's own
// routing goes by the name.
func AppendKey(dst []byte, name string) []byte {
	start := len(dst)
	dst = append(dst, name...)
	for i, c := range dst[start:] {
		dst[start+i] = keyByte(c)
	}
	return dst
}

// Key is AppendKey as a string.
func Key(name string) string { return string(AppendKey(nil, name)) }

// Cut returns as many whole characters of a key as fit in MaxKey.
func Cut(key string) string {
	if len(key) <= MaxKey {
		return key
	}
	n := MaxKey
	for n > 0 && !utf8.RuneStart(key[n]) {
		n--
	}
	return key[:n]
}

// HasKey reports whether key is Cut(Key(name)).
func HasKey(name, key string) bool {
	name = Cut(name)
	if len(name) != len(key) {
		return false
	}
	for i := range len(key) {
		if keyByte(name[i]) != key[i] {
			return false
		}
	}
	return true
}

// AppendName appends the name under which MQTT clients get a message that has only a
// routing key. What a name cannot hold is replaced, since clients would hang up on it.
func AppendName(dst []byte, key string) []byte {
	if key == "" {
		return append(dst, '/')
	}
	for _, r := range key {
		switch r {
		case '.':
			r = '/'
		case '+', '#', 0:
			r = utf8.RuneError
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst
}

// FilterOf returns the filter that a binding key stands for, which may not be valid.
func FilterOf(key string) string { return strings.NewReplacer(".", "/", "*", "+").Replace(key) }
