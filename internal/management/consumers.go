package management

import (
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

func (s *Server) consumerObject(ch channel, c *queue.Consumer) object {
	details := ch.connection.brief()
	maps.Copy(details, object{
		"connection_name": details["name"], "name": ch.name(), "number": ch.Number, "node": s.config.NodeName, "user": ch.connection.User,
	})
	single, active := c.Activity()
	status := "up"
	if single && active {
		status = "single_active"
	} else if single {
		status = "waiting"
	}
	name := c.Queue.Name
	if strings.HasPrefix(name, vhost.ReplyTo) {
		name = vhost.ReplyTo // the rest is a secret address
	}
	return object{
		"consumer_tag": definitions.Text(c.Tag), "queue": object{"name": name, "vhost": c.Queue.VHost}, "channel_details": details,
		"ack_required": !c.NoAck, "exclusive": c.Exclusive, "prefetch_count": c.Prefetch, "arguments": definitions.TableMap(c.Arguments),
		"active": active, "activity_status": status,
	}
}

// consumerObjects returns the picked consumers in the vhosts that r covers.
func (s *Server) consumerObjects(r *request, pick func(*queue.Consumer) bool) []object {
	all := []object{}
	for _, ch := range channelsOf(slices.DeleteFunc(s.registry.Connections(), func(c vhost.Connection) bool {
		return !r.sees(c.VHost) || (r.vhost != nil && c.VHost != r.vhost.Name)
	})) {
		for _, c := range ch.Consumers() {
			if pick(c) {
				all = append(all, s.consumerObject(ch, c))
			}
		}
	}
	return all
}

func (s *Server) listConsumers(r *request) error {
	return r.list(s.consumerObjects(r, func(*queue.Consumer) bool { return true }))
}
