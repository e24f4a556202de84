package amqp

import (
	"bytes"
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/wire"
)

func TestAnAlarmStopsThoseWhoWereWaitingForTheDisk(t *testing.T) {
	const publishers, wholeCut = 12, 8 << 20
	for name, c := range map[string]struct {
		frames        []byte
		messages      int
		transactional bool
	}{
		"a large body":   {frames: publishing("q", true, 1<<20), messages: 1},
		"small messages": {frames: bytes.Repeat(publishing("q", true, 1000), 900), messages: 900},
		"a transaction":  {frames: method(1, &wire.TxCommit{}), messages: 1, transactional: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				peers := make([]*peer, publishers)
				for i := range peers {
					peers[i] = r.connect()
					if c.transactional {
						call[*wire.TxSelectOk](peers[i], &wire.TxSelect{})
						peers[i].write(publishing("q", true, 1<<20))
					}
				}
				synctest.Wait()
				full, err := r.registry.Env.Committer.Reserve(commit.Publish, wholeCut)
				if err != nil {
					t.Fatal(err)
				}
				for _, p := range peers {
					p.write(c.frames)
				}
				synctest.Wait()
				early := r.ready("q") // a few small ones do not wait
				r.registry.SetAlarm("disk", "low")
				full.Release()
				if ready := r.ready("q"); ready != early {
					t.Fatalf("%d messages got in", ready-early)
				}
				for _, p := range peers {
					next[*wire.ConnectionBlocked](p)
				}
				r.registry.SetAlarm("disk", "")
				if r.ready("q") != publishers*c.messages {
					t.Fatalf("%d messages got in after the alarm, want %d", r.ready("q"), publishers*c.messages)
				}
			})
		})
	}
}

func TestABadAckBeforeAMessageClosesTheChannelWithoutIt(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect()
		p.write(method(1, &wire.BasicAck{DeliveryTag: 9}), publishing("q", true, 8))
		if code := next[*wire.ChannelClose](p).ReplyCode; code != 406 || r.ready("q") != 0 {
			t.Fatalf("closed with %d, and %d messages got in", code, r.ready("q"))
		}
		p.hearsNothing()
	})
}
