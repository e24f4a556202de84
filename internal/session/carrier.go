package session

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/reply"
)

const noLeader = "this node cannot reach a majority of the cluster"

var errNoLeader = reply.ConnectionForced.Errorf(noLeader)

// Carrier has the sessions of one member of a cluster, and carries their calls to the Host
// of the present leader. They outlast any leader.
type Carrier struct {
	broker *Broker
	// A client that waits for a leader is told after blockedAfter that it is blocked, when an
	// election should be over, and is closed after patience.
	blockedAfter, patience time.Duration

	stopping chan struct{}
	stop     func()
	streams  atomic.Uint64
	alarm    atomic.Pointer[string]

	mu                    sync.Mutex // guards the rest; never held across a call that leaves this file
	line                  *line      // nil between leaders
	lines                 uint64
	changed               chan struct{} // closed when there is a line again
	callers               map[uint64]*caller
	departed              []uint64 // sessions that have ended since the next leader was told of them
	ownAlarm, leaderAlarm string
}

// line is the way to one leader, for as long as that is open.
type line struct {
	number uint64
	remote bool
	send   func(*carry.Call)
	// lost is closed after the last notice.
	lost chan struct{}
}

func (l *line) isLost() bool { return isClosed(l.lost) }

// caller is a stream of calls.
type caller struct {
	stream  uint64
	replies chan *carry.Notice
	session *carried // nil for a call that needs none
}

// NewCarrier returns a carrier with no leader. config has no Registry.
func NewCarrier(config Config, maxMessageSize int64, electionTimeout time.Duration) *Carrier {
	k := &Carrier{
		blockedAfter: max(2*time.Second, 4*electionTimeout), patience: max(20*time.Second, 10*electionTimeout),
		stopping: make(chan struct{}), changed: make(chan struct{}), callers: map[uint64]*caller{},
	}
	k.broker = &Broker{config: config, clock: clock.New(0), maxMessageSize: maxMessageSize, carrier: k}
	k.broker.clock.Start()
	k.stop = sync.OnceFunc(func() { close(k.stopping) })
	k.alarm.Store(new(string))
	return k
}

// Broker returns where the member's protocols open their sessions.
func (k *Carrier) Broker() *Broker { return k.broker }

// Stop has sessions wait for no further leader.
func (k *Carrier) Stop() { k.stop() }

// Close follows the end of every session.
func (k *Carrier) Close() { k.broker.clock.Close() }

// Serve carries the sessions to a leader on another node, until the connection ends.
func (k *Carrier) Serve(conn net.Conn) error {
	link := carry.NewLink(conn)
	defer link.Close()
	if err := link.Greet(k.sessionIDs()); err != nil {
		return err
	}
	defer k.disconnect(k.connect(link.Call, true))
	for {
		n, err := link.ReadNotice()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		k.hear(n)
	}
}

// Visit carries the sessions to this member's own host, until that is closed.
func (k *Carrier) Visit(h *Host, member string) {
	p := &peer{notify: k.hear, finish: func() {}}
	if h.admit(p, member, k.sessionIDs()) {
		defer k.disconnect(k.connect(p.receive, false))
		<-p.gone
	}
}

func (k *Carrier) sessions() (all []*carried) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, c := range k.callers {
		if c.session != nil {
			all = append(all, c.session)
		}
	}
	return all
}

// sessionIDs returns those that the next leader should wait for.
func (k *Carrier) sessionIDs() (ids []uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.departed = nil
	for _, c := range k.callers {
		if c.session != nil && c.session.id.Load() != 0 {
			ids = append(ids, c.session.id.Load())
		}
	}
	return ids
}

func (k *Carrier) connect(send func(*carry.Call), remote bool) *line {
	k.mu.Lock()
	k.lines++
	l, departed := &line{number: k.lines, remote: remote, send: send, lost: make(chan struct{})}, k.departed
	k.line, k.departed = l, nil
	close(k.changed)
	k.changed = make(chan struct{})
	k.mu.Unlock()
	for _, id := range departed {
		send(&carry.Call{Op: carry.End, Serial: id})
	}
	return l
}

// disconnect has the reader of every session go to the next leader.
func (k *Carrier) disconnect(l *line) {
	k.mu.Lock()
	k.line = nil
	k.mu.Unlock()
	close(l.lost)
	k.recheckAll()
}

func (k *Carrier) recheckAll() {
	for _, c := range k.sessions() {
		c.session.client.Post(EventRecheck)
	}
}

// current returns the line, or else a channel that is closed when there is one.
func (k *Carrier) current() (*line, <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.line, k.changed
}

