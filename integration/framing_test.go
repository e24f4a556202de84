package integration

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire"
)

func TestFramesThatCloseTheConnection(t *testing.T) {
	t.Parallel()
	const (
		noChannel = "expected 'channel.open'"
		running   = "unexpected method in connection state running"
		noMethod  = "expected method frame, got non method frame instead"
		noHeader  = "expected content header for class 60, got non content header frame instead"
		noBody    = "expected content body, got non content body frame instead"
		// RabbitMQ's text is a dump of its own data structures.
		anyText = "…"
	)
	var (
		join     = slices.Concat[[]byte]
		publish  = publishFrame("key")
		qos      = method(1, &wire.BasicQos{})
		badEnd   = append(slices.Clone(qos[:len(qos)-1]), 0)
		badClass = frame(wire.FrameHeader, 1, []byte{0, 50, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0})
	)
	for _, tc := range []struct {
		name   string
		bytes  []byte
		code   int
		blamed wire.MethodID
		text   string
	}{
		{"bad frame end", badEnd, 501, 0, anyText},
		{"unknown frame type", frame(9, 1, []byte("ab")), 501, 0, anyText},
		{"frame past frame_max", join(publish, headerFrame(frameMax+1), bodyFrame(strings.Repeat("x", frameMax+1))), 501, 0, anyText},
		{"short method", frame(wire.FrameMethod, 1, payload(&wire.QueueDeclare{})[:5]), 501, wire.IDQueueDeclare, anyText},
		{"overlong method", frame(wire.FrameMethod, 1, append(payload(&wire.TxSelect{}), 0)), 501, wire.IDTxSelect, anyText},
		{"name not UTF-8", method(1, &wire.QueueDeclare{Queue: "\xff\xfe"}), 501, 0, "Malformed UTF-8 in shortstr"},

		{"server's method", method(1, &wire.TxSelectOk{}), 503, wire.IDTxSelectOk, "unimplemented method"},
		{"connection method on a channel", method(1, &wire.ConnectionOpen{}), 503, wire.IDConnectionOpen, "unimplemented method"},
		{"stray close-ok", method(1, &wire.ChannelCloseOk{}), 503, wire.IDChannelCloseOk, "unimplemented method"},
		{"cancel-ok", method(1, &wire.BasicCancelOk{ConsumerTag: "t"}), 503, wire.IDBasicCancelOk, "unimplemented method"},

		{"unopened channel", method(2, &wire.BasicQos{}), 504, wire.IDBasicQos, noChannel},
		{"close of unopened channel", method(2, &wire.ChannelClose{}), 504, wire.IDChannelClose, noChannel},
		{"close-ok on unopened channel", method(2, &wire.ChannelCloseOk{}), 504, wire.IDChannelCloseOk, noChannel},
		{"second channel.open", method(1, &wire.ChannelOpen{}), 504, wire.IDChannelOpen, "second 'channel.open' seen"},
		{"basic method on channel 0", method(0, &wire.BasicQos{}), 504, wire.IDBasicQos, running},
		{"channel.open on channel 0", method(0, &wire.ChannelOpen{}), 504, wire.IDChannelOpen, running},
		{"second connection.open", method(0, &wire.ConnectionOpen{VirtualHost: "/"}), 504, wire.IDConnectionOpen, running},

		{"heartbeat on a channel", frame(wire.FrameHeartbeat, 1, nil), 505, 0, anyText},
		{"body on channel 0", frame(wire.FrameBody, 0, []byte("a")), 505, 0, anyText},
		{"header with no method", headerFrame(1), 505, 0, noMethod},
		{"body with no method", bodyFrame("a"), 505, 0, noMethod},
		{"method for header", join(publish, qos), 505, wire.IDBasicPublish, noHeader},
		{"body for header", join(publish, bodyFrame("a")), 505, wire.IDBasicPublish, noHeader},
		{"header of another class", join(publish, badClass), 505, wire.IDBasicPublish, "expected content header for class 60, got one for class 50 instead"},
		{"header for body", join(publish, headerFrame(1), headerFrame(1)), 505, wire.IDBasicPublish, noBody},
		{"method for body", join(publish, headerFrame(2), bodyFrame("a"), qos), 505, wire.IDBasicPublish, noBody},
		{"body longer than declared", join(publish, headerFrame(1), bodyFrame("ab"), qos), 505, wire.IDBasicPublish, anyText},

		{"prefetch_size", method(1, &wire.BasicQos{PrefetchSize: 1}), 540, wire.IDBasicQos, "prefetch_size!=0 (1)"},
		{"recover-async in place", method(1, &wire.BasicRecoverAsync{}), 540, wire.IDBasicRecoverAsync, "requeue=false"},
	} {
		runRaw(t, tc.name, func(r *raw) {
			r.write(tc.bytes)
			r.connectionClosed(tc.code, tc.blamed, tc.text)
			r.raw().sync()
		})
	}
}

// declareWith is a queue.declare whose arguments are the given field bytes.
func declareWith(q, fields string) []byte {
	b := payload(&wire.QueueDeclare{Queue: q, Durable: true})
	return frame(wire.FrameMethod, 1, append(b[:len(b)-4], sized(fields)...))
}

func sized(s string) string { return string(binary.BigEndian.AppendUint32(nil, uint32(len(s)))) + s }

// headersOnly is a property list with nothing but the given field bytes.
func headersOnly(fields string) []byte { return []byte("\x20\x00" + sized(fields)) }

