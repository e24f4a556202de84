package management

import (
	"bufio"
	"cmp"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/pattern"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
)

// sortKey orders what is absent first, then numbers and booleans, then text.
type sortKey struct {
	rank   int
	number float64
	text   string
}

func sortKeyOf(v any) sortKey {
	switch value := reflect.ValueOf(v); {
	case !value.IsValid():
		return sortKey{}
	case value.CanInt():
		return sortKey{rank: 1, number: float64(value.Int())}
	case value.CanUint():
		return sortKey{rank: 1, number: float64(value.Uint())}
	case value.CanFloat():
		return sortKey{rank: 1, number: value.Float()}
	}
	return sortKey{rank: 2, text: fmt.Sprint(v)}
}

// listing is a list whose items become objects one at a time, and only if they
// are on the page or have to be sorted.
type listing[T any] struct {
	items  []T
	name   func(T) string
	render func(T) object
	// prepare, if not nil, is given the items that are about to be rendered.
	prepare func([]T)
	// counts, if not nil, are members to sort by that need no rendering.
	counts func(T) []count
}

// list answers with objects that are cheap to have all at once.
func (r *request) list(objects []object) error {
	return listing[object]{
		items:  objects,
		name:   func(o object) string { name, _ := o["name"].(string); return name },
		render: func(o object) object { return o },
	}.serve(r)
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
	if by := r.URL.Query().Get("sort"); by != "" {
		l.sort(strings.Split(by, "."))
	}
	if r.flag("sort_reverse") {
		slices.Reverse(l.items)
	}

	before, after := "[", "]\n"
	if page > 0 {
		filtered := len(l.items)
		pages := (filtered + size - 1) / size
		if page > max(pages, 1) {
			return &failure{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", page, size, filtered)}
		}
		l.items = l.items[(page-1)*size : min(page*size, filtered)]
		before, after = fmt.Sprintf(`{"page":%d,"page_size":%d,"page_count":%d,"item_count":%d,"filtered_count":%d,"total_count":%d,"items":[`,
			page, size, pages, len(l.items), filtered, total), "]}\n"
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
	l.items = slices.DeleteFunc(l.items, func(item T) bool { return r.Context().Err() != nil || !matches(l.name(item)) })
	return r.Context().Err()
}

// quickKey returns how to sort by path without rendering, or nil.
func (l *listing[T]) quickKey(path []string) func(T) sortKey {
	switch {
	case len(path) > 1 || len(l.items) == 0:
	case path[0] == "name":
		return func(item T) sortKey { return sortKey{text: l.name(item)} }
	case l.counts != nil:
		if i := slices.IndexFunc(l.counts(l.items[0]), func(c count) bool { return c.name == path[0] }); i >= 0 {
			return func(item T) sortKey { return sortKey{number: float64(l.counts(item)[i].value)} }
		}
	}
	return nil
}

func (l *listing[T]) sort(path []string) {
	type keyed struct {
		sortKey
		item T
	}
	keyOf := l.quickKey(path)
	if keyOf == nil {
		if l.prepare != nil {
			l.prepare(l.items)
			l.prepare = nil
		}
		keyOf = func(item T) sortKey {
			v, _ := member(l.render(item), path)
			return sortKeyOf(v)
		}
	}
	all := make([]keyed, len(l.items))
	for i, item := range l.items {
		all[i] = keyed{keyOf(item), item}
	}
	slices.SortStableFunc(all, func(a, b keyed) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.number, b.number), strings.Compare(a.text, b.text))
	})
	for i := range all {
		l.items[i] = all[i].item
	}
}

func (l *listing[T]) write(r *request, before, after string) {
	if l.prepare != nil {
		l.prepare(l.items)
	}
	r.w.Header().Set("Content-Type", "application/json")
	out, columns := bufio.NewWriterSize(r.w, 32<<10), r.columns()
	_, _ = out.WriteString(before) // an error stays with out, and ends the loop
	var encoded []byte
	for i, item := range l.items {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		var err error
		if encoded, err = appendObject(encoded[:0], columns.pick(l.render(item))); err == nil {
			_, err = out.Write(encoded)
		}
		if err != nil {
			panic(http.ErrAbortHandler)
		}
	}
	_, _ = out.WriteString(after)
	_ = out.Flush()
}