// Ready returns nil once there is a leader to open sessions, or the cause of the context's end.
func (k *Carrier) Ready(ctx context.Context) error {
	for {
		l, changed := k.current()
		if l != nil {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// await returns the line for one who has needed it since the given time. It calls blocked if
// that has been for long.
func (k *Carrier) await(since time.Time, blocked func()) (*line, error) {
	var long, tooLong <-chan time.Time
	for {
		l, changed := k.current()
		if l != nil {
			return l, nil
		}
		if tooLong == nil {
			long, tooLong = time.After(k.blockedAfter-time.Since(since)), time.After(k.patience-time.Since(since))
		}
		select {
		case <-changed:
		case <-long:
			blocked()
		case <-tooLong:
			return nil, errNoLeader
		case <-k.stopping:
			return nil, errNoLeader
		}
	}
}

func (k *Carrier) newCaller(session *carried) *caller {
	c := &caller{stream: k.streams.Add(1), replies: make(chan *carry.Notice, 1), session: session}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.callers[c.stream] = c
	return c
}

// dismiss forgets a caller, and tells the leader if it had a session, or may be waited for.
func (k *Carrier) dismiss(c *caller) {
	k.mu.Lock()
	delete(k.callers, c.stream)
	l := k.line
	if c.session == nil {
		k.mu.Unlock()
		return
	}
	id := c.session.id.Load()
	if l == nil && id != 0 {
		k.departed = append(k.departed, id)
	}
	k.mu.Unlock()
	if l != nil {
		l.send(&carry.Call{Stream: c.stream, Op: carry.End, Serial: id})
	}
}

// exchange makes a call and returns its reply, or nil if the line is lost first. The call
// may then have taken effect, or not.
func (c *caller) exchange(l *line, call *carry.Call) *carry.Notice {
	call.Stream = c.stream
	l.send(call)
	select {
	case n := <-c.replies:
		return n
	case <-l.lost:
	}
	select {
	case n := <-c.replies:
		return n
	default:
		return nil
	}
}

// hear takes a notice from the leader. On the leader's own node any lock of the core may be held.
func (k *Carrier) hear(n *carry.Notice) {
	if n.Kind == carry.Alarm {
		k.setAlarm(&k.leaderAlarm, answerOf(n).Text)
		return
	}
	k.mu.Lock()
	c := k.callers[n.Stream]
	k.mu.Unlock()
	switch {
	case c == nil:
	case n.Kind == carry.Reply:
		select {
		case c.replies <- n:
		default: // nothing was asked
		}
	case c.session != nil:
		c.session.hear(n)
	}
}

// noAnswer is only read.
var noAnswer carry.Answer

func answerOf(n *carry.Notice) *carry.Answer {
	if n == nil || n.Answer == nil {
		return &noAnswer
	}
	return n.Answer
}

// SetAlarm blocks this member's publishers for a want of its own, or with "" no longer.
func (k *Carrier) SetAlarm(reason string) {
	k.setAlarm(&k.ownAlarm, reason)
	k.recheckAll()
}

func (k *Carrier) setAlarm(which *string, reason string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	*which = reason
	k.alarm.Store(new(cmp.Or(k.leaderAlarm, k.ownAlarm)))
}

// ask makes a call that needs no session. The answer is never nil.
func (k *Carrier) ask(op carry.Op, ask *carry.Ask) (*carry.Answer, bool, error) {
	c := k.newCaller(nil)
	defer k.dismiss(c)
	for since := time.Now(); ; {
		l, err := k.await(since, func() {})
		if err != nil {
			return &noAnswer, false, err
		}
		if n := c.exchange(l, &carry.Call{Op: op, Ask: ask}); n != nil {
			return answerOf(n), n.Flag, errorOf(answerOf(n).Fault)
		}
	}
}

func (k *Carrier) login(c Credentials) (string, *auth.User, error) {
	a, _, err := k.ask(carry.Login, &carry.Ask{Credentials: &carry.Credentials{
		Protocol: c.Protocol, Connection: c.Connection, User: c.User, Password: c.Password,
		Peer: c.Peer, Certificate: c.Certificate, ForeignPage: c.ForeignPage,
	}})
	if err == nil && a.User == nil {
		err = errMalformed
	}
	return a.Text, a.User, err
}

// text is ask for what has no error to return. With no leader, the login that follows fails.
func (k *Carrier) text(op carry.Op, ask *carry.Ask) string {
	a, _, _ := k.ask(op, ask)
	return a.Text
}
