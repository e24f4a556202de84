package management

import (
	"math"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/selector"
)

const (
	maxPeekMessages = 1000
	// pageBytes is what a page of messages holds before its last.
	pageBytes = 4 << 20
)

// reserveMessages is for a request that takes messages until it has bytes. It
// cannot know their sizes, so it calls keep once it has them.
func (r *request) reserveMessages(bytes int64) error {
	return r.reserve(bytes + r.server.config.Broker.MaxMessageSize())
}

// messageBytes is what an answer holds for m.
func messageBytes(m message.Message) int64 { return int64(m.Size()) + 2*itemBytes }

// browsing returns how many messages a page is to hold, and how to show them.
func (r *request) browsing() (count int, v view, err error) {
	if count, err = r.number("count", 20, 1, maxPeekMessages); err != nil {
		return 0, v, err
	}
	v.base64 = r.URL.Query().Get("encoding") == "base64"
	v.truncate, err = r.number("truncate", math.MaxInt32, 0, math.MaxInt32)
	return count, v, err
}

func (r *request) search(count int) (s backlog.Search, err error) {
	query := r.URL.Query()
	s.Count, s.Key = count, query.Get("key")
	if s.After, err = backlog.ParseCursor(query.Get("after")); err != nil {
		return s, badRequest("after: %v", err)
	}
	if text := query.Get("selector"); text != "" {
		if s.Selector, err = selector.Parse(text); err != nil {
			return s, badRequest("selector: %v", err)
		}
	}
	offset, err := r.number("offset", 0, 0, math.MaxInt)
	if err != nil {
		return s, err
	}
	s.Offset = uint64(offset)
	s.Since, err = r.moment("since")
	return s, err
}

// peek shows a page of a queue's ready messages, and changes nothing.
func peek(r *request) error {
	count, v, err := r.browsing()
	if err != nil {
		return err
	}
	search, err := r.search(count)
	if err != nil {
		return err
	}
	opened, err := r.session()
	if err != nil {
		return err
	}
	if err := r.reserveMessages(2 * pageBytes); err != nil {
		return err
	}
	q := r.vhost.Queue(r.PathValue("queue")) // first, so that a page never has the generation of a later queue
	page, next, err := opened.Peek(r.Context(), r.PathValue("queue"), search)
	if err != nil {
		return r.deleted(err)
	}
	var bytes int64
	for _, m := range page {
		bytes += messageBytes(m.Message)
	}
	r.keep(bytes)
	items := definitions.Maps(page, func(m backlog.Peeked) object {
		if q != nil && q.Type == argument.Stream {
			m.Seq-- // the offset, which is what a rewind takes
		}
		o := v.messageObject(m.Message, m.Redelivered, 0)
		o["seq"], o["enqueued_at"], o["delivery_count"] = m.Seq, m.Enqueued.Std().UnixMilli(), m.Returns
		o["dead_lettered"] = m.Message.DeadLettered()
		if m.Expires != 0 {
			o["expires_at"] = m.Expires.Std().UnixMilli()
		}
		return o
	})
	answer := object{"items": items, "next": nil}
	if next != nil {
		answer["next"] = next.String()
	}
	if q != nil {
		answer["generation"] = r.server.generationOf(q.ID)
	}
	return r.ok(answer)
}
