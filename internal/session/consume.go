package session

import (
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// SetPrefetch gives credit for n unsettled deliveries to each consumer that subscribes
// from now on. Settling one gives its credit back, and 0 is no limit.
func (ch *Channel) SetPrefetch(n int) {
	ch.session.mu.Lock()
	defer ch.session.mu.Unlock()
	ch.prefetch = n
}

// SetSharedPrefetch gives credit for n unsettled deliveries to all the channel's
// consumers together, running ones included.
func (ch *Channel) SetSharedPrefetch(n int) { ch.session.core.sharePrefetch(ch, n) }

func (ch *Channel) consumer(tag string) *queue.Consumer {
	ch.session.mu.Lock()
	defer ch.session.mu.Unlock()
	return ch.consumers[tag]
}

func (ch *Channel) consumerList() []*queue.Consumer {
	ch.session.mu.Lock()
	defer ch.session.mu.Unlock()
	return slices.Collect(maps.Values(ch.consumers))
}

// ConsumerTag returns the tag for a new consumer: the wanted one, or for "" a new one.
func (ch *Channel) ConsumerTag(wanted string) (string, error) {
	if wanted == "" {
		return vhost.GenerateName("amq.ctag-"), nil
	}
	if ch.consumer(wanted) != nil {
		return "", reply.NotAllowed.Errorf("attempt to reuse consumer tag '%s'", wanted)
	}
	return wanted, nil
}

// Subscribe adds a consumer under a tag from ConsumerTag. The channel fills in its own
// number and prefetch. answer runs under the mutex, before the first delivery.
func (ch *Channel) Subscribe(name string, sub Subscription, answer func()) error {
	if name == vhost.ReplyTo && ch.replyConsumer != nil {
		return reply.PreconditionFailed.Errorf("reply consumer already set")
	}
	consumer, err := ch.subscribe(name, sub, func(*queue.Consumer) { answer() })
	if err == nil && name == vhost.ReplyTo {
		ch.replyConsumer = consumer
	}
	return err
}

func (ch *Channel) subscribe(name string, sub Subscription, answer func(*queue.Consumer)) (*queue.Consumer, error) {
	consumer, err := ch.addConsumer(name, sub, answer)
	if err == nil {
		ch.session.core.start(consumer)
		ch.session.wakeWriter()
	}
	return consumer, err
}

// addConsumer is subscribe, short of starting it.
func (ch *Channel) addConsumer(name string, sub Subscription, answer func(*queue.Consumer)) (*queue.Consumer, error) {
	s := ch.session
	sub.Channel, sub.Prefetch = ch.number, ch.prefetch
	consumer, err := s.core.subscribe(ch, name, sub)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	if ch.consumers == nil {
		ch.consumers = map[string]*queue.Consumer{}
	}
	ch.consumers[sub.Tag] = consumer
	s.core.noteConsumer(consumer, true)
	answer(consumer)
	s.mu.Unlock()
	return consumer, nil
}

// Cancel ends a consumer, if there is one. takeDue runs under the mutex, and is the last
// chance to take its Deliveries. What is left then goes back to the queue.
func (ch *Channel) Cancel(tag string, takeDue func()) {
	s, consumer := ch.session, ch.consumer(tag)
	if consumer == nil {
		return
	}
	s.core.cancel(consumer)
	if consumer == ch.replyConsumer {
		ch.replyConsumer = nil
	}
	s.mu.Lock()
	takeDue()
	ch.forget(consumer)
	unsent := s.core.withdraw(func(other *queue.Consumer) bool { return other == consumer })
	s.mu.Unlock()
	s.undeliver(unsent)
	s.wakeWriter()
}

// forget takes a consumer off the channel, unless that has been done. It needs the mutex.
func (ch *Channel) forget(consumer *queue.Consumer) {
	if ch.consumers[consumer.Tag] == consumer {
		delete(ch.consumers, consumer.Tag)
		ch.session.core.noteConsumer(consumer, false)
	}
}

func (ch *Channel) stopConsumers() []*queue.Consumer {
	consumers := ch.consumerList()
	ch.session.core.stop(consumers...)
	return consumers
}

func (s *Session) undeliver(unsent []Delivery) {
	if len(unsent) > 0 {
		s.core.undeliver(unsent)
		s.wakeWriter() // the outbox has room again
	}
}

func (s *Session) unackedInAll() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ch := range s.channels {
		n += ch.unacked.len()
	}
	return n
}

// Get takes one message, and returns how many are left. The delivery has no message if
// the queue is empty; otherwise the caller passes it to Track. See also ErrNoMemory.
func (ch *Channel) Get(name string, noAck bool) (d Delivery, left int, err error) {
	s := ch.session
	s.mu.Lock()
	unacked := ch.unacked.len()
	s.mu.Unlock()
	if !noAck && unacked >= queue.MaxUnacked {
		return d, 0, reply.PreconditionFailed.Errorf("the channel holds %d unacknowledged messages, which is the limit", unacked)
	}
	return s.core.get(ch, name, noAck)
}
