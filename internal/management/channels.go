package management

import (
	"fmt"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/vhost"
)

type channel struct {
	connection *connection
	*vhost.ChannelDescription
}

func channelsOf(connections []vhost.Connection) (all []channel) {
	for _, of := range connections {
		c := describe(of)
		for _, ch := range of.Channels() {
			all = append(all, channel{c, &ch})
		}
	}
	return all
}

func (ch channel) name() string { return fmt.Sprintf("%s (%d)", ch.connection.Name(), ch.Number) }

func (s *Server) channelObject(ch channel) object {
	c := ch.connection
	return object{
		"name": ch.name(), "number": ch.Number, "node": s.config.NodeName, "vhost": c.VHost, "user": c.User, "state": "running",
		"connection_details": c.brief(), "confirm": ch.Confirm, "transactional": ch.Transactional,
		"prefetch_count": ch.Prefetch, "global_prefetch_count": ch.SharedPrefetch, "consumer_count": ch.ConsumerCount,
		"messages_unacknowledged": ch.Unacked, "messages_unconfirmed": ch.Unconfirmed,
		"message_stats": object{"deliver_get": ch.Taken.Delivered + ch.Taken.DeliveredNoAck + ch.Taken.Got + ch.Taken.GotNoAck},
	}
}

func (s *Server) listChannels(r *request) error {
	connections, err := r.connections()
	if err != nil {
		return err
	}
	return listing[channel]{items: channelsOf(connections), name: channel.name, render: s.channelObject}.serve(r)
}

func (s *Server) getChannel(r *request) error {
	connections, err := r.connections()
	if err != nil {
		return err
	}
	name := r.PathValue("name")
	for _, ch := range channelsOf(slices.DeleteFunc(connections, func(c vhost.Connection) bool { return !strings.HasPrefix(name, c.Name()) })) {
		if ch.name() == name {
			o, consumers := s.channelObject(ch), []object{}
			for _, c := range ch.Consumers() {
				consumers = append(consumers, s.consumerObject(ch, c))
			}
			o["consumer_details"] = consumers
			return r.show(o)
		}
	}
	return errNotFound
}

func countChannels(connections []vhost.Connection) (n int) {
	for _, c := range connections {
		n += c.ChannelCount()
	}
	return n
}
