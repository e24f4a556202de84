package management

import (
	"errors"
	"math"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

const (
	// A get ends early once it holds this much, or half of what answers may.
	maxGetMessages = 50_000
	maxGetBytes    = 64 << 20
)

var ackModes = map[string]session.Outcome{
	"ack_requeue_true": session.Requeue, "reject_requeue_true": session.Requeue,
	"ack_requeue_false": session.Ack, "reject_requeue_false": session.Reject,
}

// get takes messages as basic.get would, and settles them all before its answer
// ends. If the answer is cut short before that, they go back to the queue.
func get(r *request) error {
	var count int64
	var outcome session.Outcome
	v := view{truncate: math.MaxInt}
	err := r.read(func(o *definitions.Object) {
		o.Require("count", "ackmode", "encoding")
		count, v.base64 = o.Int("count"), o.Text("encoding") == "base64"
		if o.Has("truncate") {
			v.truncate = int(min(o.Int("truncate"), math.MaxInt32))
		}
		var known bool
		outcome, known = ackModes[o.Text("ackmode")]
		switch {
		case !known:
			o.Fail(errors.New("ackmode must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false"))
		case !v.base64 && o.Text("encoding") != "auto":
			o.Fail(errors.New("encoding must be auto or base64"))
		case count < 0 || v.truncate < 0:
			o.Fail(errors.New("count and truncate must not be negative"))
		}
	})
	if err != nil {
		return err
	}
	opened, err := r.session()
	if err != nil {
		return err
	}

	most := min(maxGetBytes, r.server.answers.limit/2)
	if err := r.reserveMessages(most); err != nil {
		return err
	}
	var taken []gotten
	var bytes int64
	for int64(len(taken)) < min(count, maxGetMessages) && bytes < most && err == nil {
		var g gotten
		if g.Delivery, g.left, err = opened.Get(r.PathValue("queue")); g.Message.IsZero() {
			break
		}
		taken, bytes = append(taken, g), bytes+messageBytes(g.Message)
	}
	if err == nil {
		err = r.Context().Err()
	}
	if err != nil {
		opened.Settle(session.Requeue)
		return missingAs("queue_not_found", err)
	}
	r.keep(bytes)

	if outcome == session.Requeue { // consumers need not wait for this client
		opened.Settle(outcome)
	}
	e := newEncoder(r.w)
	e.value(definitions.Maps(taken, v.gottenObject))
	if e.err != nil {
		outcome = session.Requeue
	}
	opened.Settle(outcome)
	e.text("\n")
	e.finish()
	return nil
}

type gotten struct {
	session.Delivery
	left int
}

func (v view) gottenObject(g gotten) object {
	o := v.messageObject(g.Message, g.Redelivered, g.Returns)
	o["message_count"] = g.left
	if len(o["properties"].(object)) == 0 {
		o["properties"] = []object{} // as RabbitMQ shows it
	}
	return o
}
