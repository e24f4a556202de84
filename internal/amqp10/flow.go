package amqp10

import (
	"math"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// linkCredit is what a publisher is given, and given again once half is used. It does not
// depend on how many of its messages await their outcome: the budget paces it.
const linkCredit = 4096

func (ch *channel) flow(v wire10.Value) error {
	var f wire10.Flow
	if err := f.Decode(v); err != nil {
		return malformed(err)
	}
	if err := ch.moveWindow(&f); err != nil {
		return err
	}
	if !f.Handle.Present {
		if f.Echo {
			ch.sendFlow(wire10.Flow{})
		}
		return nil
	}
	l, err := ch.link(f.Handle.Value)
	switch {
	case err != nil || l.detached:
		return err
	case f.Transactional:
		l.fail(wire10.NotImplemented.Errorf("transactional acquisition is not supported"))
	case l.out != nil:
		l.takeCredit(&f)
	case f.Echo:
		l.giveCredit()
	}
	return ch.checkHeld()
}

// sendFlow sends f with the state of the channel's windows.
func (ch *channel) sendFlow(f wire10.Flow) {
	ch.unannounced = 0
	ch.conn.Mu.Lock()
	ch.encodeFlow(f)
	ch.conn.Mu.Unlock()
	ch.conn.WakeWriter()
}

// encodeFlow needs the mutex.
func (ch *channel) encodeFlow(f wire10.Flow) {
	f.NextIncomingID, f.IncomingWindow = message.Some(ch.nextIncomingID.Load()), incomingWindow
	f.NextOutgoingID, f.OutgoingWindow = ch.window.nextID, math.MaxInt32
	ch.conn.encode(ch.number, f)
}

// giveCredit tells the sender of a link how much more it may send.
func (l *link) giveCredit() {
	in := l.in
	in.credit = linkCredit
	if l.kind == toNode && l.channel.conn.alarmed {
		in.credit = 0
	}
	l.channel.sendFlow(wire10.Flow{Handle: message.Some(l.handle), DeliveryCount: message.Some(in.count), LinkCredit: message.Some(in.credit)})
}

// takeCredit follows a flow from the receiver of a link.
func (l *link) takeCredit(f *wire10.Flow) {
	ch, out := l.channel, l.out
	c := ch.conn
	c.Mu.Lock()
	if f.LinkCredit.Present {
		// The credit counts from what the receiver had seen, and more may be on its way.
		unseen := max(int64(int32(uint32(out.used)-f.DeliveryCount.Value)), 0)
		out.limit = uint64(max(int64(out.used)-unseen+int64(f.LinkCredit.Value), 0))
	}
	out.drain = f.Drain
	grant := session.Grant{Limit: out.limit, Drain: f.Drain, Echo: f.Echo}
	if l.kind == toManagement {
		l.grantReplies(grant)
		c.Mu.Unlock()
		c.WakeWriter()
		return
	}
	c.Mu.Unlock()
	ch.Grant(out.consumer, grant)
	if (f.Drain || f.Echo) && !c.WriterGone() {
		c.Mu.Lock()
		c.EncodeDue() // so that reports which are not read hold up the reader
		c.Mu.Unlock()
		c.WakeWriter()
	}
}

// encodeCredit answers a drain or an echo. It needs the mutex.
func (l *link) encodeCredit(used uint64, available uint32) {
	out := l.out
	out.used = used
	l.channel.encodeFlow(wire10.Flow{
		Handle: message.Some(l.handle), DeliveryCount: message.Some(uint32(used)), LinkCredit: message.Some(uint32(out.limit - min(used, out.limit))),
		Available: message.Some(available), Drain: out.drain,
	})
}
