package amqp10

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

func TestAcceptedMeansSynced(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.declare("full", "x-max-length", 0, "x-overflow", "reject-publish")
		p := r.connect(10)
		p.attachSender(0, "/queues/q")
		p.attachSender(1, "/exchanges/amq.direct/nobody")
		p.attachSender(2, "/queues/full")
		resume := r.store.stall()
		defer resume()
		settled := func(t withPayload) withPayload {
			t.Settled = true
			return t
		}
		p.send(p.transfer(0, durable("a")), p.transfer(0, durable("b")), p.transfer(1, durable("lost")), settled(p.transfer(0, durable("c"))),
			settled(p.transfer(1, durable("lost"))), p.transfer(0, durable("d")), p.transfer(2, durable("refused")))
		p.expect("2-2 released")
		r.crash().holds("q")
		resume()
		p.expect("0-1 accepted", "5-5 accepted", "6-6 rejected resource-limit-exceeded")
		r.crash().holds("q", "a*", "b*", "c*", "d*")
	})
}

func TestADuplicateIsAccepted(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		must(r.admin.DeclareExchange(session.ExchangeDefinition{
			Name: "x", Type: "x-message-deduplication", Durable: true, Arguments: field.Table{{Name: "x-cache-size", Value: field.Int(9)}},
		}))
		r.ok(r.admin.Bind(session.BindingDefinition{Source: "x", Destination: "q"}))
		p := r.connect(10)
		p.attachSender(0, "/exchanges/x")
		keyed := section(wire10.DescMessageAnnotations, wire10.EndMap, symbol(message.DeduplicationHeader), text("k"))
		p.send(p.transfer(0, keyed))
		p.expect("0-0 accepted")
		p.send(p.transfer(0, keyed))
		p.expect("1-1 accepted")
		r.holds("q", "")
	})
}

func TestMessagesOverManyFrames(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect(10)
		p.attachSender(0, "/queues/q")
		p.attachSender(1, "/queues/q")
		begin := func(handle uint32, part []byte) withPayload {
			t := p.transfer(handle, part)
			t.More = true
			return t
		}
		a, b := durable("first"), durable("second")
		p.send(begin(0, a[:3]), begin(1, b[:1]), withPayload{wire10.Transfer{Handle: 1}, b[1:]}, withPayload{wire10.Transfer{More: true}, nil})
		p.expect("1-1 accepted")
		p.send(withPayload{wire10.Transfer{}, a[3:]})
		p.expect("0-0 accepted")
		p.send(begin(0, a), wire10.Transfer{Aborted: true}, p.transfer(0, durable("third")))
		p.expect("3-3 accepted")

		part := make([]byte, 100_000)
		p.send(begin(0, wire10.AppendDataHead(nil, 1<<30)))
		if p.expect(); r.incoming.Used() > 0 {
			t.Fatalf("%d bytes are charged for a size that is only declared", r.incoming.Used())
		}
		for range 10 {
			p.send(withPayload{wire10.Transfer{More: true}, part})
		}
		if p.expect(); r.incoming.Used() < 9*int64(len(part)) {
			t.Fatalf("only %d bytes are charged", r.incoming.Used())
		}
		for range 10 {
			p.send(withPayload{wire10.Transfer{More: true}, part})
		}
		if p.expect("detach link:message-size-exceeded"); r.incoming.Used() > 0 {
			t.Fatalf("%d bytes are still charged", r.incoming.Used())
		}
		r.holds("q", "second", "first", "third")
	})
}

// oddBare has encodings that no encoder would choose, and types that a table cannot hold.
var oddBare = []byte("\x00\xa3\x14amqp:properties:list\xd0\x00\x00\x00\x0e\x00\x00\x00\x02\x80\x00\x00\x00\x00\x00\x00\x00\x07\x40" +
	"\x00\x80\x00\x00\x00\x00\x00\x00\x00\x74\xc1\x13\x04\xb1\x00\x00\x00\x01c\x73\x00\x00\x00\x41\xa1\x02CC\xa1\x01x")

