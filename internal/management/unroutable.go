package management

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
)

// listUnroutable shows a message's key and headers only to those who could have
// bound a queue to get it.
func listUnroutable(r *request) error {
	all := []object{}
	for _, v := range r.vhosts() {
		for _, u := range v.Unroutable() {
			x, key := reply.Exchange(v.Name, string(u.Exchange)), string(u.RoutingKey)
			if r.user.Check(auth.Read, x) != nil || r.user.TopicGuard(auth.Read, x).Check(key) != nil {
				continue
			}
			headers, _ := field.Decode(u.Headers) // validated when published
			all = append(all, object{
				"vhost": v.Name, "exchange": x.Name, "routing_key": definitions.Text(key), "headers": definitions.TableMap(headers),
				"payload_bytes": u.BodySize, "mandatory": u.Mandatory, "user": u.User, "connection": cmp.Or(u.Connection, "HTTP API"),
				"at": u.At.Std().UnixMilli(),
			})
		}
	}
	slices.SortStableFunc(all, func(a, b object) int { return cmp.Compare(b["at"].(int64), a["at"].(int64)) })
	return r.list(all[:min(len(all), 1000)])
}
