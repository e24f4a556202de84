package amqp10

import (
	"errors"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// linkKind is what is at the broker's end of a link.
type linkKind uint8

const (
	toNode linkKind = iota // a queue or an exchange
	toManagement
	toCoordinator
)

// link has either in or out, unless it was refused.
type link struct {
	channel *channel
	handle  uint32
	kind    linkKind
	in      *intake
	out     *outlet

	// The reader's own.
	pair      string // the name that the two management links share
	temporary string // the queue that ends with the link
	counted   bool   // against the quota
	detached  bool   // the broker has detached it, and the client has yet to
}

func (ch *channel) attach(v wire10.Value) error {
	var a wire10.Attach
	if err := errors.Join(v.Check(), a.Decode(v)); err != nil {
		return malformed(err)
	}
	if a.Handle > ch.handleMax {
		return wire10.FramingError.Errorf("link handle value (%d) exceeds maximum link handle value (%d)", a.Handle, ch.handleMax)
	}
	if old := ch.links[a.Handle]; old != nil && !old.detached {
		return channelError{wire10.HandleInUse.Errorf("link handle %d is in use", a.Handle)}
	}

	l := &link{channel: ch, handle: a.Handle}
	answer := wire10.Attach{
		Name: a.Name, Handle: a.Handle, Receiver: !a.Receiver, SendMode: a.SendMode, SettleSecond: a.SettleSecond, Source: a.Source, Target: a.Target,
	}
	err := l.open(&a, answer)
	if err != nil {
		l.forget()
	}
	if errors.Is(err, session.ErrNoRoom) {
		return err
	}
	ch.links[a.Handle], ch.lastLink = l, l
	if err == nil {
		return nil
	}

	// A refusal is an answer that lacks the broker's terminus, and then a detach. go-amqp
	// 1.5.0, which RabbitMQ's Go client requires, sees it only if the other is missing too.
	l.in, l.out = nil, nil
	answer.Source, answer.Target = wire10.Value{}, wire10.Value{}
	ch.send(answer)
	l.sendDetach(errorOf(err))
	return nil
}

// open sends the answer, unless it fails.
func (l *link) open(a *wire10.Attach, answer wire10.Attach) error {
	if a.Resuming {
		return wire10.NotImplemented.Errorf("Link recovery not supported")
	}
	if err := l.channel.conn.Session.Nodes().AddLink(); err != nil {
		return err
	}
	l.counted = true
	if a.Receiver {
		return l.openSource(a, answer)
	}
	return l.openTarget(a, answer)
}

func (ch *channel) detach(v wire10.Value) error {
	var d wire10.Detach
	if err := d.Decode(v); err != nil {
		return malformed(err)
	}
	l := ch.links[d.Handle]
	if l == nil {
		return nil
	}
	delete(ch.links, d.Handle)
	ch.lastLink = nil
	if !l.detached {
		l.release()
		ch.send(wire10.Detach{Handle: d.Handle, Closed: d.Closed})
	}
	return nil
}

// fail ends a link for the broker's own reasons.
func (l *link) fail(cause *wire10.Error) {
	if !l.detached {
		l.channel.conn.flushPublishes()
		l.release()
		l.sendDetach(cause)
	}
}

func (l *link) sendDetach(cause *wire10.Error) {
	ch := l.channel
	ch.conn.Log(zerolog.WarnLevel).Uint16("channel", ch.number).Uint32("handle", l.handle).Err(cause).Msg("detaching link")
	ch.send(wire10.Detach{Handle: l.handle, Closed: true, Error: cause})
}

// release gives back all that the link holds in the broker.
func (l *link) release() {
	ch := l.channel
	switch {
	case l.kind == toCoordinator:
		ch.rollBack(l)
	case l.in != nil:
		ch.AwaitConfirms() // so that the publisher need not wonder about them
	default:
		l.closeOutlet()
	}
	l.forget()
}

// forget is the part of a link's end that releasing its channel does not see to.
func (l *link) forget() {
	c := l.channel.conn
	l.detached = true
	if l.in != nil {
		c.dropPartial(l.in)
	}
	if l.out != nil {
		l.dropReplies()
	}
	if l.temporary != "" {
		c.Session.Nodes().DropQueue(l.temporary)
		l.temporary = ""
	}
	if l.counted {
		c.Session.Nodes().RemoveLink()
		l.counted = false
	}
}