func TestTheBareMessageIsPassedOnByteForByte(t *testing.T) {
	const footer = "\x00\x53\x78\xc1\x05\x02\xa3\x01f\x41"
	for name, c := range map[string]struct{ tail, body string }{
		"data":      {"\x00\x53\x75\xb0\x00\x00\x00\x02ab", "ab"},
		"many data": {"\x00\x53\x75\xa0\x01a\x00\x53\x75\xa0\x00\x00\xa3\x10amqp:data:binary\xa0\x02bc" + footer, "abc"},
		"value":     {"\x00\x53\x77\xa1\x01v" + footer, "\x00\x53\x77\xa1\x01v" + footer},
		"sequences": {"\x00\x53\x76\x45\x00\x53\x76\x45", "\x00\x53\x76\x45\x00\x53\x76\x45"},
		"no body":   {footer, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				// The way leads through a delay, a dead letter with a new key, a crash and a stream.
				must(r.admin.DeclareExchange(session.ExchangeDefinition{
					Name: "later", Type: "x-delayed-message", Durable: true, Arguments: field.Table{{Name: "x-delayed-type", Value: field.String("fanout")}},
				}))
				r.declare("dying", "x-message-ttl", 0, "x-dead-letter-exchange", "amq.direct", "x-dead-letter-routing-key", "dead")
				r.declare("stream", "x-queue-type", "stream")
				r.ok(r.admin.Bind(session.BindingDefinition{Source: "later", Destination: "dying"}))
				r.ok(r.admin.Bind(session.BindingDefinition{Source: "amq.direct", Key: "dead", Destination: "stream"}))
				r.ok(r.admin.Bind(session.BindingDefinition{Source: "amq.direct", Key: "dead", Destination: "q"}))
				p := r.connect(10)
				p.attachSender(0, "/exchanges/later")
				p.send(p.transfer(0, slices.Concat(wire10.Header{Durable: message.Some(true)}.Append(nil),
					section(wire10.DescMessageAnnotations, wire10.EndMap, symbol("x-opt-delivery-delay"), wire10.AppendLong(nil, 5000)),
					oddBare, []byte(c.tail))))
				p.expect("0-0 accepted")

				r = r.crash()
				r.registry.Env.Clock.Advance(4999 * time.Millisecond)
				r.holds("q")
				r.registry.Env.Clock.Advance(time.Second)
				r.ok(r.registry.Env.Committer.Flush())
				r = r.crash()
				p = r.connect(10)
				from := receiver(0, "/queues/stream")
				from.Properties = wire10.Encoded(section(0, wire10.EndMap, symbol("x-stream-offset"), text("first"))).Undescribed()
				p.send(from, p.credit(0, 0, 1))
				p.take()
				m := p.lastMessage()
				if got := slices.Concat(m.Bare, m.Tail); !bytes.Equal(got, slices.Concat(oddBare, []byte(c.tail))) {
					t.Errorf("got %q", got)
				}
				for _, name := range []string{"x-opt-delivery-delay", "x-opt-deaths", "x-first-death-queue", "x-stream-offset"} {
					if _, ok := m.Annotations.Lookup(name); !ok {
						t.Errorf("the annotation %s is missing", name)
					}
				}
				d, _, err := r.admin.Get("q")
				if err != nil || string(d.Message.Body()) != c.body || bytes.Count(d.Message.Bytes(), []byte("ab")) > 1 {
					t.Errorf("the common form is %q, %v", d.Message.Bytes(), err)
				}
			})
		})
	}
}

func TestADeliveryTimeIsByTheBrokersClock(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect(10)
		p.attachSender(0, "/queues/q")
		now := r.registry.Env.Clock.Now().Std().UnixMilli()
		for _, at := range []int64{now + 7000, now - 1, 0} {
			p.send(p.transfer(0, section(wire10.DescMessageAnnotations, wire10.EndMap, symbol("x-opt-delivery-time"), wire10.AppendTimestamp(nil, at))))
			p.take()
			if d, _, _ := r.admin.Get("q"); d.Message.Delay() != max(at-now, 0) {
				t.Errorf("a time %d ms from now gives a delay of %d", at-now, d.Message.Delay())
			}
		}
	})
}

