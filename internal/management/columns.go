package management

import (
	"encoding/json"
	"strings"
)

// lazy is a member that costs something, and is worked out only if it is shown
// or sorted by.
type lazy func() any

func (l lazy) MarshalJSON() ([]byte, error) { return json.Marshal(l()) }

// member returns what a dotted path leads to.
func member(o object, path []string) (any, bool) {
	v, ok := o[path[0]]
	if l, isLazy := v.(lazy); isLazy {
		v = l()
	}
	if len(path) == 1 {
		return v, ok
	}
	inner, _ := v.(object)
	return member(inner, path[1:])
}

// columns is the dotted paths that a request asks for; nil is everything.
type columns [][]string

func (r *request) columns() (c columns) {
	for path := range strings.SplitSeq(r.URL.Query().Get("columns"), ",") {
		if path != "" {
			c = append(c, strings.Split(path, "."))
		}
	}
	return c
}

func (c columns) pick(o object) object {
	if c == nil {
		return o
	}
	picked := object{}
	for _, path := range c {
		v, ok := member(o, path)
		if !ok {
			continue
		}
		into := picked
		for _, name := range path[:len(path)-1] {
			inner, ok := into[name].(object)
			if !ok {
				inner = object{}
				into[name] = inner
			}
			into = inner
		}
		into[path[len(path)-1]] = v
	}
	return picked
}
