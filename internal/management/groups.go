package management

import (
	"encoding/json"
	"errors"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
)

// listGroups shows counts, and so needs no more rights than the queue's own object.
func listGroups(r *request) error {
	q := r.vhost.Queue(r.PathValue("queue"))
	if q == nil {
		return errNotFound
	}
	groups := []object{}
	for _, g := range q.Groups() {
		groups = append(groups, object{
			"name": definitions.Text(g.Name), "offset": g.Offset, "lag": g.Lag, "consumers": g.Consumers, "unacked": g.Unacked,
		})
	}
	return r.list(groups)
}

func readOffset(o *definitions.Object) field.Value {
	var text string
	if json.Unmarshal(o.Raw("offset"), &text) == nil {
		return field.String(text)
	}
	var n int64
	if json.Unmarshal(o.Raw("offset"), &n) != nil || n < 0 {
		o.Fail(errors.New(`offset must be a whole number from 0, "first", "last", "next" or an age such as "1h"`))
	}
	return field.Int(n)
}

func rewindGroup(r *request) error {
	var offset field.Value
	if err := r.read(func(o *definitions.Object) { offset = readOffset(o) }); err != nil {
		return err
	}
	return r.deleted(r.change(func(s *session.Request) error { return s.Rewind(r.PathValue("queue"), r.PathValue("group"), offset) }))
}

func deleteGroup(r *request) error {
	return r.deleted(r.change(func(s *session.Request) error { return s.DeleteGroup(r.PathValue("queue"), r.PathValue("group")) }))
}
