package queue_test

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
)

// unset is a setting or a TTL that is not given.
const unset = -1

// settings are the arguments of the queue under test.
type settings struct {
	quorum                                               bool
	ttl, maxLength, maxBytes, maxPriority, deliveryLimit int
	overflow                                             string
}

func (s settings) arguments() field.Table {
	t := field.Table{}.
		With("x-overflow", field.String(s.overflow)).
		With("x-dead-letter-exchange", field.String("")).
		With("x-dead-letter-routing-key", field.String("dead"))
	if s.quorum {
		t = t.With("x-queue-type", field.String("quorum"))
	}
	for name, n := range map[string]int{
		"x-message-ttl": s.ttl, "x-max-length": s.maxLength, "x-max-length-bytes": s.maxBytes,
		"x-max-priority": s.maxPriority, "x-delivery-limit": s.deliveryLimit,
	} {
		if n != unset {
			t = t.With(name, field.Int(int64(n)))
		}
	}
	return t
}

// item is a message as the model knows it. Ids rise in the order of publishing.
type item struct {
	id, size, priority int
	persistent         bool
	expires            clock.Time
	redelivered        bool
	returns            int
	front              bool // returned to a quorum queue
}

// model is a queue as one sorted slice. It decides what leaves and when, and
// leaves open which of the consumers with room gets a message.
type model struct {
	settings
	now   clock.Time
	ready []item
	// room is how many more messages the consumers can take.
	room int

	// What the present step has caused.
	delivered []item
	dead      []string
}

func (m *model) sort() {
	slices.SortStableFunc(m.ready, func(a, b item) int {
		switch {
		case a.front && b.front:
			return 0
		case a.front:
			return -1
		case b.front:
			return 1
		}
		return cmp.Or(b.priority-a.priority, a.id-b.id)
	})
}

func (m *model) pop() item {
	head := m.ready[0]
	m.ready = m.ready[1:]
	return head
}

func (m *model) bytes() (n int) {
	for _, it := range m.ready {
		n += it.size
	}
	return n
}

func (m *model) exceeds(messages, bytes int) bool {
	return (m.maxLength != unset && len(m.ready)+messages > m.maxLength) || (m.maxBytes != unset && m.bytes()+bytes > m.maxBytes)
}

func (m *model) kill(it item, reason string) { m.dead = append(m.dead, fmt.Sprint(it.id, " ", reason)) }

// eitherReason is for a head that is both overdue and too much.
const eitherReason = "expired or maxlen"

func (m *model) killHead(reason string) {
	if expires := m.ready[0].expires; expires != 0 && expires < m.now && m.overflow == "drop-head" && m.exceeds(0, 0) {
		reason = eitherReason
	}
	m.kill(m.pop(), reason)
}

func (m *model) expireThrough(t clock.Time) {
	for len(m.ready) > 0 && m.ready[0].expires != 0 && m.ready[0].expires <= t {
		m.killHead("expired")
	}
}

func (m *model) trim() {
	for m.overflow == "drop-head" && m.exceeds(0, 0) {
		m.killHead("maxlen")
	}
}

// flow gives a message whose time is up just now, as with a TTL of 0, its chance.
func (m *model) flow() {
	for m.expireThrough(m.now - 1); m.room > 0 && len(m.ready) > 0; m.expireThrough(m.now - 1) {
		m.delivered = append(m.delivered, m.pop())
		m.room--
	}
	m.trim()
	m.expireThrough(m.now)
}

func (m *model) publish(it item, ttl int) (refused bool) {
	if m.overflow != "drop-head" && m.exceeds(1, it.size) {
		if m.overflow == "reject-publish-dlx" {
			m.kill(it, "maxlen")
		}
		return true
	}
	for _, ms := range []int{ttl, m.ttl} {
		if ms != unset {
			it.expires = clock.Sooner(it.expires, m.now+clock.Time(ms)*1000)
		}
	}
	it.priority = min(it.priority, max(m.maxPriority, 0))
	m.ready = append(m.ready, it)
	m.sort()
	m.flow()
	return false
}

func (m *model) requeue(items []item) {
	for _, it := range items {
		it.redelivered, it.front = true, m.quorum
		if m.deliveryLimit != unset {
			it.returns++
			if it.returns > m.deliveryLimit {
				m.kill(it, "delivery_limit")
				continue
			}
		}
		m.ready = append(m.ready, it)
	}
	m.sort()
	if !m.quorum { // which delivers first
		m.trim()
	}
	m.expireThrough(m.now)
}

func (m *model) restart(clean bool, unacked []item) {
	m.ready = slices.DeleteFunc(append(m.ready, unacked...), func(it item) bool { return !it.persistent && !m.quorum })
	for i := range m.ready {
		it := &m.ready[i]
		it.front, it.redelivered = false, it.redelivered || !clean
	}
	m.sort()
}
