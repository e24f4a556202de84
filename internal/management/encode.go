package management

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// appendJSON appends what json.Marshal would. Lists are mostly maps of numbers,
// which encoding/json walks by reflection, and that was most of a list's cost.
func appendJSON(b []byte, v any) ([]byte, error) {
	switch v := v.(type) {
	case lazy:
		return appendJSON(b, v())
	case object:
		return appendObject(b, v)
	case int:
		return strconv.AppendInt(b, int64(v), 10), nil
	case int64:
		return strconv.AppendInt(b, v, 10), nil
	case float64: // a rate, which is finite
		return strconv.AppendFloat(b, v, 'f', -1, 64), nil
	case bool:
		return strconv.AppendBool(b, v), nil
	case string:
		return appendString(b, v), nil
	}
	encoded, err := json.Marshal(v)
	return append(b, encoded...), err
}

func appendString(b []byte, s string) []byte {
	if strings.ContainsFunc(s, func(r rune) bool {
		return r < ' ' || r > '~' || r == '"' || r == '\\' || r == '<' || r == '>' || r == '&'
	}) {
		encoded, _ := json.Marshal(s) // a string always encodes
		return append(b, encoded...)
	}
	return append(append(append(b, '"'), s...), '"')
}

func appendObject(b []byte, o object) (_ []byte, err error) {
	names := make([]string, 0, 40)
	for name := range o {
		names = append(names, name)
	}
	slices.Sort(names)
	b = append(b, '{')
	for i := 0; i < len(names) && err == nil; i++ {
		if i > 0 {
			b = append(b, ',')
		}
		b, err = appendJSON(append(appendString(b, names[i]), ':'), o[names[i]])
	}
	return append(b, '}'), err
}
