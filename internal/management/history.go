package management

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/session"
	streams "github.com/settmq/settmq/internal/stream"
)

// moment returns a query parameter that is a time, or 0 if it is absent.
func (r *request) moment(name string) (clock.Time, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return 0, nil
	}
	if ms, err := strconv.ParseUint(text, 10, 48); err == nil {
		return max(clock.Time(ms*1000), 1), nil
	}
	// A plus sign that was not escaped arrives as a space.
	if t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "+", 1)); err == nil {
		return max(clock.Time(t.UnixMicro()), 1), nil
	}
	if age, ok := streams.ParseAge(text); ok {
		return max(r.admin.Now().Add(-age), 1), nil
	}
	return 0, badRequest("%s must be milliseconds since 1970, a time such as 2026-01-31T12:00:00Z or an age such as 1h, not %.40q", name, text)
}

func (r *request) historyQuery(count int) (q history.Query, err error) {
	query := r.URL.Query()
	q.Key, q.Count = query.Get("key"), count
	if q.Key == "" && query.Get("queue") == "" {
		return q, badRequest("give a key to look for, or a queue to list")
	}
	if q.After, err = history.ParseCursor(query.Get("after")); err != nil {
		return q, badRequest("after: %v", err)
	}
	if q.Since, err = r.moment("since"); err != nil {
		return q, err
	}
	q.Until, err = r.moment("until")
	if q.Until != 0 && q.Until%1000 == 0 {
		q.Until += 999 // times are shown in whole milliseconds
	}
	return q, err
}

// findHistory shows what has happened to the messages with a key.
func findHistory(r *request) error {
	count, v, err := r.browsing()
	if err != nil {
		return err
	}
	query, err := r.historyQuery(count)
	if err != nil {
		return err
	}
	opened, err := r.session()
	if err != nil {
		return err
	}
	if err := r.reserveMessages(2 * history.AnswerBytes); err != nil {
		return err
	}
	stories, next, err := opened.History(r.Context(), r.URL.Query().Get("queue"), query)
	if err != nil {
		return err
	}
	var bytes int64
	for _, s := range stories {
		bytes += s.Size()
	}
	r.keep(bytes)
	answer := object{"items": definitions.Maps(stories, v.storyObject), "next": nil}
	if next != nil {
		answer["next"] = next.String()
	}
	return r.ok(answer)
}

func (v view) storyObject(s *history.Story) object {
	o, keys := object{}, object{}
	if !s.Message.IsZero() {
		o = v.messageObject(s.Message, false, 0)
		delete(o, "redelivered")
	}
	for _, key := range s.Keys {
		keys[key.Name] = definitions.Text(key.Value)
	}
	o["queue"], o["seq"], o["keys"], o["payload_bytes"] = definitions.Text(s.Queue), s.Seq, keys, s.BodySize
	o["exchange"], o["routing_key"] = definitions.Text(s.Exchange), definitions.Text(s.RoutingKey)
	o["message_id"], o["correlation_id"] = definitions.Text(s.Key(history.MessageID)), definitions.Text(s.Key(history.CorrelationID))
	o["events"], o["events_omitted"] = definitions.Maps(s.Events, eventObject), s.Omitted
	o["gone"], o["incomplete"] = s.Gone, s.Incomplete
	return o
}

func eventObject(e history.Event) object {
	o := object{"kind": e.Kind.String(), "time": e.At.Std().UnixMilli()}
	texts := map[string]string{"reason": e.Reason}
	if by := e.By; by != nil {
		texts["user"], texts["connection"], texts["consumer"] = by.User, by.Connection, by.Consumer
	}
	for name, text := range texts {
		if text != "" {
			o[name] = definitions.Text(text)
		}
	}
	if e.Due != 0 {
		o["due_at"] = e.Due.Std().UnixMilli()
	}
	switch {
	case e.Kind == history.DeadLettered || e.Kind == history.Replayed:
		to := make([]value, len(e.Queues))
		for i, name := range e.Queues {
			to[i] = definitions.Text(name)
		}
		o["to"] = to
	case len(e.Queues) > 0:
		o["from"] = definitions.Text(e.Queues[0])
	}
	return o
}

func (v *queueView) historyBytes() value {
	if bytes, kept := v.scope.admin.HistoryBytes(v.VHost, v.Name); kept {
		return bytes
	}
	return omitted{}
}

// resend puts a message into its queue again, from its history.
func (s *Server) resend(r *request) error {
	var name string
	var seq int64
	err := r.read(func(o *definitions.Object) {
		o.Require("queue", "seq")
		name, seq = o.Text("queue"), o.Int("seq")
		if seq < 1 {
			o.Fail(errors.New("seq must be that of an item in the queue's history"))
		}
	})
	if err != nil {
		return err
	}
	if err := r.reserveMessages(history.AnswerBytes); err != nil {
		return err
	}
	err = r.change(func(opened *session.Request) error {
		if err := opened.Admit(); err != nil {
			return err
		}
		return opened.Resend(r.Context(), name, uint64(seq))
	})
	if err != nil {
		return err
	}
	s.config.Logger.Info().Str("user", r.user.Name).Str("vhost", r.vhost.Name).Str("queue", name).Int64("seq", seq).
		Msg("message sent again from history")
	return r.ok(object{"resent": 1})
}
