package management

import (
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/session"
)

// positionFormat is the cursor of a page of delayed messages.
const positionFormat = "%x-%x"

func listDelayed(r *request) error {
	count, v, err := r.browsing()
	if err != nil {
		return err
	}
	query := r.URL.Query()
	var after queue.Position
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
	page, more, err := opened.ListDelayed(r.exchangeName("exchange"), after, count, query.Get("message_id"))
	if err != nil {
		return r.deleted(err)
	}
	var bytes int64
	for _, m := range page {
		bytes, after = bytes+messageBytes(m.Message), m.Position
	}
	r.keep(bytes)
	items := definitions.Maps(page, func(m queue.Delayed) object {
		o, due := v.messageObject(m.Message, false, 0), m.Due.Std().UnixMilli()
		o["seq"], o["due_at"], o["enqueued_at"], o["delivery_count"] = m.Seq, due, due-min(m.Message.Delay(), queue.MaxDelay), 0
		o["dead_lettered"] = m.Message.DeadLettered()
		return o
	})
	answer := object{"items": items, "next": nil}
	if more {
		answer["next"] = fmt.Sprintf(positionFormat, after.Due, after.Seq)
	}
	return r.ok(answer)
}

// endDelay returns the handler that releases, or that cancels.
func (s *Server) endDelay(release bool) func(*request) error {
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
		var ended queue.Ended
		name := r.exchangeName("exchange")
		err = r.change(func(s *session.Request) (err error) {
			ended, err = s.EndDelay(name, id, release)
			return err
		})
		if err != nil {
			return r.deleted(err)
		}
		s.config.Logger.Info().Str("user", r.user.Name).Str("vhost", r.vhost.Name).Str("exchange", name).
			Str("message_id", id).Int("messages", ended.Count).Bool("released", release).Msg("delay ended early")
		answer := object{"count": ended.Count}
		if release {
			answer["routed"], answer["unroutable"] = ended.Routed, ended.Unroutable
		}
		return r.ok(answer)
	}
}
