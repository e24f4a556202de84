package convert

import (
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/wire10"
)

// defaultPriority is that of a message whose header names none.
const defaultPriority = 4

// Source has a selector see a message's sections, where the common form has less or is
// coarser. It implements selector.Source.
type Source struct{}

// Name implements selector.Source.
func (Source) Name() string { return "amqp10" }

// Read implements selector.Source.
func (Source) Read(m message.Message, f *selector.Fields) {
	if f.WantsProperties() && !m.ShallowProperties().Priority.Present {
		f.SetProperty(selector.Priority, selector.Uint(defaultPriority))
	}
	native := m.Native()
	if native.Protocol != message.AMQP10 {
		return
	}
	head, _ := wire10.CutHead(native.Bytes)
	items := head.Properties.Items()
	for p := selector.MessageID; f.WantsProperties() && p <= selector.ReplyToGroupID && items.More(); p++ {
		v, ok := selectorValue(items.Next(), alias)
		f.SetProperty(p, v)
		if ok && p == selector.Subject && v != (selector.Value{}) {
			f.SetProperty(selector.Type, v) // JMS clients put JMSType there
		}
	}
	for items = head.ApplicationProperties.Items(); f.WantsHeaders() && items.More(); {
		name := items.Next()
		if v, ok := selectorValue(items.Next(), alias); ok {
			f.SetHeader(name.Bytes(), v)
		}
	}
}

// SelectorValue returns a copy of a simple value, for a selector to compare with.
func SelectorValue(v wire10.Value) (selector.Value, bool) { return selectorValue(v, copied) }

func selectorValue(v wire10.Value, text func([]byte) string) (selector.Value, bool) {
	if n, ok := v.Unsigned(); ok {
		return selector.Uint(n), true
	}
	if n, ok := v.Integer(); ok {
		return selector.Int(n), true
	}
	if f, ok := v.Float(); ok {
		return selector.Float(f), true
	}
	switch v.Type() {
	case wire10.Bool:
		return selector.Bool(v.Bool()), true
	case wire10.String, wire10.Symbol, wire10.Binary, wire10.UUID:
		return selector.Text(text(v.Bytes())), true
	}
	return selector.Value{}, v.IsNull()
}
