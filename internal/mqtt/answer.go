package mqtt

import (
	"slices"

	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/session"
)

// crowdedAnswers is more than can wait for a client that reuses no identifier before its answer.
const crowdedAnswers = 1 << 17

// answer is an acknowledgement that waits for a commit, or behind one that does.
type answer struct {
	packet.Ack
	epoch session.Epoch
}

// answer sends acknowledgements in their order. With synced, they wait until every change so
// far is on disk. Before MQTT 5 a refusal cannot be said, and as in RabbitMQ gets no answer.
func (c *client) answer(synced bool, acks ...packet.Ack) {
	sayable := func(a packet.Ack) bool {
		return a.Type != 0 && (c.version == packet.V5 || !a.Code.Failed() || a.Type == packet.TypePubcomp)
	}
	first := slices.IndexFunc(acks, sayable)
	if first < 0 {
		return
	}
	var epoch session.Epoch
	if synced {
		epoch = c.Session.AskForCommit()
	}
	c.Mu.Lock()
	for _, a := range acks[first:] {
		if sayable(a) {
			c.answers = append(c.answers, answer{a, epoch})
		}
	}
	due, crowded := c.encodeAnswers(), len(c.answers) >= crowdedAnswers
	c.Mu.Unlock()
	if due {
		c.WakeWriter()
	}
	if crowded {
		_ = c.Session.AwaitCommit() // if it fails, the broker stops
	}
}

// encodeAnswers encodes those that are due, and reports whether there were any. It needs the mutex.
func (c *client) encodeAnswers() bool {
	n, confirms := 0, 0
	for ; c.accepted && n < len(c.answers) && c.Session.Committed(c.answers[n].epoch); n++ {
		a := c.answers[n].Ack
		c.Out.Frames = a.Append(c.Out.Ready(), c.version)
		if a.Type == packet.TypePuback || a.Type == packet.TypePubrec {
			confirms++
		}
	}
	if n == 0 {
		return false
	}
	c.mqtt.CountConfirms(confirms)
	c.answers = slices.Delete(c.answers, 0, n)
	return true
}
