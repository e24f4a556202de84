package session

import (
	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
)

// Queue is a queue as an operator sees it: its definition, ID and Type, which never change,
// and the methods here, which change nothing. The same queue is always the same pointer.
type Queue queue.Queue

func (q *Queue) core() *queue.Queue { return (*queue.Queue)(q) }

// Stats returns the queue's counts.
func (q *Queue) Stats() QueueStats { return q.core().Stats() }

// Groups returns a stream's consumer groups by name.
func (q *Queue) Groups() []GroupStats { return q.core().Groups() }

// Details returns what there is to know beyond Stats. It reads nothing from the store.
func (q *Queue) Details() QueueDetails { return q.core().Details() }

// Oldest returns when the oldest ready message was enqueued, or 0. It may read the store.
func (q *Queue) Oldest() clock.Time { return q.core().Oldest() }

// Forecast returns what the queue would lose under other policies. It may read the store.
func (q *Queue) Forecast(under Applied, now clock.Time) Forecast {
	return q.core().Forecast(under.Definition, now)
}

// Head returns the properties of the next message, if there is one. It may read the store.
func (q *Queue) Head() (p message.Properties, found bool) {
	page, _, _ := backlog.Peek(q.core(), backlog.Cursor{}, 1) // a store that cannot be read is reported by whoever consumes
	if len(page) == 0 {
		return p, false
	}
	p, _ = message.DecodeProperties(page[0].Message.Properties()) // validated when published
	return p, true
}
