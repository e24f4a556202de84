package amqp10

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// maxConditions bounds the filters of a link, and the entries of a property filter.
const maxConditions = 64

// streamArguments has the consumer argument for each of RabbitMQ's filters on streams.
var streamArguments = map[string]string{
	"rabbitmq:stream-offset-spec":      "x-stream-offset",
	"rabbitmq:stream-filter":           "x-stream-filter",
	"rabbitmq:stream-match-unfiltered": "x-stream-match-unfiltered",
}

// readWishes gives a subscription the arguments and the selector that a link asks for with
// its filters and properties. The specification lets a broker pass over a filter and say so
// in its answer, but few clients look, so a filter that cannot be applied refuses the link.
func readWishes(sub *session.Subscription, filters, properties wire10.Value) error {
	asked, err := convert.Table(properties)
	if err != nil {
		return malformed(err)
	}
	for _, f := range asked {
		if f.Name == "rabbitmq:priority" {
			f.Name = "x-priority"
		}
		if strings.HasPrefix(f.Name, "x-") {
			sub.Arguments = append(sub.Arguments, f)
		}
	}

	argument, err := selector.FromArguments(sub.Arguments)
	if err != nil {
		return wire10.InvalidField.Errorf("bad link property '%s': %v", selector.Argument, err)
	}
	conditions := []*selector.Selector{argument}
	for n, items := 0, filters.Items(); items.More(); n++ {
		name, _ := items.Next().Text()
		condition, err := readFilter(sub, name, items.Next())
		if err == nil && n == maxConditions {
			err = fmt.Errorf("a link has at most %d filters", maxConditions)
		}
		if err != nil {
			return wire10.InvalidField.Errorf("bad filter '%s': %v", name, err)
		}
		conditions = append(conditions, condition)
	}
	all, err := selector.All(conditions...)
	if err != nil {
		return wire10.InvalidField.Errorf("bad filters: %v", err)
	}
	if all != argument {
		sub.Arguments = sub.Arguments.Without(selector.Argument) // it is only a part of the selector
	}
	// A stream's group has one selector for its consumers of every protocol.
	sub.Selector = all
	if _, grouped := sub.Arguments.Get("x-stream-group"); !grouped {
		sub.Selector = all.Reading(convert.Source{})
	}
	if all != nil {
		sub.Filters = encodeWishes(filters, properties)
	}
	return nil
}

// readFilter returns the condition that a filter puts on messages, or adds it to the arguments.
func readFilter(sub *session.Subscription, name string, filter wire10.Value) (*selector.Selector, error) {
	switch d := filter.Descriptor(); d {
	case wire10.DescSelectorFilter, wire10.DescSQLFilter:
		text, ok := filter.Text()
		switch {
		case !ok:
			return nil, fmt.Errorf("expected a string, and got a %v", filter.Type())
		case d == wire10.DescSQLFilter:
			return selector.ParseFilter(text)
		}
		return selector.Parse(text)
	case wire10.DescPropertiesFilter, wire10.DescApplicationPropertiesFilter:
		return readPropertyFilter(filter, d)
	}

	if kind, ok := filter.DescriptorValue().Text(); ok {
		name = kind // older clients have only the name
	}
	argument, known := streamArguments[name]
	switch {
	case filter.IsNull():
		return nil, nil
	case !known:
		return nil, errors.New("the broker has no such filter")
	}
	v, ok := convert.Value(filter.Undescribed())
	if !ok {
		return nil, fmt.Errorf("it cannot be a %v", filter.Type())
	}
	sub.Arguments = append(sub.Arguments, field.Field{Name: argument, Value: v})
	return nil, nil
}

func readPropertyFilter(filter wire10.Value, d wire10.Descriptor) (*selector.Selector, error) {
	if filter.Type() != wire10.Map {
		return nil, fmt.Errorf("expected a map, and got a %v", filter.Type())
	}
	var conditions []*selector.Selector
	for items := filter.Items(); items.More(); {
		name, named := items.Next().Text()
		v := items.Next()
		reference, simple := convert.SelectorValue(v)
		subject := selector.HeaderField(name)
		if d == wire10.DescPropertiesFilter {
			i := slices.Index(wire10.PropertyNames[:], name)
			subject, named = selector.Property(max(i, 0)).Field(), i >= 0
		}
		switch {
		case !named:
			return nil, fmt.Errorf("there is no property '%s'", name)
		case !simple:
			return nil, fmt.Errorf("'%s' cannot be compared with a %v", name, v.Type())
		case len(conditions) == maxConditions:
			return nil, fmt.Errorf("it has more than %d entries", maxConditions)
		}
		condition, err := selector.Filter(subject, reference, v.Type() == wire10.String)
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, condition)
	}
	return selector.All(conditions...)
}
