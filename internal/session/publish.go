package session

import (
	"slices"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
)

// halfSentBytes bounds the bodies that one connection has begun and not
// finished, beyond one of the largest size.
const halfSentBytes = 64 << 20

// publishRun is whole messages that have not gone to the core yet.
type publishRun struct {
	publications []Publication
	channels     []*Channel // of each
	bytes        int64      // of those that are blocked
}

// Accept checks a message whose body has yet to arrive, and returns it with the room
// that the offer asks for. The message counts for its whole size until EndBody.
func (ch *Channel) Accept(o *Offer) (m message.Message, body []byte, err error) {
	s := ch.session
	if ch.replyConsumer != nil {
		o.ReplyAddress = ch.replyConsumer.Queue.Name
	}
	if m, body, err = s.intake.Accept(o); err != nil {
		return m, nil, err
	}
	size := int64(m.Size()-len(body)) + int64(o.BodySize)
	begun := s.memory.halfSent + size
	if limit := halfSentBytes + s.broker.MaxMessageSize(); begun > limit {
		return m, nil, reply.ResourceError.Errorf("messages of %d bytes are begun and not finished, and the limit is %d", begun, limit)
	}
	s.memory.halfSent, ch.halfSent = begun, ch.halfSent+size
	return m, body, nil
}

// EndBody says that the body that the channel has accepted has arrived whole, or never will.
func (ch *Channel) EndBody() {
	ch.session.memory.halfSent -= ch.halfSent
	ch.halfSent = 0
}

// Publish adds a whole message to the channel's transaction, or else to the session's
// run, where it waits for Flush.
func (ch *Channel) Publish(p *Publication) error {
	p.Channel = ch.number
	if ch.tx != nil {
		return ch.publishIn(ch.tx, *p)
	}
	s := ch.session
	run := &s.run
	run.publications, run.channels = append(run.publications, *p), append(run.channels, ch)
	if s.Blocked() {
		run.bytes += int64(p.Message.Size())
	}
	return nil
}

// Flush routes the run and enqueues it, unless the session is blocked. It reports
// whether Answers has anything to say now. What the disk has no room for stays in the
// run; waiting has the channel of each such message, and the caller blocks.
func (s *Session) Flush() (answered bool, waiting []*Channel) {
	run := &s.run
	if len(run.publications) == 0 || s.Blocked() {
		return false, nil
	}
	stored := s.core.publish(run)
	n := 0
	for n < len(run.publications) && !run.publications[n].Blocked {
		n++
	}
	done := publishRun{publications: run.publications[:n], channels: run.channels[:n]}
	done.count()
	answered = s.answerRun(&done, stored)
	run.publications, run.channels, run.bytes = slices.Delete(run.publications, 0, n), slices.Delete(run.channels, 0, n), 0
	for i := range run.publications {
		run.bytes += int64(run.publications[i].Message.Size())
	}
	return answered, run.channels
}

// dropBlocked forgets the waiting messages of a channel that is closing.
func (run *publishRun) dropBlocked(ch *Channel) {
	kept := 0
	for i, p := range run.publications {
		if run.channels[i] == ch {
			run.bytes -= int64(p.Message.Size())
			continue
		}
		run.publications[kept], run.channels[kept] = p, run.channels[i]
		kept++
	}
	run.publications, run.channels = slices.Delete(run.publications, kept, len(run.publications)), run.channels[:kept]
}

// answerRun reports whether any answer is due at once.
func (s *Session) answerRun(run *publishRun, stored bool) bool {
	wantsAnswer := func(i int) bool {
		p := &run.publications[i]
		return (run.channels[i].confirms.on && !p.Unconfirmed) || (p.Mandatory && p.Unroutable)
	}
	// Most runs need neither a return nor a confirm, and so no lock.
	first := 0
	for first < len(run.channels) && !wantsAnswer(first) {
		first++
	}
	if first == len(run.channels) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var epoch commit.Epoch
	for i := first; i < len(run.channels); i++ {
		ch := run.channels[i]
		if stored && epoch == 0 && ch.confirms.on && !run.publications[i].Unconfirmed {
			epoch = s.core.askForCommit()
		}
		ch.answerPublish(&run.publications[i], epoch)
	}
	s.collectConfirms()
	return len(s.answers) > 0
}
