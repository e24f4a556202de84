package session

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/vhost"
)

// errEnding is that of a call which is not answered. Its session makes it again at the next leader.
var errEnding = errors.New("the session is ending at this leader")

// hosted is a carried session at the leader. It is the Client of an ordinary session there,
// as a protocol is of its own: calls take the reader's place, and a goroutine that sends
// batches of deliveries takes the writer's. So operators, limits, timeouts and the memory
// for deliveries treat it like any other.
type hosted struct {
	peer    *peer
	stream  uint64
	session *Session
	core    *local

	// Fixed by the call that opens it.
	name        string
	description Description
	live        vhost.Client

	state                atomic.Pointer[carry.State]
	written              atomic.Uint64 // the last batch
	wake, acked, called  chan struct{}
	ending, writerEnding chan struct{}
	writer               sync.WaitGroup
	once                 sync.Once

	callsMu sync.Mutex
	calls   []*carry.Call // from another node

	// busy is held during a call, and guards what would be the reader's own.
	busy          sync.Mutex
	closed, ended bool
	user          *auth.User // as the member knows it
	deletes       uint64     // likewise, of exchanges
	suspect       bool       // the next run may have been accepted before either changed
	mqtt          MQTT
	ifLost        MQTTLeave

	mu        sync.Mutex // the session's; guards the rest too
	consumers map[uint64]*hostedConsumer
	owners    map[*Consumer]*hostedConsumer
	sent      uint64 // the last batch
	unwritten int    // bytes of it
	batch     []carry.Delivery
}

