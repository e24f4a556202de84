// Package history owns the record of what has happened to a queue's messages, and
// finding it again by key.
//
// A queue tells its Recorder of each event inside the operation that causes it, so the
// event is in the same commit. Events are packed into numbered pages, of which the
// oldest are dropped. The index is worked out from the stored pages by later commits,
// and a lookup reads nothing but the store. So memory holds only what the next commit
// will write, and a start reads one record for each history.
package history

import "github.com/settmq/settmq/internal/clock"

// Kind is what has happened. The numbers are stored.
type Kind uint8

// The kinds that a story shows.
const (
	Enqueued Kind = iota + 1
	Delivered
	Acked
	Requeued
	Rejected
	Retrying
	Expired
	DeadLettered
	Dropped
	Duplicate
	Purged
	Replayed
)

// The kinds that only shape a story.
const (
	// Unsent takes back the last delivery, which never reached its consumer.
	Unsent Kind = iota + 32
	// Leaving says that the message waits to be dead-lettered, where no other event does.
	Leaving
	// Moved says that the message has another sequence number from here on.
	Moved
	// Resent says that a copy was made from the kept body. The message itself stays as it was.
	Resent
	// QueuePurged and Restarted are about no one message. They take the same time for any
	// backlog, and a story works out what they did to its own.
	QueuePurged
	Restarted
)

var kindNames = map[Kind]string{
	Enqueued: "enqueued", Delivered: "delivered", Acked: "acked", Requeued: "requeued", Rejected: "rejected", Retrying: "retrying",
	Expired: "expired", DeadLettered: "dead_lettered", Dropped: "dropped", Duplicate: "duplicate", Purged: "purged", Replayed: "replayed",
}

// String returns the name of a kind that a story shows.
func (k Kind) String() string { return kindNames[k] }

// The reasons that this package gives by itself.
const (
	ReasonRestart = "restart"
	ReasonResent  = "resent"
)

// Actor is who has caused an event. It never changes.
type Actor struct{ User, Connection, Consumer string }

// Event is one thing that has happened to one message in one queue.
type Event struct {
	Kind Kind
	// Final says that the message has left the queue.
	Final bool
	// Seq is the message's sequence number, which a history never sees used twice.
	Seq uint64
	At  clock.Time
	// By is nil for what the broker did by itself.
	By     *Actor
	Reason string
	// Queues is where an arrival came from, or where the message went.
	Queues []string
	// Next is the new sequence number of a message that has Moved.
	Next uint64
	// Due is when a retry is.
	Due clock.Time
}

// MaxQueues is how many Queues an event keeps.
const MaxQueues = 32

func (e *Event) hasDetail() bool {
	return e.Reason != "" || len(e.Queues) > 0 || e.Next != 0 || e.Due != 0
}
