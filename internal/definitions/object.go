// Package definitions owns the JSON forms that RabbitMQ gives to users, vhosts,
// policies and topology, alone in a request or together in a definitions file.
package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/pattern"
)

// Object reads the members of a JSON object, and remembers the first fault.
// It takes booleans and numbers as strings too, which is how rabbitmqadmin
// sends them. A member that is null counts as absent.
type Object struct {
	members map[string]span
	err     error
	notes   []string
}

// span is a json.RawMessage that is a part of the text being read, and no copy.
// That text is never changed.
type span []byte

func (s *span) UnmarshalJSON(text []byte) error {
	*s = text
	return nil
}

// Decode reads a JSON object, with or without a byte order mark. It keeps data.
func Decode(data []byte) (o *Object, err error) {
	if !utf8.Valid(data) { // it may be UTF-16
		if data, _, err = transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data); err != nil {
			return nil, errors.New("not JSON: the text is not UTF-8")
		}
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	o = &Object{}
	err = json.Unmarshal(data, &o.members)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("not JSON: line %d: %w", 1+bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	if err != nil || o.members == nil {
		return nil, errors.New("expected a JSON object")
	}
	return o, nil
}

// Err returns the first fault that reading has met.
func (o *Object) Err() error { return o.err }

// Fail records a fault, unless err is nil or there is one already.
func (o *Object) Fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// Notes returns what reading has taken in another way than it was written.
func (o *Object) Notes() []string { return o.notes }

func (o *Object) note(format string, args ...any) {
	o.notes = append(o.notes, fmt.Sprintf(format, args...))
}

func (o *Object) mistyped(name, want string) {
	o.Fail(fmt.Errorf("%s must be %s, not %.60s", name, want, o.members[name]))
}

// Raw returns a member as it was written, or nil.
func (o *Object) Raw(name string) json.RawMessage {
	if raw := o.members[name]; string(raw) != "null" {
		return json.RawMessage(raw)
	}
	return nil
}

// Has reports whether the member is present.
func (o *Object) Has(name string) bool { return o.Raw(name) != nil }

// Mentions is Has for a member that may be null.
func (o *Object) Mentions(name string) bool { return o.members[name] != nil }

// Require makes each of the members that is absent a fault.
func (o *Object) Require(names ...string) {
	for _, name := range names {
		if !o.Has(name) {
			o.Fail(fmt.Errorf("%s is missing", name))
		}
	}
}

// Text returns a string, or "".
func (o *Object) Text(name string) (s string) {
	if raw := o.Raw(name); raw != nil && json.Unmarshal(raw, &s) != nil {
		o.mistyped(name, "a string")
	}
	return s
}

// Bytes is Text for what may be long. It makes no copy if it needs none.
func (o *Object) Bytes(name string) []byte {
	if raw := o.Raw(name); raw != nil && raw[0] == '"' && !bytes.Contains(raw, []byte(`\`)) {
		return raw[1 : len(raw)-1]
	}
	return []byte(o.Text(name))
}

func (o *Object) bare(name string) string { return strings.Trim(string(o.Raw(name)), `"`) }

// Bool returns a boolean, or otherwise if it is absent.
func (o *Object) Bool(name string, otherwise bool) bool {
	if !o.Has(name) {
		return otherwise
	}
	text := o.bare(name)
	if text != "true" && text != "false" {
		o.mistyped(name, "true or false")
	}
	return text == "true"
}

// Int returns a whole number, which may be written as 1.0 or 1e3, or 0.
func (o *Object) Int(name string) int64 {
	n, exact := o.rounded(name)
	if !exact {
		o.mistyped(name, "a whole number")
	}
	return n
}

// rounded returns the whole number nearest to a number, or 0.
func (o *Object) rounded(name string) (n int64, exact bool) {
	const preciseUpTo = 1 << 53
	if n, err := strconv.ParseInt(o.bare(name), 10, 64); err == nil || !o.Has(name) {
		return n, true
	}
	f, err := strconv.ParseFloat(o.bare(name), 64)
	if err != nil || !json.Valid([]byte(o.bare(name))) || math.Abs(f) > preciseUpTo {
		o.mistyped(name, "a whole number")
		return 0, false
	}
	return int64(math.Round(f)), f == math.Round(f)
}

// List returns an array of strings, which may be one string with commas.
func (o *Object) List(name string) (list []string) {
	var joined string
	switch raw := o.Raw(name); {
	case raw == nil:
	case json.Unmarshal(raw, &joined) == nil:
		list = strings.Split(joined, ",")
	case json.Unmarshal(raw, &list) != nil:
		o.mistyped(name, "an array of strings")
	}
	for i := range list {
		list[i] = strings.TrimSpace(list[i])
	}
	return slices.DeleteFunc(list, func(item string) bool { return item == "" })
}

// Pattern returns a regular expression.
func (o *Object) Pattern(name string) pattern.Pattern {
	p, err := pattern.Compile(o.Text(name))
	if err != nil {
		o.Fail(fmt.Errorf("%s: %w", name, err))
	}
	return p
}

// absentObject allows for RabbitMQ's writing an empty object as [].
func (o *Object) absentObject(name string) bool {
	raw := o.Raw(name)
	return raw == nil || (raw[0] == '[' && len(bytes.TrimSpace(raw[1:])) == 1)
}

// object returns the text of a member that should be an object. rabbitmqctl
// exports some as arrays of pairs.
func (o *Object) object(name string) json.RawMessage {
	raw := o.Raw(name)
	var pairs [][]span
	if raw[0] != '[' || json.Unmarshal(raw, &pairs) != nil {
		return raw
	}
	members := make([][]byte, len(pairs))
	for i, pair := range pairs {
		if len(pair) != 2 || pair[0][0] != '"' {
			return raw
		}
		members[i] = slices.Concat(pair[0], span(":"), pair[1])
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}

// Nested hands read a member that is an object, or an empty one if it is absent.
func (o *Object) Nested(name string, read func(*Object)) {
	inner := &Object{}
	if !o.absentObject(name) && json.Unmarshal(o.object(name), &inner.members) != nil {
		o.mistyped(name, "an object")
	}
	read(inner)
	o.notes = append(o.notes, inner.notes...)
	if inner.err != nil {
		o.Fail(fmt.Errorf("%s: %w", name, inner.err))
	}
}

// Table returns an object as a field table.
func (o *Object) Table(name string) field.Table {
	if o.absentObject(name) {
		return nil
	}
	if err := CheckValues(CountValues(o.Raw(name))); err != nil {
		o.Fail(fmt.Errorf("%s: %w", name, err))
		return nil
	}
	v, err := valueOf(o.object(name))
	t, isTable := v.AsTable()
	switch {
	case err != nil:
		o.Fail(fmt.Errorf("%s: %w", name, err))
	case !isTable:
		o.mistyped(name, "an object")
	}
	return t
}
