package session

import (
	"context"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// These values pass between a protocol and the core. They are the core's own types, so
// that no message is copied on its way through.
type (
	ExchangeDefinition = exchange.Definition
	QueueDeclaration   = vhost.QueueDeclaration
	QueueStatus        = vhost.QueueStatus
	BindingDefinition  = vhost.BindingDefinition
	Condition          = queue.Condition

	Offer        = vhost.Offer
	Publication  = vhost.Publication
	Subscription = queue.Subscription
	Delivery     = queue.Delivery
	Outcome      = queue.Outcome

	Description  = vhost.Description
	ClientCounts = vhost.ClientCounts
)

// The outcomes of a delivery; see queue.Outcome.
const (
	Ack     = queue.Ack
	Reject  = queue.Reject
	Requeue = queue.Requeue
	Nack    = queue.Nack
	Closed  = queue.Closed
	Lost    = queue.Lost
)

// Stream is the type of a queue whose consumers take nothing out of it.
const Stream = argument.Stream

// Topology is the changes that a user can make to a vhost. Each may fail with
// ErrNoRoom, and can then be tried again.
type Topology interface {
	DeclareExchange(ExchangeDefinition) (created bool, err error)
	CheckExchange(name string) error
	DeleteExchange(name string, ifUnused bool) error
	DeclareQueue(QueueDeclaration) (QueueStatus, error)
	CheckQueue(name string) (QueueStatus, error)
	Purge(name string) (messages int, err error)
	DeleteQueue(name string, when Condition) (messages int, err error)
	Bind(BindingDefinition) error
	Unbind(BindingDefinition) error
	// Sync returns once the last change is on disk, and comes before its answer.
	Sync() error
}

// Tools is what an operator can do to messages that lie in queues.
type Tools interface {
	Peek(ctx context.Context, name string, search backlog.Search) ([]backlog.Peeked, *backlog.Cursor, error)
	History(ctx context.Context, name string, query history.Query) ([]*history.Story, *history.Cursor, error)
	Resend(ctx context.Context, name string, seq uint64) error
	Replay(ctx context.Context, name string, selection backlog.Selection) (backlog.Replayed, error)
	ListDelayed(exchange string, after queue.Position, count int, id string) (page []queue.Delayed, more bool, err error)
	ListHalf(exchange string, after queue.Position, count int, id string) (page []queue.Delayed, more bool, err error)
	Decide(exchange, id string, d message.Decision) (queue.Ended, error)
	HeldKeys(name string) ([]HeldKey, error)
	LetGo(name string, choice HoldChoice) (keys int, err error)
	Retained(filter, from string, count int, bytes int64) (page []message.Message, next string)
	DeleteRetained(topic string) error
	Rewind(stream, group string, offset field.Value) error
	DeleteGroup(stream, group string) error
}
