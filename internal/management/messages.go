package management

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

const (
	// A get ends early once it holds this much.
	maxGetMessages = 50_000
	maxGetBytes    = 64 << 20

	maxPeekMessages = 1000
)

func (s *Server) checkNoAlarm() error {
	if reason := s.registry.Alarm(); reason != "" {
		return unavailable("publishers are blocked: " + reason)
	}
	return nil
}

// missingAs gives a 404 from the core the reason that RabbitMQ's API has.
func missingAs(reason string, err error) error {
	if err != nil && reply.From(err).Code == reply.NotFound {
		return missing(reason)
	}
	return err
}

func readRoutingKey(o *definitions.Object) string {
	key := o.Text("routing_key")
	if len(key) > 255 {
		o.Fail(fmt.Errorf("routing_key has at most 255 bytes, not %d", len(key)))
	}
	return key
}

func readPayload(o *definitions.Object) []byte {
	switch text, encoding := o.Text("payload"), o.Text("payload_encoding"); encoding {
	case "string":
		return []byte(text)
	case "base64":
		body, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			o.Fail(fmt.Errorf("payload: %w", err))
		}
		return body
	default:
		o.Fail(fmt.Errorf("payload_encoding must be string or base64, not %.40q", encoding))
		return nil
	}
}

// publish answers once the message is as safe as a confirm would say.
func (s *Server) publish(r *request) error {
	session, err := r.session()
	if err != nil {
		return err
	}
	if err := s.checkNoAlarm(); err != nil {
		return err
	}
	offer := vhost.Offer{Exchange: r.exchangeName("exchange")}
	var payload []byte
	err = r.readUpTo(2*s.registry.MaxMessageSize()+maxBodyBytes, func(o *definitions.Object) {
		o.Require("routing_key", "payload", "payload_encoding")
		offer.RoutingKey, payload = readRoutingKey(o), readPayload(o)
		o.Nested("properties", func(o *definitions.Object) { offer.Properties = readProperties(o) })
	})
	if err != nil {
		return err
	}
	offer.BodySize, offer.Room = uint64(len(payload)), len(payload)
	m, body, err := session.Accept(&offer)
	if err != nil {
		return missingAs("exchange_not_found", err)
	}
	copy(body, payload)
	run := []vhost.Publication{{Message: m, Mandatory: true}}
	if session.Publish(run) {
		if err := s.registry.Env.Journal.Flush(); err != nil {
			return err
		}
	}
	if run[0].Refused {
		return badRequest("Unable to publish message. Check queue limits.")
	}
	return r.ok(object{"routed": !run[0].Unroutable})
}

var ackModes = map[string]queue.Outcome{
	"ack_requeue_true": queue.Requeue, "reject_requeue_true": queue.Requeue,
	"ack_requeue_false": queue.Ack, "reject_requeue_false": queue.Reject,
}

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

func peek(r *request) error {
	count, err := r.number("count", 20, 1, maxPeekMessages)
	if err != nil {
		return err
	}
	v := view{base64: r.URL.Query().Get("encoding") == "base64"}
	if v.truncate, err = r.number("truncate", math.MaxInt32, 0, math.MaxInt32); err != nil {
		return err
	}
	after, err := queue.ParseCursor(r.URL.Query().Get("after"))
	if err != nil {
		return badRequest("after: %v", err)
	}
	session, err := r.session()
	if err != nil {
		return err
	}
	page, next, err := session.Peek(r.PathValue("queue"), after, count)
	if err != nil {
		return r.deleted(err)
	}
	q := session.VHost().Queue(r.PathValue("queue"))
	items := make([]object, len(page))
	for i, m := range page {
		if q != nil && q.Type == queue.Stream {
			m.Seq-- // the offset, which is what a rewind takes
		}
		o := v.messageObject(m.Message, m.Redelivered, 0)
		o["seq"], o["enqueued_at"], o["delivery_count"] = m.Seq, m.Enqueued.Std().UnixMilli(), m.Returns
		if m.Expires != 0 {
			o["expires_at"] = m.Expires.Std().UnixMilli()
		}
		items[i] = o
	}
	answer := object{"items": items, "next": nil}
	if next != nil {
		answer["next"] = next.String()
	}
	return r.ok(answer)
}

func readSelection(o *definitions.Object) queue.Selection {
	s := queue.Selection{Count: int(min(o.Int("count"), math.MaxInt32)), Reason: o.Text("reason"), Queue: o.Text("queue")}
	ways := 0
	for _, given := range []bool{o.Has("seqs"), o.Has("count"), o.Bool("all", false)} {
		if given {
			ways++
		}
	}
	switch {
	case ways != 1:
		o.Fail(errors.New(`give exactly one of "seqs", "count" and "all": true`))
	case o.Has("count") && s.Count < 1:
		o.Fail(errors.New("count must be at least 1"))
	case o.Has("seqs") && (json.Unmarshal(o.Raw("seqs"), &s.Seqs) != nil || len(s.Seqs) == 0):
		o.Fail(errors.New("seqs must be an array of one or more sequence numbers"))
	}
	return s
}

func (s *Server) replay(r *request) error {
	var selection queue.Selection
	if err := r.read(func(o *definitions.Object) { selection = readSelection(o) }); err != nil {
		return err
	}
	session, err := r.session()
	if err != nil {
		return err
	}
	if err := s.checkNoAlarm(); err != nil {
		return err
	}
	result, err := session.Replay(r.Context(), r.PathValue("queue"), selection)
	if result.Count > 0 {
		s.config.Logger.Info().Str("user", r.user.Name).Str("vhost", r.vhost.Name).Str("queue", r.PathValue("queue")).
			Int("messages", result.Count).Msg("dead letters replayed")
	}
	if err != nil {
		f := *failureOf(err)
		if result.Count > 0 {
			f.reason += fmt.Sprintf("; %d messages were replayed before that", result.Count)
		}
		return &f
	}
	skipped := make([]object, len(result.Skipped))
	for i, skip := range result.Skipped {
		skipped[i] = object{"seq": skip.Seq, "reason": skip.Reason}
	}
	return r.ok(object{"replayed": result.Count, "queues": result.ByQueue, "skipped": skipped, "skipped_count": result.SkippedCount})
}
