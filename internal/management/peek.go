package management

import (
	"math"

	"github.com/settmq/settmq/internal/queue"
)

const maxPeekMessages = 1000

// browsing returns how many messages a page is to hold, and how to show them.
func (r *request) browsing() (count int, v view, err error) {
	if count, err = r.number("count", 20, 1, maxPeekMessages); err != nil {
		return 0, v, err
	}
	v.base64 = r.URL.Query().Get("encoding") == "base64"
	v.truncate, err = r.number("truncate", math.MaxInt32, 0, math.MaxInt32)
	return count, v, err
}

// peek shows a page of a queue's ready messages, and changes nothing.
func peek(r *request) error {
	count, v, err := r.browsing()
	if err != nil {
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
