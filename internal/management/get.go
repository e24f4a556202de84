package management

import (
	"errors"
	"math"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/queue"
)

const (
	// A get ends early once it holds this much.
	maxGetMessages = 50_000
	maxGetBytes    = 64 << 20
)

var ackModes = map[string]queue.Outcome{
	"ack_requeue_true": queue.Requeue, "reject_requeue_true": queue.Requeue,
	"ack_requeue_false": queue.Ack, "reject_requeue_false": queue.Reject,
}

// get takes messages as basic.get would, and settles them all before it answers.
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

	var claims []queue.Claim
	messages := []object{}
	for bytes := 0; int64(len(messages)) < min(count, maxGetMessages) && bytes < maxGetBytes && err == nil; {
		var d queue.Delivery
		var left int
		if d, left, err = session.Get(r.PathValue("queue"), false); d.Message.IsZero() {
			break
		}
		o := v.messageObject(d.Message, d.Redelivered, d.Returns)
		if o["message_count"] = left; len(o["properties"].(object)) == 0 {
			o["properties"] = []object{} // as RabbitMQ shows it
		}
		claims, messages, bytes = append(claims, d.Claim), append(messages, o), bytes+d.Message.Size()
	}
	if err == nil {
		err = r.Context().Err()
	}
	if err != nil {
		session.Op().SettleInSteps(claims, queue.Requeue)
		return missingAs("queue_not_found", err)
	}
	session.Op().SettleInSteps(claims, outcome)
	return r.ok(messages)
}
