package binding

import (
	"testing"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

func TestUpstreamStopsWhatHasComeTooFarOrBeenThere(t *testing.T) {
	text := func(name, value string) field.Field { return field.Field{Name: name, Value: field.String(value)} }
	hop := func(cluster, vhost string) field.Value {
		return field.Nested(field.Table{text("cluster-name", cluster), text("vhost", vhost)})
	}
	arguments := field.Table{text("x-downstream-name", "east"), text("x-downstream-vhost", "shop")}
	for _, bad := range []field.Table{arguments, arguments.With("x-max-hops", field.String("2"))} {
		if _, err := NewUpstream[int](bad); err == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
	index, err := NewUpstream[int](arguments.With("x-max-hops", field.Int(2)))
	if err != nil {
		t.Fatal(err)
	}
	index.Add(Binding[int]{Value: 1})
	plain, _ := message.New(message.Envelope{}, nil, nil)
	for _, c := range []struct {
		header  field.Value
		matches int
	}{
		{field.Void(), 1},
		{field.String("no list"), 1},
		{field.Array(hop("west", "shop")), 1},
		{field.Array(hop("east", "other")), 1},
		{field.Array(field.Int(1)), 1},
		{field.Array(hop("east", "shop")), 0},
		{field.Array(hop("west", "shop"), hop("north", "shop")), 0},
	} {
		if got := index.Match(nil, plain.WithHeader("x-received-from", c.header), nil); len(got) != c.matches {
			t.Errorf("%v matched %d bindings, not %d", c.header, len(got), c.matches)
		}
	}
}
