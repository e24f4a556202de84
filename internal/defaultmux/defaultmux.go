// Package defaultmux keeps the broker's dependencies from serving anything on
// the default HTTP mux of a program that embeds it. It is imported for that effect.
//
// Badger imports expvar, which registers /debug/vars there:
// the command line, passwords included, for anybody who asks. A mux cannot forget
// a route, and a fresh mux would lose the routes of packages that were initialized
// earlier. So the handler is replaced where it lies.
package defaultmux

import (
	"expvar"
	"net/http"
	"reflect"
	"strings"
)

const (
	varsPath    = "/debug/vars"
	varsPattern = "GET " + varsPath
)

func init() {
	mux := http.DefaultServeMux
	if handler := findHandler(reflect.ValueOf(mux), map[uintptr]bool{}); handler != nil {
		*handler = vars{mux}
	}
}

// findHandler returns where a mux holds the handler of varsPattern. It relies on
// three names of fields in net/http, and finds nothing if those have changed.
func findHandler(v reflect.Value, seen map[uintptr]bool) *http.Handler {
	var parts []reflect.Value
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() && !seen[v.Pointer()] {
			seen[v.Pointer()] = true
			parts = append(parts, v.Elem())
		}
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			parts = append(parts, element)
		}
	case reflect.Struct:
		handler := v.FieldByName("handler")
		if handler.CanAddr() && handler.Type() == reflect.TypeFor[http.Handler]() && patternOf(v) == varsPattern {
			return (*http.Handler)(handler.Addr().UnsafePointer())
		}
		for i := range v.NumField() {
			parts = append(parts, v.Field(i))
		}
	}
	for _, part := range parts {
		if handler := findHandler(part, seen); handler != nil {
			return handler
		}
	}
	return nil
}

func patternOf(route reflect.Value) string {
	pattern := reflect.Indirect(route.FieldByName("pattern"))
	if pattern.Kind() != reflect.Struct {
		return ""
	}
	return pattern.FieldByName("str").String()
}

// vars stands in for expvar's handler. Whether the program imports expvar too
// cannot be known, so it counts as asking that it has published a variable, or has
// a route of its own for the path.
type vars struct{ mux *http.ServeMux }

func (v vars) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if hostPublishes() {
		expvar.Handler().ServeHTTP(w, r)
		return
	}
	// With a method that no route names, the mux passes over this one.
	other := r.Clone(r.Context())
	other.Method = "OTHER"
	if handler, pattern := v.mux.Handler(other); pattern != "" {
		handler.ServeHTTP(w, r)
		return
	}
	http.NotFound(w, r)
}

func hostPublishes() (found bool) {
	expvar.Do(func(v expvar.KeyValue) {
		found = found || v.Key != "cmdline" && v.Key != "memstats" && !strings.HasPrefix(v.Key, "badger_")
	})
	return found
}
