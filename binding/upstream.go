package binding

import (
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// NewUpstream returns the index of the exchange that a federation link declares at its upstream.
// Every binding matches, unless the message has come too far or has been at that downstream.
func NewUpstream[T comparable](arguments field.Table) (Index[T], error) {
	hops, given := arguments.Get(message.MaxHopsArgument)
	maxHops, whole := hops.AsInt()
	switch {
	case !given:
		return nil, errors.New("Argument " + message.MaxHopsArgument + " missing") //nolint:staticcheck // RabbitMQ's words
	case !whole:
		return nil, fmt.Errorf("Argument %s must be of type long", message.MaxHopsArgument) //nolint:staticcheck // RabbitMQ's words
	}
	x := &upstreamIndex[T]{maxHops: maxHops}
	cluster, _ := arguments.Get(message.DownstreamNameArgument)
	vhost, _ := arguments.Get(message.DownstreamVHostArgument)
	x.downstream.Cluster, _ = cluster.AsString()
	x.downstream.VHost, _ = vhost.AsString()
	return x, nil
}

type upstreamIndex[T comparable] struct {
	fanoutIndex[T]
	maxHops    int64
	downstream message.Site
}

func (x *upstreamIndex[T]) Match(_ []string, m message.Message, _ *Scratch[T]) []T {
	header, _ := m.Header(message.ReceivedFromHeader)
	if hops, _ := header.AsArray(); !x.downstream.Takes(hops, x.maxHops) {
		return nil
	}
	return x.bound.items
}