func TestAGroupIDIsTheKeyOfAnOrderedQueue(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.declare("ordered", "x-message-group-header", "key")
		p := r.connect(100)
		p.attachSender(0, "/queues/ordered")
		long := strings.Repeat("g", 300)
		for _, m := range [][2]string{{long, "a1"}, {long, "a2"}, {"b", "b1"}} {
			properties := section(wire10.DescProperties, wire10.EndFields, slices.Repeat(null, int(wire10.GroupID)), text(m[0]))
			p.send(p.transfer(0, append(wire10.AppendDataHead(properties, 2), m[1]...)))
		}
		p.take()
		p.attachReceiver(1, "ordered")
		p.send(p.credit(1, 0, 10))
		p.expect("message a1", "message b1")
		p.send(settle(0, 0, wire10.Accepted))
		p.expect("message a2")
	})
}

func modified(undeliverable bool, annotations ...[]byte) wire10.Value {
	m := wire10.Encoded(section(0, wire10.EndMap, annotations...)).Undescribed()
	return wire10.Encoded(section(wire10.DescModified, wire10.EndFields, wire10.AppendBool(nil, true), wire10.AppendBool(nil, undeliverable), m.Append(nil)))
}

func TestAnnotationsOfAModifiedOutcomeAreStored(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.declare("quorum", "x-queue-type", "quorum", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "q")
		p := r.connect(100)
		p.attachSender(0, "/queues/quorum")
		p.send(p.transfer(0, slices.Concat(wire10.Header{Durable: message.Some(true)}.Append(nil), oddBare)), p.transfer(0, durable("next")))
		p.take()
		p.attachReceiver(1, "quorum")
		p.send(p.credit(1, 0, 1))
		p.expect("message ")
		p.send(settle(0, 0, modified(false, symbol("x-opt-try"), text("first"), symbol("x-opt-who"), text("me"))))
		p.expect()
		r.ok(r.registry.Env.Committer.Flush())

		r = r.crash()
		r.registry.Env.Clock.Advance(time.Second)
		p = r.connect(100)
		p.attachReceiver(1, "quorum")
		p.send(p.credit(1, 0, 1))
		p.expect("message ")
		m := p.lastMessage()
		if try, _ := m.Annotations.Lookup("x-opt-try"); !try.Is("first") || m.Header.DeliveryCount != 1 || !bytes.Equal(m.Bare, oddBare) {
			t.Fatalf("got %q", p.messages[0])
		}
		p.send(settle(0, 0, modified(true, symbol("x-opt-try"), text("second"))))
		p.expect()
		d, _, _ := r.admin.Get("q")
		for name, want := range map[string]string{"x-opt-try": "second", "x-opt-who": "me"} {
			if got, _ := d.Message.Header(name); !got.Equal(field.String(want)) {
				t.Errorf("the dead letter's %s is %v", name, got)
			}
		}
	})
}

func TestAnAnnotationCannotChangeAMessagesKey(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.declare("ordered", "x-queue-type", "quorum", "x-message-group-header", "x-key")
		p := r.connect(100)
		p.attachSender(0, "/queues/ordered")
		keyed := section(wire10.DescMessageAnnotations, wire10.EndMap, symbol("x-key"), text("k"))
		for _, body := range []string{"1", "2"} {
			p.send(p.transfer(0, append(wire10.AppendDataHead(slices.Clone(keyed), 1), body...)))
		}
		p.take()
		p.attachReceiver(1, "ordered")
		p.send(p.credit(1, 0, 10))
		p.expect("message 1")
		p.send(settle(0, 0, modified(false, symbol("x-key"), text("other"))))
		p.expect("message 1")
		p.send(settle(1, 1, wire10.Accepted))
		p.expect("message 2")
	})
}

func TestSettlingSecond(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect(100)
		to, from := sender(0, "/queues/q"), receiver(1, "/queues/q")
		to.SettleSecond, from.SettleSecond = true, true
		p.send(to, from, p.transfer(0, durable("a")))
		p.expect("attach", "flow count 0 credit 4096", "attach", "0-0 accepted unsettled")
		p.send(wire10.Disposition{Settled: true}, p.credit(1, 0, 1))
		p.expect("message a")
		p.send(wire10.Disposition{Receiver: true, State: wire10.Accepted}, wire10.End{})
		p.expect("0-0 accepted", "end")
		r.holds("q")
	})
}

func TestAMessageForADeletedQueueEndsItsLink(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect(10)
		p.attachSender(0, "/queues/q")
		must(r.admin.DeleteQueue("q", session.Condition{}))
		p.send(p.transfer(0, durable("a")), p.transfer(0, durable("b")))
		p.expect("detach resource-deleted")
	})
}
