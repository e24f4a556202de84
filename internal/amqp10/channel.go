package amqp10

import (
	"math"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

const (
	handleMax = 255
	// incomingWindow is in frames. It is wide, because it is the budget that paces a publisher.
	incomingWindow = 1 << 16
)

// channel is a session of AMQP 1.0. The broker uses the client's numbers for it and for its
// links, and a delivery's id is its tag less one.
type channel struct {
	*session.Channel
	conn      *conn
	number    uint16
	handleMax uint32

	nextIncomingID atomic.Uint32 // written by the reader

	// The reader's own.
	links        map[uint32]*link
	lastLink     *link
	unannounced  int // transfers since the client was told of the window
	published    []awaited
	transactions map[string]*transaction
	ended        bool // the broker has ended it, and the client has yet to

	// Guarded by the connection's mutex.
	outcomes  outcomes
	consumers map[*session.Consumer]*link
	window    window
	stopped   bool // it takes no more deliveries
}

func (c *conn) begin(number uint16, v wire10.Value) error {
	var begin wire10.Begin
	switch err := begin.Decode(v); {
	case err != nil:
		return malformed(err)
	case number > c.login.channelMax:
		return wire10.FramingError.Errorf("channel number (%d) exceeds maximum channel number (%d)", number, c.login.channelMax)
	case begin.RemoteChannel.Present || (c.channels[number] != nil && !c.channels[number].ended):
		return wire10.IllegalState.Errorf("unexpected begin on channel %d", number)
	}
	opened, err := c.Session.OpenChannel(number + 1) // operators know channels from 1
	if err == nil {
		err = opened.SelectConfirms()
	}
	if err != nil {
		return err
	}
	ch := &channel{
		Channel: opened, conn: c, number: number, handleMax: min(begin.HandleMax, handleMax),
		links: map[uint32]*link{}, consumers: map[*session.Consumer]*link{}, window: window{open: begin.IncomingWindow},
	}
	ch.nextIncomingID.Store(begin.NextOutgoingID)
	c.Mu.Lock()
	c.channels[number], c.last = ch, ch
	c.Mu.Unlock()
	c.send(number, wire10.Begin{
		RemoteChannel: message.Some(number), IncomingWindow: incomingWindow, OutgoingWindow: math.MaxInt32, HandleMax: ch.handleMax,
	})
	return nil
}

func (ch *channel) handle(kind wire10.Descriptor, v wire10.Value, payload []byte) error {
	switch {
	case kind == wire10.DescEnd:
		ch.end()
	case ch.ended: // it was on its way when the broker ended the channel
	case kind == wire10.DescTransfer:
		return ch.transfer(v, payload)
	case kind == wire10.DescDisposition:
		return ch.disposition(v)
	case kind == wire10.DescFlow:
		return ch.flow(v)
	case kind == wire10.DescAttach:
		return ch.attach(v)
	default:
		return ch.detach(v)
	}
	return nil
}

func (ch *channel) send(p wire10.Performative) { ch.conn.send(ch.number, p) }

func (ch *channel) link(handle uint32) (*link, error) {
	if l := ch.lastLink; l != nil && l.handle == handle {
		return l, nil
	}
	if ch.lastLink = ch.links[handle]; ch.lastLink == nil {
		return nil, channelError{wire10.UnattachedHandle.Errorf("Unattached link handle: %d", handle)}
	}
	return ch.lastLink, nil
}

// end answers the client's end, or takes it for the answer to the broker's.
func (ch *channel) end() {
	if !ch.ended {
		ch.release(session.Closed)
		ch.send(wire10.End{})
	}
	c := ch.conn
	c.Mu.Lock()
	defer c.Mu.Unlock()
	delete(c.channels, ch.number)
	c.last = nil
}

func (ch *channel) fail(cause *wire10.Error) {
	ch.conn.Log(zerolog.WarnLevel).Uint16("channel", ch.number).Err(cause).Msg("ending session")
	ch.release(session.Lost)
	ch.send(wire10.End{Error: cause})
}

// stop ends deliveries, and gives up those that wait for the window.
func (ch *channel) stop() {
	ch.conn.Mu.Lock()
	defer ch.conn.Mu.Unlock()
	ch.stopped = true
	ch.Pause()
	ch.dropHeld(func(*link) bool { return true })
}

// release gives back all that the channel holds in the broker.
func (ch *channel) release(outcome session.Outcome) {
	c := ch.conn
	ch.stop()
	ch.rollBackAll()
	ch.AwaitConfirms()
	ch.Release(outcome)
	c.Mu.Lock()
	c.encodeOutcomes()
	c.Mu.Unlock()
	for _, l := range ch.links {
		l.forget()
	}
	ch.Close()
	ch.ended, ch.links, ch.lastLink = true, nil, nil
}
