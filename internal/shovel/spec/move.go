package spec

import (
	"slices"
	"time"

	"github.com/settmq/settmq/internal/field"
)

// Move is the live move of a vhost, which links each of its queues to the one of that name
// on another broker.
type Move struct {
	Flow
	URIs []URI
	// Toward is where messages go.
	Toward string
}

// The values of Toward.
const (
	TowardConsumers = "consumers"
	TowardHere      = "here"
	TowardThere     = "there"
)

// MovePrefix begins the names of all that a live move makes on the other broker: its user,
// connections, queues and exchanges.
const MovePrefix = "settmq-move-"

// ParseMove reads the value of a live move in a vhost.
func ParseMove(vhost string, value field.Value) (Move, error) {
	k := keysOf(value)
	m := Move{
		URIs: k.uris("uri", vhost), Toward: k.oneOf("toward", TowardConsumers, TowardHere, TowardThere),
		Flow: Flow{Prefetch: 500, ReconnectDelay: time.Second},
	}
	if len(k.faults) == 0 && slices.ContainsFunc(m.URIs, URI.Local) {
		k.failf("uri must name another broker")
	}
	return m, k.err()
}
