package amqp

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/wire"
)

func TestAnAlarmHoldsAPublishAndTheAcksBehindIt(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		worker, bystander := r.connect(), r.connect()
		worker.write(bytes.Repeat(publishing("q", true, 8), 3))
		call[*wire.ConfirmSelectOk](worker, &wire.ConfirmSelect{})
		call[*wire.BasicQosOk](worker, &wire.BasicQos{PrefetchCount: 1})
		call[*wire.BasicConsumeOk](worker, &wire.BasicConsume{Queue: "q"})

		r.registry.SetAlarm("disk", "low on disk space")
		next[*wire.BasicDeliver](worker)
		worker.send(&wire.BasicAck{DeliveryTag: 1})
		next[*wire.BasicDeliver](worker)
		worker.write(publishing("q", true, 8))
		if reason := next[*wire.ConnectionBlocked](worker).Reason; reason != "low on disk space" {
			t.Fatalf("blocked for %q", reason)
		}
		worker.send(&wire.QueueDeclare{Queue: "q", Passive: true}) // must not overtake the publish
		worker.send(&wire.BasicAck{DeliveryTag: 2})
		worker.hearsNothing()
		call[*wire.BasicGetOk](bystander, &wire.BasicGet{Queue: "q", NoAck: true})

		r.registry.SetAlarm("memory", "low on memory")
		r.registry.SetAlarm("disk", "")
		worker.hearsNothing()
		r.store.stall()
		r.registry.SetAlarm("memory", "")
		next[*wire.ConnectionUnblocked](worker)
		if n := next[*wire.QueueDeclareOk](worker).MessageCount; n != 1 {
			t.Fatalf("the declare saw %d messages, want the held one", n)
		}
		next[*wire.BasicDeliver](worker)
		r.store.resume(nil)
		worker.confirmedUpTo(1)
		bystander.hearsNothing()
	})
}

func TestAnAlarmHoldsOnlyCommitsThatPublish(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect()
		p.write(publishing("q", true, 8))
		call[*wire.TxSelectOk](p, &wire.TxSelect{})
		call[*wire.BasicGetOk](p, &wire.BasicGet{Queue: "q"})
		r.registry.SetAlarm("disk", "low")
		p.send(&wire.BasicAck{DeliveryTag: 1})
		call[*wire.TxCommitOk](p, &wire.TxCommit{})

		r.registry.SetAlarm("disk", "")
		p.write(publishing("q", true, 8))
		synctest.Wait()
		r.registry.SetAlarm("disk", "low")
		call[*wire.ConnectionBlocked](p, &wire.TxCommit{})
		p.hearsNothing()
		if r.ready("q") != 0 {
			t.Fatal("a commit published under the alarm")
		}
		r.registry.SetAlarm("disk", "")
		next[*wire.ConnectionUnblocked](p)
		next[*wire.TxCommitOk](p)
		if r.ready("q") != 1 {
			t.Fatal("the held commit published nothing")
		}
	})
}

func TestABlockedConnectionIsReadOnlySoFarAndDoesNotTimeOut(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.dial(1 << 10).open(2)
		r.registry.SetAlarm("disk", "low")
		const messages = 8000
		frames := bytes.Repeat(publishing("q", true, 1000), messages)
		if err := p.socket.SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
			t.Fatal(err)
		}
		n, _ := p.socket.Write(frames)
		if n > 2*connection.DeferredBytes {
			t.Fatalf("%d bytes were read under the alarm", n)
		}
		next[*wire.ConnectionBlocked](p)

		r.registry.SetAlarm("disk", "")
		if err := p.socket.SetWriteDeadline(time.Time{}); err != nil {
			t.Fatal(err)
		}
		p.write(frames[n:])
		next[*wire.ConnectionUnblocked](p)
		if r.ready("q") != messages {
			t.Fatalf("%d of %d messages arrived", r.ready("q"), messages)
		}
	})
}

// A worker that is cut off while blocked may hold the very messages whose
// draining would clear the alarm.
func TestABlockedClientThatLeavesGivesBackItsMessages(t *testing.T) {
	for name, messages := range map[string]int{"still read": 1, "no longer read": 3000} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				p := r.connect()
				p.write(publishing("q", true, 8))
				call[*wire.BasicGetOk](p, &wire.BasicGet{Queue: "q"})
				r.registry.SetAlarm("disk", "low")
				p.write(bytes.Repeat(publishing("q", true, 1000), messages))
				next[*wire.ConnectionBlocked](p)
				synctest.Wait()
				_ = p.socket.Close()
				time.Sleep(time.Minute)
				if r.ready("q") != 1 {
					t.Fatalf("%d messages are ready, want the unacknowledged one", r.ready("q"))
				}
			})
		})
	}
}

func TestABodyThatWasBegunWaitsForTheDiskWithAllBehindIt(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect()
		p.write(publishing("q", true, 8))
		call[*wire.BasicGetOk](p, &wire.BasicGet{Queue: "q"})
		frames := publishing("q", true, 500_000)
		p.write(frames[:200_000])
		synctest.Wait()

		r.registry.SetAlarm("disk", "low")
		p.write(frames[200_000:], method(1, &wire.BasicAck{DeliveryTag: 1}), publishing("q", true, 8))
		next[*wire.ConnectionBlocked](p)
		if ready := r.ready("q"); ready != 0 || r.registry.VHost("/").Queue("q").Stats().Acked != 0 {
			t.Fatalf("%d messages got in, or the ack behind them did", ready)
		}
		r.registry.SetAlarm("disk", "")
		if r.ready("q") != 2 {
			t.Fatalf("%d messages got in, want both", r.ready("q"))
		}
	})
}
