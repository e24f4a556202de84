package queue

import (
	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
)

// Type is a value of x-queue-type.
type Type = argument.Type

// The queue types.
const (
	Classic = argument.Classic
	Quorum  = argument.Quorum
	Stream  = argument.Stream
	Delay   = argument.Delay
	Cache   = argument.Cache
)

// Definition is what a client declared.
type Definition struct {
	VHost, Name         string
	Durable, AutoDelete bool
	// Owner is the session that an exclusive queue belongs to, or 0.
	Owner     uint64
	Arguments field.Table
	// Kept has the queue stored with all its messages, durable or not, so that a cluster's
	// next leader finds them.
	Kept bool
}

// Lasting reports whether the queue is promised to outlive the broker. An exclusive queue
// dies with its connection even if it was declared durable.
func (d *Definition) Lasting() bool { return d.Durable && d.Owner == 0 }

// Stored reports whether the queue is in the store.
func (d *Definition) Stored() bool { return d.Kept || d.Lasting() }

// Resource names the queue in a reply text.
func (d *Definition) Resource() reply.Resource { return reply.Queue(d.VHost, d.Name) }

func (d *Definition) declaration() *argument.Declaration {
	return &argument.Declaration{
		Resource: d.Resource(), Durable: d.Durable, AutoDelete: d.AutoDelete, Exclusive: d.Owner != 0, Arguments: d.Arguments,
	}
}

// DeclaredType returns the type of the queue that d defines.
func (d *Definition) DeclaredType() Type { return d.declaration().Type() }

// Validate checks the definition of a queue that does not exist yet.
func (d *Definition) Validate() error { return d.declaration().Validate() }

// CheckServerNamed refuses a generated name for types that need a chosen one.
func (d *Definition) CheckServerNamed() error { return d.declaration().CheckServerNamed() }

// Equivalent checks that a second declaration asks for the queue that d is.
func (d *Definition) Equivalent(again *Definition) error {
	return d.declaration().Equivalent(again.declaration())
}
