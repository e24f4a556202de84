package management

import (
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
)

// positionFormat is the cursor of a page of delayed messages.
const positionFormat = "%x-%x"

func listDelayed(r *request) error {
	return listHeld(r, (*session.Request).ListDelayed, func(m session.Delayed, o object) {
		due := m.Due.Std().UnixMilli()
		o["due_at"], o["enqueued_at"] = due, due-min(m.Message.Delay(), session.MaxDelay)
	})
}

func listHalf(r *request) error {
	return listHeld(r, (*session.Request).ListHalf, func(m session.Delayed, o object) {
		o["enqueued_at"], o["checks"], o["unanswered"], o["next_check_at"] = m.Came.Std().UnixMilli(), m.Checks, m.Due == 0, nil
		if m.Due != 0 {
			o["next_check_at"] = m.Due.Std().UnixMilli()
		}
	})
}

type heldLister func(s *session.Request, exchange string, after session.Position, count int, id string) (page []session.Delayed, more bool, err error)

// listHeld answers with a page of the messages that wait in an exchange, to which describe adds.
func listHeld(r *request, list heldLister, describe func(session.Delayed, object)) error {
	count, v, err := r.browsing()
	if err != nil {
		return err
	}
	query := r.URL.Query()
	var after session.Position
	if text := query.Get("after"); text != "" {
		if _, err := fmt.Sscanf(text, positionFormat+"\n", &after.Due, &after.Seq); err != nil {
			return badRequest("after: the cursor is not one that an earlier page gave")
		}
	}
	opened, err := r.session()
	if err != nil {
		return err
	}
	if err := r.reserveMessages(pageBytes); err != nil {
		return err
	}
	page, more, err := list(opened, r.exchangeName("exchange"), after, count, query.Get("message_id"))
	if err != nil {
		return r.deleted(err)
	}
	var bytes int64
	for _, m := range page {
		bytes, after = bytes+messageBytes(m.Message), m.Position
	}
	r.keep(bytes)
	items := definitions.Maps(page, func(m session.Delayed) object {
		o := v.messageObject(m.Message, false, 0)
		o["seq"], o["delivery_count"], o["dead_lettered"] = m.Seq, 0, m.Message.DeadLettered()
		describe(m, o)
		return o
	})
	answer := object{"items": items, "next": nil}
	if more {
		answer["next"] = fmt.Sprintf(positionFormat, after.Due, after.Seq)
	}
	return r.ok(answer)
}

// decide returns the handler of a decision.
func (s *Server) decide(d message.Decision) func(*request) error {
	return func(r *request) error {
		var id string
		err := r.read(func(o *definitions.Object) {
			id = o.Text("message_id")
			if id == "" || len(id) > 255 {
				o.Fail(errors.New("message_id must be a text of 1 to 255 bytes"))
			}
		})
		if err != nil {
			return err
		}
		var ended session.Ended
		name := r.exchangeName("exchange")
		err = r.change(func(s *session.Request) (err error) {
			ended, err = s.Decide(name, id, d)
			return err
		})
		if err != nil {
			return r.deleted(err)
		}
		s.config.Logger.Info().Str("user", r.user.Name).Str("vhost", r.vhost.Name).Str("exchange", name).
			Str("message_id", id).Int("messages", ended.Count).Stringer("decision", d).Msg("waiting messages were decided")
		answer := object{"count": ended.Count}
		if ended.Pending {
			answer["pending"] = true
		}
		if d.ForHalf() {
			answer["decision"] = nil
		}
		if ended.Standing != message.NoDecision {
			answer["decision"] = ended.Standing.String()
		}
		if d.Routes() {
			answer["routed"], answer["unroutable"] = ended.Routed, ended.Unroutable
		}
		return r.ok(answer)
	}
}

// describeHold adds to an exchange the counts of what waits in it.
func describeHold(o object, stats session.HoldStats) {
	o["messages_pending"], o["messages_waiting_for_room"] = stats.Pending, stats.Moving
	if stats.Half {
		o["messages_undecided"], o["messages_unanswered"] = stats.Waiting, stats.Unanswered
	} else {
		o["messages_delayed"] = stats.Waiting + stats.Moving
	}
}
