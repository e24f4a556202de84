package convert

import (
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire10"
)

// maxAnnotationsSize bounds those of a modified outcome, in either form.
const maxAnnotationsSize = 8 << 10

// Annotations is what a consumer adds to a message with the modified outcome.
type Annotations struct {
	encoded []byte // keys and values in turn
	names   map[string]bool
	headers field.Table
}

// NewAnnotations copies a map that has been checked.
func NewAnnotations(m wire10.Value) (*Annotations, *wire10.Error) {
	errLarge := wire10.ResourceLimitExceeded.Errorf("the annotations of a modified outcome take more than %d bytes", maxAnnotationsSize)
	if len(m.Bytes()) > maxAnnotationsSize {
		return nil, errLarge
	}
	a := &Annotations{names: map[string]bool{}}
	c := values{text: copied}
	for items := m.Items(); items.More(); {
		key, v := items.Next(), items.Next()
		name, _ := c.name(key)
		if !strings.HasPrefix(name, "x-") {
			return nil, wire10.InvalidField.Errorf("the annotation '%s' of a modified outcome does not begin with x-", name)
		}
		if !isHeader(name) || isOfDeath(name) || a.names[name] {
			continue // the broker's own
		}
		a.encoded, a.names[name] = v.Append(wire10.AppendSymbol(a.encoded, name)), true
		if value, ok := c.value(v); ok {
			a.headers = append(a.headers, field.Field{Name: name, Value: value})
		}
	}
	if c.spent() || len(field.Append(nil, a.headers)) > maxAnnotationsSize {
		return nil, errLarge
	}
	return a, nil
}

// Growth returns the most that Apply adds to a message.
func (a *Annotations) Growth() int64 {
	const sectionHeads = 32
	return int64(len(a.encoded) + len(field.Append(nil, a.headers)) + sectionHeads)
}

// Apply returns m with the annotations in both its forms, or as it is if it has no room
// for them.
func (a *Annotations) Apply(m message.Message) message.Message {
	p, _ := message.DecodeProperties(m.Properties()) // validated when published
	var headers field.Table
	for _, f := range p.Headers.Value {
		if !a.names[f.Name] {
			headers = append(headers, f)
		}
	}
	p.Headers.Set(append(headers, a.headers...))
	properties := p.Append(nil)

	to := m.Envelope()
	if to.Native.Protocol == message.AMQP10 {
		head, rest := wire10.CutHead(to.Native.Bytes)
		b, mark := wire10.StartDescribed(nil, wire10.DescMessageAnnotations)
		for items := head.Annotations.Items(); items.More(); {
			if key, v := items.Next(), items.Next(); !a.names[string(key.Bytes())] {
				b = v.Append(key.Append(b))
			}
		}
		to.Native.Bytes = append(append(wire10.EndMap(append(b, a.encoded...), mark), head.Bare...), rest...)
	}
	amended, err := message.New(to, properties, m.Body())
	if err != nil || len(properties) > MaxHeadSize || len(to.Native.Bytes) > message.MaxNativeSize {
		return m
	}
	return amended
}
