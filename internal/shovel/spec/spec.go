// Package spec reads the parameters that define shovels, federation and a live move, with
// RabbitMQ's keys and defaults. No error repeats a value, since that may hold a password.
package spec

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/field"
)

// The components of the parameters.
const (
	ShovelComponent   = "shovel"
	UpstreamComponent = "federation-upstream"
	SetComponent      = "federation-upstream-set"
	MoveComponent     = "settmq-move"
)

// Check checks the value of a parameter in a vhost, and returns the URIs in it.
func Check(component, vhost string, value field.Value) ([]URI, error) {
	switch component {
	case ShovelComponent:
		s, err := ParseShovel(value)
		return slices.Concat(s.Source.URIs, s.Destination.URIs), err
	case UpstreamComponent:
		u, err := ParseUpstream(vhost, value, nil)
		return u.URIs, err
	case SetComponent:
		_, err := ParseSet(value)
		return nil, err
	case MoveComponent:
		m, err := ParseMove(vhost, value)
		return m.URIs, err
	}
	return nil, fmt.Errorf("parameters of the component %s are not supported", component)
}

// Flow is how any link takes its messages.
type Flow struct {
	Prefetch int
	// AckFirst says that the source is not made to wait for the destination's confirm.
	AckFirst       bool
	ReconnectDelay time.Duration
}

// keys reads an object. It remembers the faults, and which keys were asked for. A key that is
// null counts as absent.
type keys struct {
	table  field.Table
	asked  []string
	faults []error
}

func keysOf(v field.Value) *keys {
	t, ok := asTable(v)
	k := &keys{table: t}
	if !ok {
		k.failf("the value must be an object")
	}
	return k
}

// asTable allows for RabbitMQ's writing an empty object as [].
func asTable(v field.Value) (field.Table, bool) {
	if items, ok := v.AsArray(); ok && len(items) == 0 {
		return nil, true
	}
	return v.AsTable()
}

func (k *keys) failf(format string, args ...any) {
	k.faults = append(k.faults, fmt.Errorf(format, args...))
}

// get returns the first that is present of a key's names, which are its present and its former ones.
func (k *keys) get(names ...string) (v field.Value, name string, present bool) {
	k.asked = append(k.asked, names...)
	for _, name := range names {
		if v, _ := k.table.Get(name); v.Kind() != field.KindVoid {
			return v, name, true
		}
	}
	return v, names[0], false
}

// err returns the first fault. A mistyped key comes before what follows from it.
func (k *keys) err() error {
	for _, f := range k.table {
		if !slices.Contains(k.asked, f.Name) {
			return fmt.Errorf("there is no key %q", Redact(f.Name))
		}
	}
	if len(k.faults) > 0 {
		return k.faults[0]
	}
	return nil
}

// name returns a short string, or nil.
func (k *keys) name(key string) *string {
	v, _, present := k.get(key)
	if !present {
		return nil
	}
	text, ok := v.AsString()
	if !ok || len(text) > field.MaxName {
		k.failf("%s must be a string of at most %d bytes", key, field.MaxName)
	}
	return &text
}

func (k *keys) text(key string) string {
	if text := k.name(key); text != nil {
		return *text
	}
	return ""
}

// oneOf returns the first of the choices if the key is absent.
func (k *keys) oneOf(key string, choices ...string) string {
	text := k.name(key)
	if text == nil {
		return choices[0]
	}
	if !slices.Contains(choices, *text) {
		k.failf("%s must be one of %s", key, strings.Join(choices, ", "))
	}
	return *text
}

func (k *keys) flag(names ...string) bool {
	v, name, present := k.get(names...)
	on, ok := v.AsBool()
	if present && !ok {
		k.failf("%s must be true or false", name)
	}
	return on
}

func (k *keys) number(otherwise, most int64, names ...string) int64 {
	v, name, present := k.get(names...)
	if !present {
		return otherwise
	}
	n, ok := v.AsInt()
	if f, isFloat := v.AsFloat(); isFloat && f == math.Trunc(f) {
		n, ok = v.AsLooseInt()
	}
	if !ok || n < 0 || n > most {
		k.failf("%s must be a whole number from 0 to %d", name, most)
	}
	return n
}

func (k *keys) seconds(key string, otherwise time.Duration) time.Duration {
	const most = math.MaxInt32
	v, _, present := k.get(key)
	if !present {
		return otherwise
	}
	seconds, ok := v.AsFloat()
	if n, whole := v.AsInt(); whole {
		seconds, ok = float64(n), true
	}
	if !ok || !(seconds >= 0 && seconds <= most) {
		k.failf("%s must be a number of seconds from 0 to %d", key, most)
		return 0
	}
	return time.Duration(seconds * float64(time.Second))
}

func (k *keys) object(names ...string) field.Table {
	v, name, present := k.get(names...)
	t, ok := asTable(v)
	if present && !ok {
		k.failf("%s must be an object", name)
	}
	return t
}

func (k *keys) uris(key, defaultVHost string) (uris []URI) {
	v, _, present := k.get(key)
	items, isList := v.AsArray()
	if !isList {
		items = []field.Value{v}
	}
	if !present || len(items) == 0 {
		k.failf("%s is missing", key)
		return nil
	}
	for _, item := range items {
		text, _ := item.AsString()
		u, err := ParseURI(text, defaultVHost)
		if err != nil {
			k.failf("%s %w", key, err)
		}
		uris = append(uris, u)
	}
	return uris
}

func (k *keys) flow(prefetchNames ...string) Flow {
	f := Flow{
		Prefetch:       int(min(k.number(1000, math.MaxInt64, prefetchNames...), math.MaxUint16)),
		AckFirst:       k.oneOf("ack-mode", "on-confirm", "on-publish", "no-ack") != "on-confirm",
		ReconnectDelay: k.seconds("reconnect-delay", 5*time.Second),
	}
	if f.Prefetch == 0 { // no limit
		f.Prefetch = math.MaxUint16
	}
	return f
}
