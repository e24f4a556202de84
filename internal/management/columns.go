package management

import (
	"slices"
	"strings"
)

// member returns what a dotted path leads to.
func member(v value, path []string, wanted spans) (_ value, found bool) {
	for _, name := range path {
		switch o := v.(type) {
		case object:
			v, found = o[name]
		case computed:
			v, found = o.member(name)
		case change:
			v, found = float64(o.rate), true
			if name != "rate" {
				sampled, _ := o.shown(wanted).(object)
				v, found = sampled[name]
			}
		case rate:
			v, found = float64(o), name == "rate"
		default:
			found = false
		}
		if !found {
			return nil, false
		}
		if l, isLazy := v.(lazy); isLazy {
			v = l()
		}
	}
	return v, true
}

// mayHoldRates reports whether there can be a rate at or below a path.
func mayHoldRates(path []string) bool {
	last := path[len(path)-1]
	return last == "rate" || (len(path) > 1 && strings.HasSuffix(path[len(path)-2], detailsSuffix)) ||
		strings.HasSuffix(last, detailsSuffix) || slices.Contains([]string{"message_stats", "queue_totals", "churn_rates"}, last)
}

// columns is the dotted paths that a request asks for; nil is everything.
type columns [][]string

func (r *request) columns() (c columns) {
	for path := range strings.SplitSeq(r.URL.Query().Get("columns"), ",") {
		if path != "" {
			c = append(c, strings.Split(path, "."))
		}
	}
	// A path inside another adds nothing, and one that is given twice would be
	// worked out twice.
	slices.SortFunc(c, slices.Compare)
	var outer []string
	return slices.DeleteFunc(c, func(path []string) bool {
		inside := outer != nil && len(path) >= len(outer) && slices.Equal(path[:len(outer)], outer)
		if !inside {
			outer = path
		}
		return inside
	})
}

func (c columns) showRates() bool { return c == nil || slices.ContainsFunc(c, mayHoldRates) }

func (c columns) pick(o value, wanted spans) value {
	if c == nil {
		return o
	}
	picked := object{}
	for _, path := range c {
		v, ok := member(o, path, wanted)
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
