package field

import (
	"fmt"
	"slices"
)

// Field is a named value. A name holds at most MaxName bytes.
type Field struct {
	Name  string
	Value Value
}

// Table is a list of fields in wire order. The protocol allows a name to
// repeat; the first field of that name is the one that counts.
type Table []Field

// Get returns the value of the named field.
func (t Table) Get(name string) (Value, bool) {
	if i := t.index(name); i >= 0 {
		return t[i].Value, true
	}
	return Value{}, false
}

// With returns a copy of t in which name has the value v: in its old place, or
// else at the end.
func (t Table) With(name string, v Value) Table {
	i := t.index(name)
	if i < 0 {
		i = len(t)
	}
	return slices.Insert(t.Without(name), i, Field{name, v})
}

// Without returns a copy of t that has no field of that name.
func (t Table) Without(name string) Table {
	rest := make(Table, 0, len(t)+1) // With fills the spare slot
	for i := range t {
		if t[i].Name != name {
			rest = append(rest, t[i])
		}
	}
	return rest
}

func (t Table) index(name string) int {
	for i := range t {
		if t[i].Name == name {
			return i
		}
	}
	return -1
}

// Check reports whether t survives Append and Decode. A decoded table always
// does; one built from other input, such as JSON, may hold a name that is too
// long or be nested too deeply.
func (t Table) Check() error { return Nested(t).check(0) }

func (v Value) check(depth int) error {
	if (v.kind == KindTable || v.kind == KindArray) && depth == MaxDepth {
		return errTooDeep
	}
	for _, f := range v.table {
		if len(f.Name) > MaxName {
			return fmt.Errorf("field name of %d bytes is longer than %d", len(f.Name), MaxName)
		}
		if err := f.Value.check(depth + 1); err != nil {
			return err
		}
	}
	for _, item := range v.array {
		if err := item.check(depth + 1); err != nil {
			return err
		}
	}
	return nil
}
