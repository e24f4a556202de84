package amqp10

import (
	"errors"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// Dialect is for a cluster's leader, which gets selectors and annotations from the other
// members as their clients have sent them.
func Dialect() session.Dialect {
	return session.Dialect{Selector: selectorFrom, Amendment: amendmentFrom}
}

// encodeWishes returns the Filters of a subscription.
func encodeWishes(filters, properties wire10.Value) []byte {
	return properties.Append(filters.Append(nil))
}

func selectorFrom(wishes []byte) (*selector.Selector, error) {
	filters, rest, err := wire10.Cut(wishes)
	properties := wire10.Encoded(rest)
	if err = errors.Join(err, filters.Check(), properties.Check()); err != nil {
		return nil, err
	}
	var sub session.Subscription
	err = readWishes(&sub, filters, properties)
	return sub.Selector, err
}

func amendmentOf(annotations wire10.Value) (*session.Amendment, *wire10.Error) {
	a, fault := convert.NewAnnotations(annotations)
	if fault != nil {
		return nil, fault
	}
	source := annotations.Append(nil)
	return &session.Amendment{Apply: a.Apply, Bytes: a.Growth(), Source: source}, nil
}

func amendmentFrom(source []byte) (*session.Amendment, error) {
	annotations := wire10.Encoded(source)
	if err := annotations.Check(); err != nil {
		return nil, err
	}
	a, fault := amendmentOf(annotations)
	if fault != nil {
		return nil, fault
	}
	return a, nil
}
