package stream

import (
	"slices"

	"github.com/settmq/settmq/internal/message"
)

const filterHeader = "x-stream-filter-value"

// Filter says which messages a reader wants. The zero Filter wants all.
type Filter struct {
	Values []string
	// Unfiltered lets messages through that have no value or, as in RabbitMQ, an empty one.
	Unfiltered bool
}

// Wants reports whether m passes.
func (f *Filter) Wants(m message.Message) bool {
	if f.Values == nil {
		return true
	}
	v, _ := m.Header(filterHeader)
	value, ok := v.AsString()
	return (ok && slices.Contains(f.Values, value)) || (value == "" && f.Unfiltered)
}
