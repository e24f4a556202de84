package mqtt

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/mqtt/packet"
)

const (
	// longBytes is the size from which a packet is gathered outside the read buffer.
	longBytes = 32 << 10
	// maxControlBytes is the size of the largest packet other than a PUBLISH.
	maxControlBytes = 1 << 20
)

// longPacket is one that is on its way in. Its memory grows with the bytes that have come,
// and never with the length that they announce.
type longPacket struct {
	header packet.Header // its Size is 0 between such packets
	bytes  []byte
}

// fill takes what input has of the packet, and returns how much that is.
func (l *longPacket) fill(input []byte) int {
	n := min(len(input), l.header.Size-len(l.bytes))
	if need := len(l.bytes) + n; need > cap(l.bytes) {
		l.bytes = slices.Grow(l.bytes, min(8*need, l.header.Size)-len(l.bytes))
	}
	l.bytes = append(l.bytes, input[:n]...)
	return n
}

// Unfinished counts a long packet twice, since its message will be a copy.
func (c *client) Unfinished() int { return 2*c.long.header.Size + c.inbound.held }

// Handle gathers publishes and acknowledgements into runs, each of which goes to the core in one call.
func (c *client) Handle(input []byte) (used int, err error) {
	if c.long.header.Size > 0 {
		used, err = c.continueLong(input)
	} else {
		used, err = c.handlePackets(input)
	}
	return used, cmp.Or(c.flush(), err)
}

func (c *client) handlePackets(input []byte) (used int, err error) {
	for c.inbound.failure == nil {
		rest := input[used:]
		h, err := packet.ParseHeader(rest)
		if err != nil || h.Size == 0 {
			return used, err
		}
		if err := c.checkHeader(h); err != nil {
			return used, err
		}
		if h.Size > len(rest) {
			return used + c.beginLong(h, rest), nil
		}
		answered, err := c.handlePacket(h, rest[:h.Size])
		if c.Retrying() {
			return used, err
		}
		used += h.Size
		if err != nil || (answered && c.BackedUp()) {
			return used, err
		}
	}
	return used, nil
}

func (c *client) checkHeader(h packet.Header) error {
	limit := c.maxIn
	if h.Type != packet.TypePublish {
		limit = min(limit, maxControlBytes)
	}
	if h.Size > limit {
		return packet.TooLarge.Errorf("%v has %d bytes, and the limit is %d", h.Type, h.Size, limit)
	}
	return h.CheckFlags(c.version)
}

// beginLong takes the start of a packet if that is a long one. None is begun during a block,
// when deferred packets have yet to come before it.
func (c *client) beginLong(h packet.Header, start []byte) (used int) {
	if h.Size < longBytes || c.flush() != nil {
		return 0
	}
	if h.Type == packet.TypePublish && c.Broker.Alarm() != "" {
		c.Block()
	}
	if c.Session.Blocked() {
		c.Retry()
		return 0
	}
	c.long.header = h
	return c.long.fill(start)
}

func (c *client) continueLong(input []byte) (used int, err error) {
	used = c.long.fill(input)
	c.Session.Received(used)
	if whole := c.long; len(whole.bytes) == whole.header.Size {
		c.long = longPacket{}
		_, err = c.handlePacket(whole.header, whole.bytes)
	}
	return used, err
}

// handlePacket reports whether the packet was one that is answered at once.
func (c *client) handlePacket(h packet.Header, whole []byte) (answered bool, err error) {
	body := whole[h.Start:]
	switch h.Type {
	case packet.TypePingreq:
		if len(body) > 0 {
			return false, packet.Malformed.Errorf("PINGREQ has a body")
		}
		if err := c.flush(); err != nil { // clients take the answer for proof that all before it was read
			return false, err
		}
		c.send(func(dst []byte) []byte { return packet.AppendEmpty(dst, packet.TypePingresp) })
		return true, nil
	case packet.TypePublish:
		c.flushAcks()
		return false, c.publish(h, whole)
	}

	c.flushPublishes()
	switch {
	case c.inbound.failure != nil:
		return false, nil
	case c.Session.Blocked():
		c.wait(h, whole)
		return false, nil
	}
	switch h.Type {
	case packet.TypePuback, packet.TypePubrec, packet.TypePubrel, packet.TypePubcomp:
		ack, err := packet.ParseAck(c.version, h.Type, body)
		if err == nil {
			c.acks.packets = append(c.acks.packets, ack)
		}
		return false, err
	}
	c.flushAcks()
	switch h.Type {
	case packet.TypeSubscribe, packet.TypeUnsubscribe:
		return true, c.changeSubscriptions(h.Type, body)
	case packet.TypeDisconnect:
		return false, c.disconnect(body)
	}
	return false, packet.ProtocolError.Errorf("%v is not expected from a client that is connected", h.Type)
}

// wait holds a packet back while the connection is blocked. That is read on, so that its
// pings are answered, but not past a DISCONNECT: the end of the socket follows, and would
// lose all that waits.
func (c *client) wait(h packet.Header, whole []byte) {
	if h.Type == packet.TypeDisconnect {
		c.Retry()
	} else {
		c.Defer(whole)
	}
}

// flush returns why the connection has to end, if a message has been refused for good.
func (c *client) flush() error {
	c.flushPublishes()
	c.flushAcks()
	return c.inbound.failure
}

func (c *client) Resume() {
	if err := c.flush(); err != nil {
		c.Close(err)
	}
}
