package amqp

import (
	"slices"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/internal/wire"
)

// confirms is a channel's publisher confirms. They go out in order, so one with
// multiple set never covers a message that is unfinished or refused. Only the ack
// of a returned message goes ahead, on its own.
type confirms struct {
	on        bool // written only by the reader, which may read it unlocked
	published uint64
	pending   []confirm
}

func (cs *confirms) unconfirmed() (n int) {
	for _, c := range cs.pending {
		n += int(c.upTo-c.from) + 1
	}
	return n
}

// confirm stands for a run of publishes.
type confirm struct {
	from, upTo uint64
	ticket     commit.Ticket
	nack       bool
}

func (ch *channel) selectConfirms(m *wire.ConfirmSelect) error {
	if ch.tx != nil {
		return reply.PreconditionFailed.Errorf("cannot switch from tx to confirm mode")
	}
	ch.connection.mu.Lock()
	ch.confirms.on = true
	ch.connection.mu.Unlock()
	return ch.answer(&wire.ConfirmSelectOk{}, m.NoWait, nil)
}

// answerPublish returns and confirms a message, as far as the client has asked for
// that. As in RabbitMQ, a return follows the confirms that are due and is followed
// at once by its own: that is how a client can tell which message came back. It
// needs the connection's mutex.
func (c *connection) answerPublish(ch *channel, p *vhost.Publication, ticket commit.Ticket) {
	switch cs := &ch.confirms; {
	case !cs.on:
		c.returnIfUnroutable(ch, p)
	case !p.Unroutable, p.Duplicate && !p.Mandatory: // the confirm of a duplicate answers for its original
		c.addConfirm(ch, ticket, p.Refused)
	case !p.Mandatory:
		c.addConfirm(ch, 0, false)
	default:
		c.pumpConfirms()
		c.returnIfUnroutable(ch, p)
		cs.published++
		c.out.frames = wire.AppendAck(c.out.ready(), ch.number, cs.published, false)
	}
}

// addConfirm needs the connection's mutex.
func (c *connection) addConfirm(ch *channel, ticket commit.Ticket, nack bool) {
	cs := &ch.confirms
	cs.published++
	if len(cs.pending) == 0 {
		c.confirming = append(c.confirming, ch)
	} else if last := &cs.pending[len(cs.pending)-1]; last.nack == nack && last.ticket >= ticket && last.upTo+1 == cs.published {
		last.upTo = cs.published
		return
	}
	cs.pending = append(cs.pending, confirm{cs.published, cs.published, ticket, nack})
}

// pumpConfirms encodes the confirms whose commits are done, and has the writer
// woken for the others. It needs the connection's mutex.
func (c *connection) pumpConfirms() {
	if len(c.confirming) == 0 {
		return
	}
	c.confirming = slices.DeleteFunc(c.confirming, func(ch *channel) bool {
		cs := &ch.confirms
		n := 0
		for ; n < len(cs.pending) && c.env.Committer.Done(cs.pending[n].ticket); n++ {
			next := cs.pending[n]
			if multiple := next.upTo > next.from; next.nack {
				c.out.frames = wire.AppendNack(c.out.ready(), ch.number, next.upTo, multiple, false)
			} else {
				c.out.frames = wire.AppendAck(c.out.ready(), ch.number, next.upTo, multiple)
			}
		}
		if cs.pending = slices.Delete(cs.pending, 0, n); len(cs.pending) == 0 {
			return true
		}
		c.wakeAfter(cs.pending[0].ticket)
		return false
	})
}

// wakeAfter has the writer woken when t is done, unless it will be for an
// earlier ticket, when it looks again. It needs the connection's mutex.
func (c *connection) wakeAfter(t commit.Ticket) {
	if t < c.awaited || (t > c.awaited && c.env.Committer.Done(c.awaited)) {
		c.awaited = t
		c.env.Committer.Notify(t, c.wakeUp)
	}
}

// awaitConfirms sends the pending confirms before the broker closes the channel,
// so that the publisher need not wonder about them.
func (ch *channel) awaitConfirms() {
	c := ch.connection
	c.mu.Lock()
	waiting := len(ch.confirms.pending) > 0
	c.mu.Unlock()
	if waiting && c.env.Committer.Flush() == nil {
		c.mu.Lock()
		c.pumpConfirms()
		c.mu.Unlock()
	}
}
