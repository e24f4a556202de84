package stomp

import (
	"bytes"
	"errors"
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
)

// trustedBytes is the largest body that is allocated on the word of its content-length.
// A larger one grows eightfold as it arrives.
const trustedBytes = 128 << 10

// sending is the SEND that is on its way in.
type sending struct {
	begun bool // its headers have been used, and its end has not

	// A frame with no content-length gathers here until its NUL, and is then handled whole.
	unsized []byte
	head    int

	publication    session.Publication // has no message if the frame was refused
	body           []byte
	size, received int
	transaction    *transaction
	receipt        []byte
	wantsReceipt   bool

	// The last destination, and whether its queue has been found during this Handle.
	text        string
	destination destination
	checked     bool

	headers    field.Table // scratch
	properties []byte      // scratch
}

func (s *sending) tidy() {
	s.headers, s.properties = nil, nil
	if !s.begun {
		s.receipt = nil
	}
}

// beginSend acts on a SEND whose headers have been parsed, and are so many bytes of input.
func (c *conn) beginSend(input []byte, head int) (used int, err error) {
	c.flushSettles()
	if c.Broker.Alarm() != "" {
		return c.block()
	}
	s := &c.sending
	size, err := c.bodySize(input[head:])
	if err != nil {
		return 0, err
	}
	if size < 0 {
		s.begun, s.unsized, s.head = true, bytes.Clone(input), head
		return len(input), nil
	}
	err = c.accept(&c.frame, size, len(input)-head)
	if errors.Is(err, session.ErrNoRoom) {
		return c.block()
	}
	s.begun, s.size = true, size
	if err != nil {
		if err = c.refuse(err); err != nil {
			return 0, err
		}
	}
	used, err = c.continueSend(input[head:])
	return head + used, err
}

// bodySize returns -1 if the size is not known yet.
func (c *conn) bodySize(rest []byte) (int, error) {
	length, given := c.frame.get("content-length")
	if !given {
		return bytes.IndexByte(rest, 0), nil
	}
	size, err := wholeNumber("content-length", length, 63)
	if err != nil {
		return 0, malformed("'content-length' is %s, and has to be a number of bytes", quoted(length))
	}
	return int(size), c.checkSize(size)
}

func (c *conn) checkSize(size uint64) error {
	if limit := c.Broker.MaxMessageSize(); size > uint64(limit) {
		return tooLarge("message size %d is larger than configured max size %d", size, limit)
	}
	return nil
}

// accept checks a SEND, makes the queues that it asks for, and allocates its message.
func (c *conn) accept(f *frame, size, arrived int) (err error) {
	s := &c.sending
	var t *transaction
	if name, named := f.get("transaction"); named {
		if t, err = c.findTransaction(name); err != nil {
			return err
		}
	}
	p, err := f.properties(s.headers[:0])
	if err != nil {
		return err
	}
	s.headers = p.Headers.Value
	defer clear(s.headers) // they point into the input
	if err := c.resolve(f); err != nil {
		return err
	}
	if strings.HasPrefix(p.ReplyTo.Value, tempPrefix) {
		if p.ReplyTo.Value, err = c.replyQueue(p.ReplyTo.Value); err != nil {
			return err
		}
	}
	s.properties = p.Append(s.properties[:0])
	if len(s.properties) > 1<<10 {
		c.Session.TidySoon()
	}
	offer := session.Offer{Exchange: s.destination.exchange, RoutingKey: s.destination.key, Properties: s.properties, BodySize: uint64(size)}
	if size <= max(trustedBytes, arrived) {
		offer.Room = size
	}
	var m message.Message
	if m, s.body, err = c.channel.Accept(&offer); err != nil {
		return err
	}
	id, wanted := f.get("receipt")
	s.publication, s.transaction = session.Publication{Message: m, Destination: offer.Destination}, t
	s.receipt, s.wantsReceipt = append(s.receipt[:0], id...), wanted
	return nil
}

// resolve makes the frame's destination the present one.
func (c *conn) resolve(f *frame) error {
	s := &c.sending
	text, err := f.destination()
	if err != nil {
		return err
	}
	if text != s.text || text == "" {
		text = strings.Clone(text)
		d, err := parseDestination(text)
		if err != nil {
			return err
		}
		s.text, s.destination, s.checked = text, d, false
	}
	if s.destination.kind == toQueue && !s.checked {
		if err := c.ensureQueue(f, s.destination.key); err != nil {
			return err
		}
		s.checked = true
	}
	return nil
}

// continueSend takes what input has of the body, and the NUL after it.
func (c *conn) continueSend(input []byte) (used int, err error) {
	s := &c.sending
	if s.unsized != nil {
		return c.continueUnsized(input)
	}
	used = min(len(input), s.size-s.received)
	if end := s.received + used; !s.publication.Message.IsZero() {
		if end > len(s.body) {
			room := 8 * end
			if 2*room > s.size {
				room = s.size
			}
			s.publication.Message, s.body = s.publication.Message.Grow(room)
		}
		copy(s.body[s.received:], input[:used])
	}
	s.received += used
	c.Session.Received(used)
	if used == len(input) {
		return used, nil
	}
	if input[used] != 0 {
		return used, malformed("the body does not end with NUL after the %d bytes of its content-length", s.size)
	}
	return used + 1, c.finishSend()
}

func (c *conn) continueUnsized(input []byte) (int, error) {
	s := &c.sending
	end := bytes.IndexByte(input, 0)
	piece := input
	if end >= 0 {
		piece = input[:end]
	}
	if err := c.checkSize(uint64(len(s.unsized) - s.head + len(piece))); err != nil {
		return 0, err
	}
	if len(piece) > 0 {
		s.unsized = append(s.unsized, piece...)
		c.Session.Received(len(piece))
		return len(piece), nil
	}

	// The NUL stays unread until the frame has been taken, which a block puts off.
	whole, head := s.unsized, s.head
	s.begun, s.unsized = false, nil
	_, _ = c.frame.parseHead(whole, c.version, maxHeadBytes) // it has been parsed before
	used, err := c.beginSend(append(whole, 0), head)
	if used == 0 && err == nil {
		s.begun, s.unsized = true, whole
	}
	return min(used, 1), err
}

func (c *conn) finishSend() error {
	s := &c.sending
	p, t := s.publication, s.transaction
	c.endSend()
	switch {
	case p.Message.IsZero():
		return nil
	case t != nil:
		if s.wantsReceipt {
			c.keepReceipt(t, string(s.receipt))
		}
		return t.Publish(p)
	case s.wantsReceipt && !c.answers.confirming:
		if err := c.startConfirms(); err != nil {
			return err
		}
	}
	if c.answers.confirming {
		c.answers.published++
	}
	p.Unconfirmed = !c.answers.confirming
	if s.wantsReceipt {
		c.answerOnceConfirmed(s.receipt)
	}
	return c.channel.Publish(&p)
}

func (c *conn) endSend() {
	s := &c.sending
	c.channel.EndBody()
	s.begun, s.publication, s.transaction, s.body, s.received = false, session.Publication{}, nil, nil, 0
}

// flushPublishes gives the run to the core. What the disk has no room for blocks the
// connection.
func (c *conn) flushPublishes() {
	answered, waiting := c.Session.Flush()
	if answered {
		c.WakeWriter()
	}
	if len(waiting) > 0 {
		c.Block()
	}
}
