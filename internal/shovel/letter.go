package shovel

import (
	"slices"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// letter is a message on its way from one end to the other. Its bytes are never written to.
type letter struct {
	exchange, key    string
	properties, body []byte
	// native is dropped when the properties change, since it would contradict them.
	native      message.Native
	redelivered bool
	// counted says that its source has counted an earlier delivery as failed.
	counted bool
	// vouched says that this broker has checked its user_id.
	vouched bool
	// forQueue says that it is a fault if it reaches none. The queue is the key, or is bound to the exchange.
	forQueue bool
	// sent says that the destination has it, or is not to get it.
	sent bool

	tag   uint64 // at the source
	bytes int64  // that it took there
}

// ofOneDelivery are headers that say nothing of the message itself.
var ofOneDelivery = []string{"x-delivery-count", "x-acquired-count"}

func (l *letter) hasHeader(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return l.header(name).Kind() != field.KindVoid })
}

func (l *letter) header(name string) field.Value {
	summary, _ := message.Scan(l.properties) // a broker has checked them
	v, _ := field.Lookup(summary.Headers, name)
	return v
}

func (l *letter) setHeader(name string, v field.Value) {
	l.properties, l.native = message.AppendWithHeader(make([]byte, 0, len(l.properties)+256), l.properties, name, v), message.Native{}
}

// prependTo adds a table to the front of a header that lists them.
func (l *letter) prependTo(name string, t field.Table) {
	earlier, _ := l.header(name).AsArray()
	l.setHeader(name, field.Array(slices.Concat([]field.Value{field.Nested(t)}, earlier)...))
}

func (l *letter) change(edit func(*message.Properties)) {
	p, _ := message.DecodeProperties(l.properties) // a broker has checked them
	edit(&p)
	l.properties, l.native = p.Append(nil), message.Native{}
}

func (l *letter) dropHeaders(names ...string) {
	if !l.hasHeader(names...) {
		return
	}
	l.change(func(p *message.Properties) {
		p.Headers.Value = slices.DeleteFunc(p.Headers.Value, func(f field.Field) bool { return slices.Contains(names, f.Name) })
		p.Headers.Present = len(p.Headers.Value) > 0
	})
}

func (l *letter) dropUserID() {
	if summary, _ := message.Scan(l.properties); summary.UserID != nil {
		l.change(func(p *message.Properties) { p.UserID.Clear() })
	}
}

func text(name, value string) field.Field { return field.Field{Name: name, Value: field.String(value)} }
