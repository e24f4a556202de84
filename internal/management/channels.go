package management

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// channelBytes and connectionBytes are about what describing one takes.
const (
	channelBytes    = 256
	connectionBytes = 384
)

type channel struct {
	connection *connection
	*channelState
}

// channelState has its time, since a long answer is written long after it.
type channelState struct {
	session.ChannelState
	at time.Time
}

func channelsOf(connections []session.Connection) (all []channel) {
	for _, of := range connections {
		c, now := describe(of), time.Now()
		for _, d := range of.Channels() {
			all = append(all, channel{c, &channelState{d, now}})
		}
	}
	return all
}

// sizeOfChannels returns about what a list of the connections' channels takes.
func sizeOfChannels(connections []session.Connection) int64 {
	return int64(len(connections))*connectionBytes + int64(countChannels(connections))*(channelBytes+itemBytes)
}

func countChannels(connections []session.Connection) (n int) {
	for _, c := range connections {
		n += c.ChannelCount()
	}
	return n
}

func (ch channel) name() string { return fmt.Sprintf("%s (%d)", ch.connection.Name(), ch.Number) }

// channelKey tells a channel from an earlier one of its number too.
type channelKey struct {
	connection uint64
	serial     int64
}

func (ch channel) subject() subject {
	counts := slices.Concat(flowCounts(&ch.Taken, ch.Traffic.Published), unroutableCounts(ch.Traffic), []count{{"confirm", ch.Confirmed}})
	return subject{channelKey{ch.connection.ID, ch.Serial}, counts}
}

// watchChannels describes the channels again after the wait for their rates.
func (s *Server) watchChannels(r *request, channels []channel) {
	watch(s.samples, r, channels, channel.subject)
	slices.SortFunc(channels, func(a, b channel) int { return cmp.Compare(a.connection.ID, b.connection.ID) })
	var present []session.ChannelState
	var now time.Time
	for k, ch := range channels {
		if k == 0 || ch.connection != channels[k-1].connection {
			present, now = ch.connection.Channels(), time.Now()
		}
		i, open := slices.BinarySearchFunc(present, ch.Number, func(d session.ChannelState, n uint16) int { return cmp.Compare(d.Number, n) })
		if open && present[i].Serial == ch.Serial {
			*ch.channelState = channelState{present[i], now}
		}
	}
}

func (s *Server) channelObject(ch channel) object {
	c := ch.connection
	return object{
		"name": ch.name(), "number": ch.Number, "node": s.config.NodeName, "vhost": c.VHost, "state": "running",
		"user": c.User, "user_who_performed_action": c.User,
		"connection_details": c.brief(), "confirm": ch.Confirm, "transactional": ch.Transactional,
		"prefetch_count": ch.Prefetch, "global_prefetch_count": ch.SharedPrefetch, "consumer_count": ch.ConsumerCount,
		"messages_unacknowledged": ch.Unacked, "messages_unconfirmed": ch.Unconfirmed,
		"messages_uncommitted": ch.TxMessages, "acks_uncommitted": ch.TxSettles,
		"message_stats": lazy(func() value { return s.samples.ratedAt(ch.subject(), ch.at) }),

		"reductions": 0, "reductions_details": rate(0), "garbage_collection": noGarbageCollection,
		"cached_segments": 0, "pending_raft_commands": 0,
	}
}

func (s *Server) listChannels(r *request) error {
	connections, err := r.reservedConnections(sizeOfChannels)
	if err != nil {
		return err
	}
	return listing[channel]{
		items: channelsOf(connections), name: channel.name,
		render:    func(ch channel) value { return s.channelObject(ch) },
		watch:     func(page []channel) { s.watchChannels(r, slices.Clone(page)) },
		itemBytes: channelBytes + connectionBytes,
	}.serve(r)
}

func (s *Server) getChannel(r *request) error {
	connections, err := r.connections()
	if err != nil {
		return err
	}
	name := r.PathValue("name")
	channels := channelsOf(slices.DeleteFunc(connections, func(c session.Connection) bool { return !strings.HasPrefix(name, c.Name()) }))
	i := slices.IndexFunc(channels, func(ch channel) bool { return ch.name() == name })
	if i < 0 {
		return errNotFound
	}
	ch := channels[i]
	if err := r.reserveItems(ch.ConsumerCount); err != nil {
		return err
	}
	s.watchChannels(r, []channel{ch})
	o := s.channelObject(ch)
	o["consumer_details"] = definitions.Maps(consumersOf([]channel{ch}, nil), s.consumerObject)
	o["deliveries"], o["publishes"] = []object{}, []object{}
	return r.show(o)
}