func TestFramesThatCannotBeRead(t *testing.T) {
	t.Parallel()
	for name, bytes := range map[string][]byte{
		"unknown method":     frame(wire.FrameMethod, 1, []byte{0, 60, 0, 99}),
		"unknown field type": declareWith("", "\x01aU\x00\x01"),
	} {
		runRaw(t, name, func(r *raw) {
			r.write(bytes)
			r.turnedAway()
		})
	}
}

func TestFramesThatAreFine(t *testing.T) {
	t.Parallel()
	runRaw(t, "empty bodies and heartbeats inside a message", func(r *raw) {
		q, beat := r.queue(nil), wire.AppendHeartbeat(nil)
		r.write(publishFrame(q), beat, headerFrame(2), bodyFrame(""), bodyFrame("a"), beat, bodyFrame(""), bodyFrame("b"))
		r.connect().holds(q, "ab")
	})
	runRaw(t, "messages of two channels interleaved", func(r *raw) {
		q := r.queue(nil)
		r.write(method(2, &wire.ChannelOpen{}), publishFrame(q), headerFrame(2), bodyFrame("a"),
			method(2, &wire.BasicPublish{RoutingKey: q}), wire.AppendContentHeader(nil, 2, 2, noProperties), frame(wire.FrameBody, 2, []byte("cd")))
		c := r.connect()
		c.holds(q, "cd")
		r.write(bodyFrame("b"))
		c.holds(q, "ab")
	})
	runRaw(t, "a byte at a time", func(r *raw) {
		q := r.queue(nil)
		for _, b := range publishing(&wire.BasicPublish{RoutingKey: q}, noProperties, "trickle") {
			r.write([]byte{b})
		}
		r.connect().holds(q, "trickle")
	})
	runRaw(t, "a payload of frame_max itself", func(r *raw) {
		q, sent := r.queue(nil), string(noise(0, frameMax))
		r.write(publishFrame(q), headerFrame(frameMax), bodyFrame(sent))
		_, body, _ := r.get(q)
		r.equal("body intact", body == sent, true)
	})
	runRaw(t, "access.request", func(r *raw) {
		r.equal("ticket", call[*wire.AccessRequestOk](r, &wire.AccessRequest{Realm: "/data"}).Ticket, uint16(1))
	})
}

func TestPublisherVanishesInsideABody(t *testing.T) {
	c := start(t)
	q, r := c.queue(nil), c.raw()
	sentinel := call[*wire.QueueDeclareOk](r, &wire.QueueDeclare{Exclusive: true}).Queue
	whole := publishing(&wire.BasicPublish{RoutingKey: q}, noProperties, string(noise(0, 200_000)))
	r.write(whole[:150_000])
	r.must(r.socket.Close())
	c.queueGone(sentinel)
	c.fill(q, "a b")
	c.holds(q, "a b")
}

func TestOversizeBodyIsRefusedFromItsHeader(t *testing.T) {
	ours(t, "RabbitMQ waits for the body")
	r := newEnv(t).raw()
	r.write(publishFrame("key"), headerFrame(maxBodyBytes+1))
	r.channelClosed(406, wire.IDBasicPublish, "message size 16777217 is larger than configured max size 16777216")
	r.write(bodyFrame("already on its way"))
	r.reopen()
	r.sync()
}

func TestEmptyAndRarePropertiesStayPresent(t *testing.T) {
	r := newEnv(t).raw()
	q := r.queue(nil)
	// All but expiration and user_id, each empty or zero, and then cluster_id.
	sent := []byte("\xfe\xec" + "\x00\x00" + sized("") + "\x00\x00" + "\x00\x00\x00" + strings.Repeat("\x00", 8) + "\x00\x00" + "\x07cluster")
	r.write(publishing(&wire.BasicPublish{RoutingKey: q}, sent, ""))
	got, _, _ := r.get(q)
	r.equal("properties", got, sent)

	r.write(publishing(&wire.BasicPublish{RoutingKey: q}, []byte("\x01\x00\x00"), ""))
	r.channelClosed(406, wire.IDBasicPublish, "invalid expiration '': no_integer")
}

// py-amqp sends large integers as L, which Java, .NET and amqplib cannot read.
func TestCapitalLIsASignedLong(t *testing.T) {
	r := newEnv(t).raw()
	const days100 = "\x00\x00\x00\x02\x02\xfb\xf0\x00"
	q := r.name()
	r.write(declareWith(q, "\x0dx-message-ttlL"+days100))
	next[*wire.QueueDeclareOk](r)
	call[*wire.QueueDeclareOk](r, &wire.QueueDeclare{Queue: q, Durable: true, Arguments: field.Table{{Name: "x-message-ttl", Value: field.Int(8_640_000_000)}}})

	headers := func(letter string) []byte {
		return headersOnly("\x01a" + letter + days100 + "\x01bA" + sized(letter+days100))
	}
	r.write(publishing(&wire.BasicPublish{RoutingKey: q}, headers("L"), ""))
	got, _, _ := r.get(q)
	r.equal("properties", got, headers("l"))
}

func TestHeaderOrderIsKept(t *testing.T) {
	ours(t, "RabbitMQ sorts headers by name")
	r := newEnv(t).raw()
	q, sent := r.queue(nil), headersOnly("\x01zt\x01\x01at\x00\x01mV")
	r.write(publishing(&wire.BasicPublish{RoutingKey: q}, sent, ""))
	got, _, _ := r.get(q)
	r.equal("properties", got, sent)
}
