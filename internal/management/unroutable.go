package management

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

const (
	maxUnroutable = 1000
	// unroutableBytes is about the most that one takes, with its headers.
	unroutableBytes = 5 << 10
)

type unroutable struct {
	vhost string
	session.Unroutable
}

// listUnroutable shows a message's key and headers only to those who could have
// bound a queue to get it.
func listUnroutable(r *request) error {
	if err := r.reserve(maxUnroutable * unroutableBytes); err != nil {
		return err
	}
	var all []unroutable
	for _, v := range r.vhosts() {
		for _, u := range v.Unroutable() {
			x := reply.Exchange(v.Name, string(u.Exchange))
			if r.user.Check(auth.Read, x) == nil && r.user.TopicGuard(auth.Read, x).Check(string(u.RoutingKey)) == nil {
				all = append(all, unroutable{v.Name, u})
			}
		}
		slices.SortStableFunc(all, func(a, b unroutable) int { return cmp.Compare(b.At, a.At) })
		all = slices.Delete(all, min(len(all), maxUnroutable), len(all))
	}
	return listing[unroutable]{items: all, name: unroutable.key, render: unroutable.object, itemBytes: unroutableBytes}.serve(r)
}

func (u unroutable) key() string { return string(u.RoutingKey) }

func (u unroutable) object() value {
	headers, _ := field.Decode(u.Headers) // validated when published
	connection := u.Connection
	if u.Origin == session.FromPublisher {
		connection = cmp.Or(connection, "HTTP API")
	}
	return object{
		"vhost": u.vhost, "exchange": string(u.Exchange), "routing_key": definitions.Text(string(u.RoutingKey)),
		"headers": definitions.TableMap(headers), "payload_bytes": u.BodySize, "mandatory": u.Mandatory,
		"user": u.User, "connection": connection, "at": u.At.Std().UnixMilli(), "first_at": u.First.Std().UnixMilli(), "count": u.Count,
		"origin": string(u.Origin), "queue": u.Queue, "reason": string(u.Cause),
	}
}
