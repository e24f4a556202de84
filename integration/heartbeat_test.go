package integration

import (
	"testing"
	"time"

	"github.com/settmq/settmq/internal/wire"
)

func (e *env) beatingEverySecond() *raw {
	e.t.Helper()
	return e.login(e.plain()).open(wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: frameMax, Heartbeat: 1})
}

// The client answers each of the broker's heartbeats with one frame, for longer
// than a silent client would be kept.
func TestAnyFrameKeepsAConnectionAlive(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string][]byte{
		"heartbeats": wire.AppendHeartbeat(nil),
		"publishes":  publishing(&wire.BasicPublish{}, noProperties, "unroutable"),
	} {
		t.Run(name, func(t *testing.T) {
			r := newEnv(t).beatingEverySecond()
			beats := 0
			for began := time.Now(); time.Since(began) < 3500*time.Millisecond; beats++ {
				r.equal("heartbeat", r.frame(wire.FrameHeartbeat), wire.Frame{Type: wire.FrameHeartbeat, Payload: []byte{}})
				r.write(answer)
			}
			// Two a second make seven or eight; one a second would make four.
			if beats < 5 {
				t.Errorf("%d heartbeats in 3.5 s, want two a second", beats)
			}
			r.sync()
		})
	}
}

func TestSilentClientIsDropped(t *testing.T) {
	c := start(t)
	q, r := c.queue(nil), c.beatingEverySecond()
	c.fill(q, "a")
	call[*wire.BasicGetOk](r, &wire.BasicGet{Queue: q})
	r.endsAfter(2 * time.Second)
	c.holds(q, "a*")
}

func TestAdvanceLeavesHeartbeatsOnRealTime(t *testing.T) {
	ours(t, "needs control of the clock")
	c := start(t)
	r := c.login(c.plain()).open(wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: frameMax, Heartbeat: 60})
	c.advance(24 * time.Hour)
	r.sync()
}
