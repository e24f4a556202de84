package definitions

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/field"
)

// valueOf reads JSON as RabbitMQ does: a number with neither a fraction nor an
// exponent is an integer, and any other a double.
func valueOf(raw json.RawMessage) (field.Value, error) {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	var decoded any
	if err := d.Decode(&decoded); err != nil {
		return field.Value{}, err
	}
	v, err := convert(decoded)
	if t, ok := v.AsTable(); ok && err == nil {
		err = t.Check()
	}
	return v, err
}

func convert(decoded any) (v field.Value, err error) {
	switch d := decoded.(type) {
	case bool:
		return field.Bool(d), nil
	case string:
		return field.String(d), nil
	case json.Number:
		if n, err := d.Int64(); err == nil {
			return field.Int(n), nil
		}
		if f, err := d.Float64(); err == nil && strings.ContainsAny(d.String(), ".eE") {
			return field.Float(f), nil
		}
		return v, fmt.Errorf("the number %.60s is out of range", d)
	case []any:
		values := make([]field.Value, len(d))
		for i := 0; i < len(d) && err == nil; i++ {
			values[i], err = convert(d[i])
		}
		return field.Array(values...), err
	case map[string]any:
		var t field.Table
		for _, name := range slices.Sorted(maps.Keys(d)) {
			if v, err = convert(d[name]); err != nil {
				return v, err
			}
			t = append(t, field.Field{Name: name, Value: v})
		}
		return field.Nested(t), nil
	}
	return field.Void(), nil
}

// Map is a JSON object on its way out.
type Map = map[string]any

// TableMap returns t in the form that JSON shows it in.
func TableMap(t field.Table) Map {
	m := make(Map, len(t))
	for _, f := range slices.Backward(t) { // the first of a name counts
		m[f.Name] = plain(f.Value)
	}
	return m
}

// Text returns s if JSON can carry it, and otherwise RabbitMQ's stand-in.
func Text(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return "Not UTF-8, base64 is: " + base64.StdEncoding.EncodeToString([]byte(s))
}

func plain(v field.Value) any {
	if s, ok := v.AsString(); ok {
		return Text(s)
	}
	if n, ok := v.AsInt(); ok {
		return n
	}
	if b, ok := v.AsBool(); ok {
		return b
	}
	if seconds, ok := v.AsTimestamp(); ok {
		return seconds
	}
	if f, ok := v.AsFloat(); ok {
		return fraction(f)
	}
	if scale, digits, ok := v.AsDecimal(); ok {
		return fraction(float64(digits) / math.Pow10(int(scale)))
	}
	if t, ok := v.AsTable(); ok {
		return TableMap(t)
	}
	if values, ok := v.AsArray(); ok {
		list := make([]any, len(values))
		for i := range values {
			list[i] = plain(values[i])
		}
		return list
	}
	return nil
}

// fraction keeps a double from being read back as an integer, which a headers
// exchange would not match.
func fraction(f float64) any {
	text := strconv.FormatFloat(f, 'g', -1, 64)
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return text
	case !strings.ContainsAny(text, ".e"):
		text += ".0"
	}
	return json.Number(text)
}
