package session

import (
	"slices"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
)

// Answer is a confirm or a return, for a publisher.
type Answer struct {
	// Returned is a mandatory message that reached no queue. It is zero in a confirm.
	Returned message.Message
	// UpTo counts the channel's publishes since SelectConfirms, from 1.
	UpTo    uint64
	Channel uint16
	// Multiple says that the confirm covers earlier publishes too.
	Multiple, Nack bool
	// Duplicate says that the message is returned because an exchange has seen its key.
	Duplicate bool
}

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
	epoch      commit.Epoch
	nack       bool
	returned   message.Message // of a single publish, which comes back ahead of its ack
}

// SelectConfirms has every publish from now on confirmed.
func (ch *Channel) SelectConfirms() error {
	if ch.tx != nil {
		return reply.PreconditionFailed.Errorf("cannot switch from tx to confirm mode")
	}
	ch.session.mu.Lock()
	defer ch.session.mu.Unlock()
	ch.confirms.on = true
	return nil
}

// answerPublish returns and confirms a message, as far as the client has asked for
// that. As in RabbitMQ, a return follows the confirms that are due and is followed
// at once by its own: that is how a client can tell which message came back. It
// needs the mutex.
func (ch *Channel) answerPublish(p *Publication, epoch commit.Epoch) {
	switch s, cs := ch.session, &ch.confirms; {
	case !cs.on || p.Unconfirmed:
		ch.returnIfUnroutable(p)
	case !p.Unroutable, p.Duplicate && !p.Mandatory: // the confirm of a duplicate answers for its original
		ch.addConfirm(epoch, p.Refused)
	case p.Duplicate && epoch != 0: // and so does its return
		ch.addPending(confirm{epoch: epoch, returned: p.Message})
		s.memory.returned.Add(int64(p.Message.Size()))
	case !p.Mandatory:
		ch.addConfirm(0, false)
	default:
		s.collectConfirms()
		ch.returnIfUnroutable(p)
		cs.published++
		s.answers = append(s.answers, Answer{Channel: ch.number, UpTo: cs.published})
	}
}

// returnIfUnroutable needs the mutex.
func (ch *Channel) returnIfUnroutable(p *Publication) {
	if s := ch.session; p.Mandatory && p.Unroutable {
		s.answers = append(s.answers, Answer{Channel: ch.number, Returned: p.Message, Duplicate: p.Duplicate})
		s.memory.returned.Add(int64(p.Message.Size()))
	}
}

// addConfirm needs the mutex.
func (ch *Channel) addConfirm(epoch commit.Epoch, nack bool) {
	cs := &ch.confirms
	if n := len(cs.pending); n > 0 {
		if last := &cs.pending[n-1]; last.nack == nack && last.epoch >= epoch && last.upTo == cs.published && last.returned.IsZero() {
			cs.published++
			last.upTo = cs.published
			return
		}
	}
	ch.addPending(confirm{epoch: epoch, nack: nack})
}

// addPending gives c the number of the next publish. It needs the mutex.
func (ch *Channel) addPending(c confirm) {
	s, cs := ch.session, &ch.confirms
	if len(cs.pending) == 0 {
		s.confirming = append(s.confirming, ch)
	}
	cs.published++
	c.from, c.upTo = cs.published, cs.published
	cs.pending = append(cs.pending, c)
}

// dropConfirms needs the mutex.
func (ch *Channel) dropConfirms() {
	for _, c := range ch.confirms.pending {
		if !c.returned.IsZero() {
			ch.session.memory.returned.Add(-int64(c.returned.Size()))
		}
	}
	ch.confirms.pending = nil
}

// refuseConfirms turns into nacks the confirms that wait for a commit, or for a later one.
// With atOnce they wait no longer.
func (s *Session) refuseConfirms(from commit.Epoch, atOnce bool) {
	defer s.wakeWriter()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range s.confirming {
		for i := range ch.confirms.pending {
			c := &ch.confirms.pending[i]
			c.nack = c.nack || c.epoch >= from
			if atOnce {
				c.epoch = 0
			}
		}
	}
}

// collectConfirms turns the confirms whose commits are done into answers, and has the
// writer woken for the others. It needs the mutex.
func (s *Session) collectConfirms() {
	if len(s.confirming) == 0 {
		return
	}
	s.confirming = slices.DeleteFunc(s.confirming, func(ch *Channel) bool {
		cs := &ch.confirms
		n := 0
		for ; n < len(cs.pending) && s.core.committed(cs.pending[n].epoch); n++ {
			next := cs.pending[n]
			if !next.returned.IsZero() {
				s.answers = append(s.answers, Answer{Channel: ch.number, Returned: next.returned, Duplicate: true})
			}
			s.answers = append(s.answers, Answer{Channel: ch.number, UpTo: next.upTo, Multiple: next.upTo > next.from, Nack: next.nack})
		}
		cs.pending = slices.Delete(cs.pending, 0, n)
		if len(cs.pending) == 0 {
			return true
		}
		s.wakeAfter(cs.pending[0].epoch)
		return false
	})
}

// wakeAfter has the writer woken when t is done, unless it will be for an
// earlier commit, when it looks again. It needs the mutex.
func (s *Session) wakeAfter(t commit.Epoch) {
	if t < s.awaited || (t > s.awaited && s.core.committed(s.awaited)) {
		s.awaited = t
		s.core.wakeWriterAfter(t)
	}
}

// AwaitConfirms makes the pending confirms due. It comes before the broker closes the
// channel, so that the publisher need not wonder about them.
func (ch *Channel) AwaitConfirms() {
	s := ch.session
	s.mu.Lock()
	waiting := len(ch.confirms.pending) > 0
	s.mu.Unlock()
	if waiting && s.core.awaitCommit() == nil {
		s.mu.Lock()
		s.collectConfirms()
		s.mu.Unlock()
	}
}
