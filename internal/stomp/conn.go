package stomp

import (
	"errors"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
)

// eventCancelled says that the queue of a subscription is gone.
const eventCancelled = connection.FirstProtocolEvent

// errDisconnect ends the reader after DISCONNECT.
var errDisconnect = errors.New("closed by the client")

// conn is the state of STOMP on one connection. It implements connection.Protocol.
type conn struct {
	*connection.Conn
	config *Config
	web    bool

	// Fixed by the handshake.
	login   login
	version version
	channel *session.Channel

	// The reader's own.
	frame        frame
	stoppedAt    int // the length of the frame's start at which Handle has stopped
	sending      sending
	settles      settleRun
	declared     map[string]bool // the queues that /queue destinations have made
	transactions map[string]*transaction
	txBytes      int    // what they hold that the session does not know of
	farewell     []byte // the receipt of DISCONNECT

	// Guarded by Mu. Only the reader changes the map, so it reads that unlocked.
	subscriptions map[string]*subscription // by consumer tag
	cancelled     []*subscription
	answers       answers
}

// Handle acts on frames. Sends and acks gather into runs, each of which goes to the core in
// one call. A blocked connection stops where it is: a frame has no channel by which it
// could overtake, and heart-beats that are not read do not count against the client.
func (c *conn) Handle(input []byte) (used int, err error) {
	c.stoppedAt, c.sending.checked = 0, false
	for err == nil && used < len(input) && !c.Retrying() {
		if c.Session.Blocked() {
			c.Retry()
			break
		}
		var n int
		n, err = c.step(input[used:])
		used += n
		if err != nil {
			err = c.refuse(err)
		}
		if n == 0 || c.mustPause() {
			break
		}
	}
	clear(c.frame.headers[:cap(c.frame.headers)]) // they would keep the buffer in memory
	c.flushPublishes()
	c.flushSettles()
	if syncErr := c.releaseAnswers(); err == nil {
		err = syncErr
	}
	return used, err
}

// mustPause reports whether memory has to be waited for or given back before the next frame.
func (c *conn) mustPause() bool {
	return (c.Session.HasLargeBodies() && !c.Pay()) || c.Session.HasSurplus() || c.answers.crowded
}

// step acts on one frame, or on a piece of a SEND's body, and returns how much it has used.
func (c *conn) step(input []byte) (int, error) {
	if c.sending.begun {
		return c.continueSend(input)
	}
	if n := betweenFrames(input); n > 0 {
		return n, nil
	}
	f := &c.frame
	n, err := f.parseHead(input, c.version, maxHeadBytes)
	if n > 0 && f.command == "SEND" {
		return c.beginSend(input, n)
	}
	if n > 0 {
		n, err = f.parseBare(input, n, maxHeadBytes)
	}
	if n == 0 {
		c.stoppedAt = len(input)
		return 0, err
	}

	c.flushPublishes()
	if c.Session.Blocked() {
		c.Retry()
		return 0, nil
	}
	if f.command == "ACK" || f.command == "NACK" {
		err = c.acknowledge(f)
	} else {
		c.flushSettles()
		f.own()
		c.sending.checked = false
		err = c.handleCommand(f)
	}
	if errors.Is(err, session.ErrNoRoom) {
		return c.block()
	}
	return n, err
}

// block has the present frame tried again once there is room for it.
func (c *conn) block() (used int, err error) {
	c.flushPublishes()
	c.Block()
	c.Retry()
	return 0, nil
}

func (c *conn) handleCommand(f *frame) (err error) {
	switch f.command {
	case "SUBSCRIBE":
		return c.subscribe(f)
	case "UNSUBSCRIBE":
		err = c.unsubscribe(f)
	case "BEGIN":
		err = c.begin(f)
	case "COMMIT":
		err = c.commit(f)
	case "ABORT":
		err = c.abort(f)
	case "DISCONNECT":
		return c.disconnect(f)
	default:
		err = fatal("Illegal command", "The client has logged in already")
	}
	if err == nil && !c.answerOnceSynced(f) {
		c.Session.Throttle() // nothing else paces such a client to the disk
	}
	return err
}

func (c *conn) disconnect(f *frame) error {
	if id, wanted := f.get("receipt"); wanted {
		if err := c.sync(); err != nil {
			return err
		}
		c.farewell = appendReceipt(nil, c.version, id)
	}
	return errDisconnect
}

// refuse answers the present frame with ERROR, and returns nil if the connection goes on.
// A transaction never does: without one of its frames it would commit a part of itself.
func (c *conn) refuse(err error) error {
	r := asRefusal(err)
	if r == nil || errors.Is(err, errRefused) {
		return err
	}
	if id, wanted := c.frame.get("receipt"); wanted {
		r.extra = string(appendHeader(nil, c.version, "receipt-id", id))
	}
	name, named := c.frame.get("transaction")
	if !r.survivable || (named && c.transactions[name] != nil) {
		return r
	}
	c.Log(zerolog.WarnLevel).Err(r).Msg("frame refused")
	c.answer(false, func(b []byte) []byte { return r.append(b, c.version) })
	return nil
}

func (c *conn) Resume() { c.flushPublishes() }

func (c *conn) Fail(f session.Failure) error { return f.Err }

func (c *conn) Unfinished() int { return 2*c.stoppedAt + cap(c.sending.unsized) + c.txBytes }

func (c *conn) Attend(posted session.Event) error {
	if posted&eventCancelled != 0 {
		c.endCancelled()
	}
	if posted&session.EventTidy != 0 {
		c.settles, c.frame = settleRun{}, frame{}
		c.sending.tidy()
		c.Mu.Lock()
		c.answers.tidy()
		c.Mu.Unlock()
	}
	return nil
}

func (c *conn) Release(cause error) {
	if c.channel != nil {
		c.endSend()
	}
	for _, t := range c.transactions {
		t.Abandon()
	}
	outcome := session.Lost
	if e, ok := errors.AsType[*reply.Error](cause); errors.Is(cause, errDisconnect) || (ok && e.Code == reply.ConnectionForced) {
		outcome = session.Closed
	}
	c.Session.Close(outcome, c.parting(cause) != nil)
}

// parting returns the last frame of a connection that has ended for the given cause, which
// may be empty, or nil if the client is out of reach.
func (c *conn) parting(cause error) []byte {
	if errors.Is(cause, errDisconnect) {
		return append([]byte{}, c.farewell...)
	}
	if r := asRefusal(cause); r != nil {
		return r.append(nil, c.version)
	}
	return nil
}

func (c *conn) Goodbye(cause error) {
	last := c.parting(cause)
	switch {
	case last == nil:
		c.Lose(cause)
		return
	case errors.Is(cause, errDisconnect):
		c.LogClosed()
	default:
		c.LogClosing(cause)
	}
	c.Mu.Lock()
	c.encodeAnswers()
	if c.answers.refused {
		last = c.answers.refusal(c.version)
	}
	c.appendFrame(last)
	c.Mu.Unlock()
	c.HangUp()
}
