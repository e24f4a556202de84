package amqp10

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

var singleActive = field.Table{{Name: "x-single-active-consumer", Value: field.Bool(true)}}

func draining(f wire10.Flow) wire10.Flow {
	f.Drain = true
	return f
}

func echoing(f wire10.Flow) wire10.Flow {
	f.Echo = true
	return f
}

func TestCreditDrainAndEcho(t *testing.T) {
	for _, queueType := range []string{"classic", "quorum", "stream"} {
		t.Run(queueType, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.declare("typed", "x-queue-type", queueType)
				p := r.connect(100)
				p.attachReceiver(0, "typed")
				r.fill("typed", "a", "b", "c", "d")
				p.expect()
				p.send(p.credit(0, 0, 2))
				p.expect("message a", "message b")
				p.send(settle(0, 1, wire10.Accepted))
				p.expect() // settling gives no credit
				p.send(p.credit(0, 1, 2))
				p.expect("message c") // one of the two was on its way
				p.send(draining(p.credit(0, 3, 5)))
				p.expect("message d", "flow count 8 credit 0 available 0 drain")
				r.fill("typed", "e", "f")
				p.expect()
				p.send(draining(p.credit(0, 8, 1)))
				if got := p.take(); len(got) != 2 || got[0] != "message e" || !strings.HasPrefix(got[1], "flow count 9 credit 0") {
					t.Fatalf("got %q", got)
				}
				p.send(p.credit(0, 9, math.MaxUint32))
				p.expect("message f")
				p.send(echoing(p.credit(0, 10, 0)))
				p.expect("flow count 10 credit 0 available 0")
				r.fill("typed", "g")
				p.expect()
			})
		})
	}
}

func TestADrainWaitsForTheDiskAndTheOutbox(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		const count = 600
		p := r.connect(1)
		p.attachSender(0, "/queues/q")
		for range count {
			p.send(p.transfer(0, durable(strings.Repeat("x", 2000))))
		}
		p = r.crash().connect(1)
		p.attachReceiver(0, "q")
		p.send(draining(p.credit(0, 0, 1000)))
		got := p.take()
		if last := got[len(got)-1]; len(p.messages) != count || last != "flow count 1000 credit 0 available 0 drain" {
			t.Fatalf("%d messages, and then %q", len(p.messages), last)
		}
	})
}

func TestAConsumerThatStandsByIsDrainedAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		must(r.admin.DeclareQueue(session.QueueDeclaration{Name: "one", Arguments: singleActive}))
		p := r.connect(100)
		p.attachReceiver(0, "one")
		p.attachReceiver(1, "one")
		r.fill("one", "a")
		p.send(draining(p.credit(1, 0, 3)))
		p.expect("flow count 3 credit 0 available 1 drain")
		p.send(p.credit(1, 3, 1), wire10.Detach{Handle: 0})
		if got := p.take(); !slices.Contains(got, "message a") {
			t.Fatalf("got %q", got)
		}
	})
}

func TestAClosedWindowHoldsUpOnlyItsSession(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.declare("other")
		r.fill("q", strings.Repeat("x", 1000), "b", "c")
		r.fill("other", "z")
		p := r.connect(0)
		p.attachReceiver(0, "q")
		f := echoing(p.credit(0, 0, 10))
		f.IncomingWindow = 2
		p.send(f)
		p.expect("more", "more")
		r.fill("q", "d")
		if ready := r.registry.VHost(testVHost).Queue("q").Stats().Ready; ready != 1 {
			t.Fatalf("%d messages are left in the queue, want the one that came after the window closed", ready)
		}

		seen := p.seen
		p.channel, p.seen = 1, 0
		p.send(plainBegin, receiver(0, "/queues/other"), p.credit(0, 0, 1))
		p.expect("begin", "attach", "message z")

		p.channel, p.seen = 0, seen
		p.send(wire10.Detach{Handle: 0})
		p.expect("detach")
		r.holds("q", "1000 bytes*", "b", "c", "d") // only the first had begun to be sent
	})
}

