package history

import (
	"encoding/binary"
	"strings"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// The flags of a record. The first seven fit a varint's first byte.
const (
	flagFinal     = 1 << iota
	flagActor     // it has another actor than the record before
	flagDescribed // it has the message's keys and size
	flagRoute     // and another exchange or routing key than the description before
	flagDurable
	flagArrival // it is the first that the queue saw of the message
	flagDetail
	flagInline // the message follows
	flagLarge  // the message is the page's large one
	flagsKnown = 1<<iota - 1
)

// inlineBytes is the largest message that is kept within a page. A larger one has keys
// of its own, so that reading a page never costs much, and ends its page.
const inlineBytes = 16 << 10

// keyNames are stored as their index. Any other name follows len(keyNames).
var keyNames = [...]string{MessageID, CorrelationID, TraceID}

// description says which message an event is about.
type description struct {
	message          message.Message // zero for none
	arrival, durable bool
	body, noHeaders  bool
}

// draft is a page in the making. Its records are only appended to.
type draft struct {
	page
	firstAt clock.Time
	large   message.Message
	taken   int // the length of records that a commit has

	// What the next record is written relative to.
	seq                  uint64
	actor                *Actor
	actors               map[*Actor]uint64
	exchange, routingKey string
}

func (d *draft) add(e *Event, about *description, rule *Rule) {
	m := about.message
	flags := oneIf(e.Final)*flagFinal | oneIf(e.By != d.actor)*flagActor | oneIf(e.hasDetail())*flagDetail
	if !m.IsZero() {
		flags |= flagDescribed | oneIf(about.durable)*flagDurable | oneIf(about.arrival)*flagArrival
		flags |= oneIf(m.Exchange() != d.exchange || m.RoutingKey() != d.routingKey) * flagRoute
		flags |= oneIf(about.body && m.Size() <= inlineBytes)*flagInline | oneIf(about.body && m.Size() > inlineBytes)*flagLarge
	}
	b := appendNumbers(d.records, uint64(e.Kind), flags, uint64(e.At-d.lastAt))
	b = binary.AppendVarint(b, int64(e.Seq-d.seq))
	d.lastAt, d.seq = e.At, e.Seq
	d.newestSeq = max(d.newestSeq, e.Next, oneIf(about.arrival)*e.Seq)

	if flags&flagActor != 0 {
		b = d.appendActor(b, e.By)
	}
	if flags&flagDetail != 0 {
		queues := e.Queues[:min(len(e.Queues), MaxQueues)]
		b = appendText(appendNumbers(b, e.Next, uint64(e.Due)), e.Reason)
		b = appendNumbers(b, uint64(len(queues)))
		for _, name := range queues {
			b = appendText(b, name)
		}
	}
	if flags&flagRoute != 0 {
		// Not cloned, they would keep the whole message in memory.
		d.exchange, d.routingKey = strings.Clone(m.Exchange()), strings.Clone(m.RoutingKey())
		b = appendText(appendText(b, d.exchange), d.routingKey)
	}
	if about.noHeaders {
		rule = nil
	}
	if flags&flagDescribed != 0 {
		b = appendKeys(appendNumbers(b, uint64(m.BodySize())), m, rule)
	}
	if flags&flagInline != 0 {
		b = append(appendNumbers(b, uint64(m.Size())), m.Bytes()...)
	}
	if flags&flagLarge != 0 {
		d.large, d.largeBytes = m, int64(m.Size())
	}
	d.records = b
}

// appendActor writes 0 for none, and otherwise the actor's number within the page. Its
// names follow the first time.
func (d *draft) appendActor(b []byte, a *Actor) []byte {
	d.actor = a
	if n, known := d.actors[a]; known || a == nil {
		return appendNumbers(b, n)
	}
	if d.actors == nil {
		d.actors = map[*Actor]uint64{}
	}
	n := uint64(len(d.actors) + 1)
	d.actors[a] = n
	return appendText(appendText(appendText(appendNumbers(b, n), a.User), a.Connection), a.Consumer)
}

func appendKeys(b []byte, m message.Message, rule *Rule) []byte {
	count := len(b)
	b = append(b, 0)
	rule.eachKey(m, func(name, value string) {
		n := 0
		for n < len(keyNames) && keyNames[n] != name {
			n++
		}
		b = append(b, byte(n))
		if n == len(keyNames) {
			b = appendText(b, name)
		}
		b = appendText(b, value)
		b[count]++
	})
	return b
}
