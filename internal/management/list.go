package management

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/pattern"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	// objectBytes is about what a small object takes as a map.
	objectBytes   = 1 << 10
	filterTimeout = 5 * time.Second
)

// sortKey orders what is absent or has parts first, then numbers, then booleans
// and text. Equal items stay in their order.
type sortKey struct {
	rank, index int32
	number      float64
	text        string
}

func sortKeyOf(v value) sortKey {
	switch v := reflect.ValueOf(v); {
	case v.CanInt():
		return sortKey{rank: 1, number: float64(v.Int())}
	case v.CanUint():
		return sortKey{rank: 1, number: float64(v.Uint())}
	case v.CanFloat():
		return sortKey{rank: 1, number: v.Float()}
	case v.Kind() == reflect.Bool:
		return sortKey{rank: 2, number: oneIf(v.Bool())}
	case v.Kind() == reflect.String:
		return sortKey{rank: 3, text: v.String()}
	}
	return sortKey{}
}

func (a sortKey) compare(b sortKey) int {
	if c := cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.number, b.number)); c != 0 {
		return c
	}
	return cmp.Or(strings.Compare(a.text, b.text), cmp.Compare(a.index, b.index))
}

// listing is a list whose items are small references. They become objects one
// at a time, and only if they are on the page or have to be sorted. Whoever
// gathers the items reserves room for them first.
type listing[T any] struct {
	items  []T
	name   func(T) string
	render func(T) value
	// keep, if not nil, filters the items as the name does.
	keep func(T) bool
	// watch, if not nil, is given the items whose rates are about to be read.
	watch func([]T)
	// itemBytes is set if an item is more than a reference.
	itemBytes int64
}

// list answers with a few objects.
func (r *request) list(all []object) error {
	return listing[object]{
		itemBytes: objectBytes,
		items:     all,
		name:      func(o object) string { name, _ := o["name"].(string); return name },
		render:    func(o object) value { return o },
	}.serve(r)
}

// listEach answers with any number of objects. It holds them all only if it has
// to filter, sort or page them.
func (r *request) listEach(all objects) error {
	if !slices.ContainsFunc([]string{"page", "page_size", "name", "sort", "sort_reverse"}, r.URL.Query().Has) {
		columns := r.columns()
		e := r.newEncoder()
		encodeArray(e, func(yield func(value) bool) { all(func(o object) bool { return yield(columns.pick(o, r.spans)) }) })
		e.text("\n")
		e.finish()
		return nil
	}
	var n int64
	for range all {
		n++
	}
	if err := r.reserve(n * objectBytes); err != nil {
		return err
	}
	return r.list(slices.Collect(all))
}

func listNothing(r *request) error { return r.list(nil) }

// serve filters, sorts and pages as the query says, and writes the answer.
func (l listing[T]) serve(r *request) error {
	page, err := r.number("page", 0, 1, math.MaxInt32)
	if err != nil {
		return err
	}
	size, err := r.number("page_size", defaultPageSize, 1, maxPageSize)
	if err != nil {
		return err
	}
	total := len(l.items)
	if err := l.filter(r); err != nil {
		return err
	}
	if l.keep != nil {
		l.items = slices.DeleteFunc(l.items, func(item T) bool { return r.Context().Err() != nil || !l.keep(item) })
	}
	if by := r.URL.Query().Get("sort"); by != "" {
		l.sort(strings.Split(by, "."), r.spans)
	}
	if r.flag("sort_reverse") {
		slices.Reverse(l.items)
	}

	before, after := "", "\n"
	if page > 0 {
		filtered := len(l.items)
		pages := (filtered + size - 1) / size
		if page > max(pages, 1) {
			return &failure{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", page, size, filtered)}
		}
		l.items = l.items[(page-1)*size : min(page*size, filtered)]
		before, after = fmt.Sprintf(`{"page":%d,"page_size":%d,"page_count":%d,"item_count":%d,"filtered_count":%d,"total_count":%d,"items":`,
			page, size, pages, len(l.items), filtered, total), "}\n"
	}
	if len(l.items) <= maxPageSize {
		l.items = slices.Clone(l.items)
		r.keep(int64(len(l.items)) * max(l.itemBytes, itemBytes))
	}
	l.write(r, before, after)
	return nil
}

func (l *listing[T]) filter(r *request) error {
	text := r.URL.Query().Get("name")
	if text == "" {
		return nil
	}
	lower := strings.ToLower(text)
	matches := func(name string) bool { return strings.Contains(strings.ToLower(name), lower) }
	if r.flag("use_regex") {
		p, err := pattern.Compile("(?i)" + text)
		if err != nil {
			return badRequest("name: %v", err)
		}
		matches = p.Match
	}
	// The request holds a share, and a pattern may be slow on every name.
	deadline := time.Now().Add(filterTimeout)
	late := false
	l.items = slices.DeleteFunc(l.items, func(item T) bool {
		late = late || time.Now().After(deadline)
		return late || r.Context().Err() != nil || !matches(l.name(item))
	})
	if late {
		return badRequest("name: matching took longer than %v", filterTimeout)
	}
	return r.Context().Err()
}

func (l *listing[T]) sort(path []string, wanted spans) {
	if l.watch != nil && mayHoldRates(path) {
		l.watch(l.items)
		l.watch = nil
	}
	keys := make([]sortKey, len(l.items))
	for i, item := range l.items {
		if len(path) == 1 && path[0] == "name" {
			keys[i].text = l.name(item)
		} else {
			v, _ := member(l.render(item), path, wanted)
			keys[i] = sortKeyOf(v)
		}
		keys[i].index = int32(i)
	}
	slices.SortFunc(keys, sortKey.compare)
	sorted := make([]T, len(keys))
	for i, key := range keys {
		sorted[i] = l.items[key.index]
	}
	l.items = sorted
}

func (l *listing[T]) write(r *request, before, after string) {
	columns := r.columns()
	if l.watch != nil && columns.showRates() {
		l.watch(l.items)
	}
	e := r.newEncoder()
	e.text(before)
	encodeArray(e, func(yield func(value) bool) {
		for _, item := range l.items {
			if !yield(columns.pick(l.render(item), r.spans)) {
				return
			}
		}
	})
	e.text(after)
	e.finish()
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