func TestAnyWindowsDeliverAllInOrder(t *testing.T) {
	for seed := range uint64(20) {
		inBubble(t, func(t *testing.T, r *rig) {
			random := rand.New(rand.NewPCG(seed, 0))
			var want []string
			for n := range 30 {
				want = append(want, fmt.Sprint(n, strings.Repeat("x", random.IntN(3)*random.IntN(1500))))
			}
			r.fill("q", want...)
			p := r.connect(0)
			p.attachReceiver(0, "q")
			for round := 0; len(p.messages) < len(want); round++ {
				f := p.credit(0, uint32(len(p.messages)), random.Uint32N(6))
				f.IncomingWindow = random.Uint32N(5)
				before := p.seen
				p.send(f)
				if p.take(); p.seen-before > f.IncomingWindow || round > 1000 {
					t.Fatalf("seed %d: %d frames in a window of %d, in round %d", seed, p.seen-before, f.IncomingWindow, round)
				}
			}
			for i, b := range p.messages {
				if !strings.HasSuffix(string(b), want[i]) {
					t.Fatalf("seed %d: message %d is %q", seed, i, b)
				}
			}
			p.send(settle(math.MaxUint32-5, 1000, wire10.Accepted), wire10.End{})
			p.expect("end")
			r.holds("q")
		})
	}
}

func TestWhatWaitsForAWindowIsPaidFor(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		large := strings.Repeat("x", testMessageSize)
		var hoarders []*peer
		for range 9 {
			r.fill("q", large)
			p := r.connect(0)
			p.attachReceiver(0, "q")
			f := p.credit(0, 0, 1)
			f.IncomingWindow = 0
			p.send(f)
			p.expect()
			hoarders = append(hoarders, p)
		}
		if used := r.outgoing.Used(); used < r.outgoing.Limit()/2 {
			t.Fatalf("only %d bytes are charged", used)
		}
		time.Sleep(3 * commit.StallTime)
		if !slices.ContainsFunc(hoarders, func(p *peer) bool { return slices.Contains(p.take(), "close resource-limit-exceeded") }) {
			t.Fatal("nobody was evicted for the one who waits")
		}
	})
}

func TestEchoesCannotPileUpBehindAWindow(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.fill("q", "a")
		p := r.connect(0)
		p.attachReceiver(0, "q")
		f := echoing(p.credit(0, 0, 1))
		f.IncomingWindow = 0
		p.write(slices.Repeat(frames(0, f), maxAnswerBytes/dueBytes+1))
		p.expect("end resource-limit-exceeded")
		r.holds("q", "a")
	})
}

func TestAMessageTooLargeForItsReceiverStaysInTheQueue(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.fill("q", strings.Repeat("x", 300), "b")
		p := r.connect(100)
		a := receiver(0, "/queues/q")
		a.MaxMessageSize, a.SendMode = 200, wire10.SendSettled
		p.send(a, p.credit(0, 0, 5))
		p.expect("attach", "detach link:message-size-exceeded")
		r.holds("q", "300 bytes", "b")
	})
}

func TestAnAlarmTakesCreditAwayAndHoldsWhatWasOnItsWay(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.declare("in")
		r.fill("in", "1", "2")
		p := r.connect(100)
		p.attachSender(0, "/queues/q")
		p.attachReceiver(1, "in")
		r.registry.SetAlarm("disk", "low")
		p.expect("flow count 0 credit 0")
		p.send(p.credit(1, 0, 2))
		p.expect("message 1", "message 2")
		p.send(settle(0, 0, wire10.Accepted))

		p.send(p.transfer(0, durable("result")), settle(1, 1, wire10.Accepted))
		p.expect()
		if unacked := r.registry.VHost(testVHost).Queue("in").Stats().Unacked; unacked != 1 {
			t.Fatalf("%d are unacknowledged, want the one whose result waits", unacked)
		}
		r.registry.SetAlarm("disk", "")
		p.expect("flow count 0 credit 4096", "0-0 accepted")
		p.send(wire10.End{})
		r.holds("q", "result")
		r.holds("in")
	})
}

func TestABrowserCannotEmptyAQueue(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.declare("stream", "x-queue-type", "stream")
		r.fill("q", "a")
		p := r.connect(100)
		browser := func(handle uint32, queue string) wire10.Attach {
			source := wire10.Terminus{Address: message.Some(queue), Distribution: "copy"}
			return wire10.Attach{Handle: handle, Receiver: true, SendMode: wire10.SendSettled, Source: source.As(wire10.DescSource)}
		}
		p.send(browser(0, "q"), p.credit(0, 0, 9), browser(1, "stream"))
		p.expect("attach", "detach not-implemented", "attach")
		r.holds("q", "a")
	})
}