func newHosted(p *peer, stream uint64) *hosted {
	h := &hosted{
		peer: p, stream: stream, wake: make(chan struct{}, 1), acked: make(chan struct{}, 1),
		ending: make(chan struct{}), writerEnding: make(chan struct{}),
	}
	h.state.Store(new(carry.State))
	h.session = p.host.broker.NewSession(h, &h.mu)
	h.core = h.session.core.(*local)
	h.writer.Go(h.write)
	if p.remote {
		h.called = make(chan struct{}, 1)
		go h.serveQueued()
	}
	return h
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (h *hosted) notify(n *carry.Notice) {
	n.Stream = h.stream
	h.peer.notify(n)
}

// These implement Client. All that they are asked is for the session's own node to do.

func (h *hosted) Close(reason error) {
	h.notify(&carry.Notice{Kind: carry.Closed, Answer: &carry.Answer{Fault: faultOf(reason)}})
}

func (h *hosted) Abort() { h.notify(&carry.Notice{Kind: carry.Closed}) }

func (h *hosted) Post(e Event) {
	h.peer.tellAlarm()
	h.notify(&carry.Notice{Kind: carry.Event, Number: uint64(e)})
}

func (h *hosted) WakeReader()           { h.notify(&carry.Notice{Kind: carry.Event}) }
func (h *hosted) WakeWriter()           { signal(h.wake) }
func (h *hosted) Name() string          { return h.name }
func (h *hosted) Describe() Description { return h.description }

// hostedListing adds to a listing what only the session's own node knows.
type hostedListing struct {
	listing
	hosted *hosted
}

func (l hostedListing) state(withChannels bool) *carry.State {
	if live := l.hosted.live; live != nil {
		return stateOf(live, withChannels)
	}
	return l.hosted.state.Load()
}

func (l hostedListing) Describe() Description {
	d, state := l.listing.Describe(), l.state(false)
	n := &state.Counts
	d.Blocked, d.Unsent, d.Unconfirmed, d.Confirmed = state.Blocked, state.Unsent, state.Unconfirmed, n.Confirmed
	d.ReceivedBytes, d.SentBytes, d.Reads, d.Writes = n.ReceivedBytes, n.SentBytes, n.Reads, n.Writes
	return d
}

func (l hostedListing) Channels() []vhost.ChannelDescription {
	all, states := l.listing.Channels(), l.state(true).Channels
	for i := range all {
		ch := &all[i]
		at, found := slices.BinarySearchFunc(states, ch.Number, func(s carry.ChannelState, n uint16) int { return int(s.Number) - int(n) })
		if found {
			s := &states[at]
			ch.Confirm, ch.Transactional, ch.Prefetch, ch.Unconfirmed = s.Confirm, s.Transactional, s.Prefetch, s.Unconfirmed
			ch.TxMessages, ch.TxSettles, ch.Confirmed = s.TxMessages, s.TxSettles, s.Confirmed
		}
	}
	return all
}

func (h *hosted) enqueue(call *carry.Call) {
	h.callsMu.Lock()
	defer h.callsMu.Unlock()
	h.calls = append(h.calls, call)
	signal(h.called)
}

func (h *hosted) dequeue() (call *carry.Call) {
	h.callsMu.Lock()
	defer h.callsMu.Unlock()
	if len(h.calls) > 0 {
		call = h.calls[0]
		h.calls = slices.Delete(h.calls, 0, 1)
	}
	return call
}

// serveQueued makes the calls of another node, which must not hold up its other sessions.
func (h *hosted) serveQueued() {
	for {
		select {
		case <-h.called:
		case <-h.ending:
			return
		}
		for call := h.dequeue(); call != nil; call = h.dequeue() {
			h.serve(call)
		}
	}
}

// serve makes a call, and answers it.
func (h *hosted) serve(call *carry.Call) {
	if call.Op == carry.End {
		h.end()
		return
	}
	h.busy.Lock()
	defer h.busy.Unlock()
	// The lease of a call from another node was checked when that was read.
	if h.ended || (!h.peer.remote && h.peer.host.config.Current() != nil) {
		return
	}
	if !call.Op.IsAnswered() {
		_ = h.do(call, nil) // nothing follows from a call that makes no sense
		return
	}
	n := &carry.Notice{Kind: carry.Reply}
	err := h.do(call, n)
	if err != nil && (errors.Is(err, errEnding) || h.core.env.Committer.Err() != nil) {
		return // the client is not to blame
	}
	if err != nil {
		answerIn(n).Fault = faultOf(err)
	}
	if h.session.IsOpen() && !h.closed {
		h.tellChanges(n)
	}
	h.notify(n)
}

func answerIn(n *carry.Notice) *carry.Answer {
	if n.Answer == nil {
		n.Answer = new(carry.Answer)
	}
	return n.Answer
}

// tellChanges adds to a reply what the member needs in order to accept messages.
func (h *hosted) tellChanges(n *carry.Notice) {
	user, deletes := h.core.Standing()
	if user != h.user {
		h.user, h.suspect, answerIn(n).User = user, true, user
	}
	if deletes != h.deletes {
		h.deletes, h.suspect, n.Stale = deletes, true, true
	}
	n.Holds = h.core.Holds()
}

// open opens the session, with all that it has had under an earlier leader. It answers with the
// session's id, and this leader's number.
func (h *hosted) open(call *carry.Call, n *carry.Notice) error {
	ask, s, host := askOf(call), h.session, h.peer.host
	o := ask.Session
	if o == nil || o.User == nil || s.IsOpen() {
		return errMalformed
	}
	switch {
	case o.ID == 0:
	case host.gathering.arrive(o.ID):
		defer host.gathering.arrived()
	case o.Holds:
		return vhost.ErrBereft
	}
	h.name, h.description, h.live, h.suspect = o.Name, o.Description, o.Live, o.ID != 0
	h.signal(&carry.Call{Op: carry.Report, Ask: ask})
	intake, err := h.core.enter(host.broker.config.Registry.ConnectCarried(o.ID, o.Holds, o.User, o.VHost, hostedListing{listing{s}, h}))
	if err != nil {
		return err
	}
	s.opened(o.User, intake)
	defer h.core.Resumed()
	h.peer.tellAlarm()
	n.Serial, n.Number, answerIn(n).Progress = h.core.ID(), host.broker.config.Registry.Leader(), h.core.Progress()

	for _, again := range o.Channels {
		ch, err := h.openChannel(again.Number)
		if err != nil {
			return err
		}
		ch.SetSharedPrefetch(again.SharedPrefetch)
	}
	for i := 0; i < o.Links && err == nil; i++ {
		err = h.core.AddLink()
	}
	if err == nil && ask.MQTT != nil {
		err = h.resumeMQTT(call)
	}
	for i := 0; i < len(ask.Consumers) && err == nil; i++ {
		c := &ask.Consumers[i]
		if refusal := h.resubscribe(c); refusal != nil {
			n.Answer.Failures = append(n.Answer.Failures, carry.Failure{Channel: c.Channel, Consumer: c.ID, Fault: *faultOf(refusal)})
		}
	}
	return errors.Join(err, h.core.env.Committer.Err())
}

func (h *hosted) openChannel(number uint16) (*Channel, error) {
	if h.session.channels[number] != nil {
		return nil, errMalformed
	}
	return h.session.OpenChannel(number)
}

// end gives back what the session still holds, and frees it.
func (h *hosted) end() {
	h.once.Do(func() {
		close(h.ending)
		h.busy.Lock()
		for call := h.dequeue(); call != nil; call = h.dequeue() {
			if call.Op == carry.Settle {
				_ = h.do(call, nil) // as in serve
			}
		}
		h.ended = true
		h.abandon()
		h.busy.Unlock()

		close(h.writerEnding)
		h.writer.Wait()
		h.session.Free()
		p := h.peer
		p.mu.Lock()
		delete(p.sessions, h.stream)
		p.mu.Unlock()
		p.running.Done()
	})
}

// abandon closes a session that its own node has not closed.
func (h *hosted) abandon() {
	s, outcome := h.session, Lost
	if h.core.env.Stopping() {
		outcome = Closed
	}
	if s.IsOpen() && !h.closed {
		h.closed = true
		h.core.Abandon()
		s.Close(outcome, false)
	}
	switch {
	case !h.mqtt.Attached():
	case h.core.env.Stopping():
		h.mqtt.state.(localMQTT).Suspend()
	default:
		if will := h.ifLost.Will; !will.IsZero() && h.core.Intake().Readmit(&Publication{Message: will}) != nil {
			h.ifLost = MQTTLeave{Expiry: h.ifLost.Expiry}
		}
		h.mqtt.Leave(h.ifLost)
	}
}
