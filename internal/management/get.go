package management

import (
	"errors"
	"math"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/queue"
)

const (
	// A get ends early once it holds this much, or half of what answers may.
	maxGetMessages = 50_000
	maxGetBytes    = 64 << 20
)

var ackModes = map[string]queue.Outcome{
	"ack_requeue_true": queue.Requeue, "reject_requeue_true": queue.Requeue,
	"ack_requeue_false": queue.Ack, "reject_requeue_false": queue.Reject,
}

// get takes messages as basic.get would, and settles them all before its answer
// ends. If the answer is cut short before that, they go back to the queue.
func get(r *request) error {
	var count int64
	var outcome queue.Outcome
	v := view{truncate: math.MaxInt}
	err := r.read(func(o *definitions.Object) {
		o.Require("count", "ackmode", "encoding")
		count, v.base64 = o.Int("count"), o.Text("encoding") == "base64"
		if o.Has("truncate") {
			v.truncate = int(min(o.Int("truncate"), math.MaxInt32))
		}
		var known bool
		switch outcome, known = ackModes[o.Text("ackmode")]; {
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
	session, err := r.session()
	if err != nil {
		return err
	}

	most := min(maxGetBytes, r.server.answers.limit/2)
	if err := r.reserveMessages(most); err != nil {
		return err
	}
	var taken []gotten
	var claims []queue.Claim
	var bytes int64
	for int64(len(taken)) < min(count, maxGetMessages) && bytes < most && err == nil {
		var g gotten
		if g.Delivery, g.left, err = session.Get(r.PathValue("queue"), false); g.Message.IsZero() {
			break
		}
		taken, claims, bytes = append(taken, g), append(claims, g.Claim), bytes+messageBytes(g.Message)
	}
	if err == nil {
		err = r.Context().Err()
	}
	if err != nil {
		session.Op().SettleInSteps(claims, queue.Requeue)
		return missingAs("queue_not_found", err)
	}
	r.keep(bytes)

	if outcome == queue.Requeue { // consumers need not wait for this client
		session.Op().SettleInSteps(claims, outcome)
		claims = nil
	}
	e := newEncoder(r.w)
	e.value(definitions.Maps(taken, v.gottenObject))
	if e.err != nil {
		outcome = queue.Requeue
	}
	session.Op().SettleInSteps(claims, outcome)
	e.text("\n")
	e.finish()
	return nil
}

type gotten struct {
	queue.Delivery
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
