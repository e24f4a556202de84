package management

import (
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

type consumer struct {
	channel channel
	session.ListedConsumer
}

// consumersOf returns the consumers on the channels: those of q, unless it is nil.
func consumersOf(channels []channel, q *session.Queue) (all []consumer) {
	for _, ch := range channels {
		start := len(all)
		for _, c := range ch.Consumers(q) {
			all = append(all, consumer{ch, c})
		}
		slices.SortFunc(all[start:], func(a, b consumer) int { return strings.Compare(a.Tag(), b.Tag()) })
	}
	return all
}

func (s *Server) consumerObject(c consumer) object {
	ch, state := c.channel, c.State()
	details := ch.connection.brief()
	maps.Copy(details, object{
		"connection_name": details["name"], "name": ch.name(), "number": ch.Number, "node": s.config.NodeName, "user": ch.connection.User,
	})
	status := "up"
	if state.Single && state.Active {
		status = "single_active"
	} else if state.Single {
		status = "waiting"
	}
	timeout := state.Timeout
	if timeout < 0 {
		timeout = s.config.ConsumerTimeout
	}
	return object{
		"consumer_tag": definitions.Text(c.Tag()), "queue": object{"name": state.Queue, "vhost": state.VHost}, "channel_details": details,
		"ack_required": !state.NoAck, "exclusive": state.Exclusive, "prefetch_count": state.Prefetch, "arguments": definitions.TableMap(state.Arguments),
		"active": state.Active, "activity_status": status, "consumer_timeout": timeout.Milliseconds(),
	}
}

// visibleConnections returns anybody's connections in the vhosts that r covers.
func (r *request) visibleConnections() []session.Connection {
	return slices.DeleteFunc(r.admin.Connections(), func(c session.Connection) bool {
		return !r.sees(c.VHost) || (r.vhost != nil && c.VHost != r.vhost.Name)
	})
}

// consumersOfQueue describes one connection at a time, and keeps only what has
// a consumer of q.
func (r *request) consumersOfQueue(q *session.Queue) (all []consumer) {
	for connection := range slices.Chunk(r.visibleConnections(), 1) {
		all = append(all, consumersOf(channelsOf(connection), q)...)
	}
	return all
}

func (s *Server) listConsumers(r *request) error {
	if err := r.reserve(sizeOfChannels(r.visibleConnections()) + int64(s.totalsOf(r.vhosts()...).Consumers)*itemBytes); err != nil {
		return err
	}
	return listing[consumer]{
		items:     consumersOf(channelsOf(r.visibleConnections()), nil),
		itemBytes: channelBytes + connectionBytes,
		name:      func(consumer) string { return "" },
		render:    func(c consumer) value { return s.consumerObject(c) },
	}.serve(r)
}
