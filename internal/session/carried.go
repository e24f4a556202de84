package session

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

var errMalformed = reply.InternalError.Errorf("the nodes of the cluster have misunderstood each other")

// Waiter is a Client that can be told why it has to wait.
type Waiter interface {
	// Wait is called by the reader, in the middle of a call on the session. With "" the wait is over.
	Wait(reason string)
}

// carried is the core of a session on a cluster's member. The leader has a session for it
// that makes its calls; see hosted.
//
// It keeps what the next leader has to be told: its channels and consumers, and the runs that
// are not known to be committed. When the line is lost, the reader takes all that to the
// next leader before it does anything else, and then makes its call again. So the client
// only waits. What the session has declared needs no telling, since the cluster stores it.
type carried struct {
	*caller // nil until open
	carrier *Carrier
	session *Session
	id      atomic.Uint64 // that the first leader has given it, until it closes

	// The reader's own.
	opening  carry.Session
	channels map[uint16]*carriedChannel
	failure  error // it has given up, and the client is being closed
	closed   bool
	failures []channelFailure
	mqtt     *carriedMQTT
	carriedIntake
	carriedRuns
	unanswered  int // settlements since the last reply
	settlements []carry.Settlement
	consumerIDs uint64

	done     atomic.Uint64 // the last serial that is known to be committed
	stateDue atomic.Bool
	yield    atomic.Pointer[func()] // of an MQTT client

	// mu guards the rest. It comes after the session's mutex, and is never held across a send.
	mu        sync.Mutex
	line      *line // that it is attached to, which may be lost; only the reader changes it
	freed     bool
	pending   []pendingRun
	awaited   Epoch
	retained  charge // of pending
	consumers map[uint64]*carriedConsumer
	standIns  map[*Consumer]*carriedConsumer
	inbox
}

// channelFailure waits for the next Recheck.
type channelFailure struct {
	channel *Channel
	err     error
}

// charge is memory that is in use already, and so is paid for without waiting.
type charge struct {
	account    *commit.Account
	held, paid int64
}

func (c *charge) add(bytes int64) {
	c.held += bytes
	owed := max(c.held-freeBytes, 0)
	if owed > c.paid {
		c.account.Force(owed - c.paid)
	} else {
		c.account.Refund(c.paid - owed)
	}
	c.paid = owed
}

func newCarried(s *Session) *carried { return &carried{carrier: s.broker.carrier, session: s} }

func (c *carried) open(user *auth.User, name string) (*vhost.Intake, error) {
	s := c.session
	c.opening = carry.Session{User: user, VHost: name, Name: s.client.Name(), Description: s.client.Describe(), Live: listing{s}}
	c.mu.Lock()
	c.retained.account = s.broker.config.Incoming.Open(func() {}, func(held int64) { s.evict("it has left %s of messages uncommitted", held) })
	c.unwritten.account = s.outbox.Account()
	c.mu.Unlock()
	c.caller = c.carrier.newCaller(c)
	if _, err := c.attach(); err != nil {
		return nil, err
	}
	c.intake = vhost.NewIntake(c, name, s.broker.MaxMessageSize())
	return c.intake, nil
}

// attach returns the line to a leader that has the session.
func (c *carried) attach() (*line, error) {
	if c.failure != nil || (c.line != nil && !c.line.isLost()) {
		return c.line, c.failure
	}
	waiter, _ := c.session.client.(Waiter)
	told := false
	tell := func() {
		if told = waiter != nil; told {
			waiter.Wait(noLeader)
		}
	}
	for since := time.Now(); c.line == nil || c.line.isLost(); {
		c.detach()
		l, err := c.carrier.await(since, tell)
		if err == nil {
			err = c.resumeOn(l)
		}
		if err != nil {
			c.fail(err)
			return nil, err
		}
	}
	if told {
		waiter.Wait("")
	}
	return c.line, nil
}

// detach forgets what only held under the last leader.
func (c *carried) detach() {
	c.forgetTargets()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.line = nil
	c.dropRepeats()
}

// resumeOn opens the session on a line. If that is lost meanwhile, it returns nil all the same.
func (c *carried) resumeOn(l *line) error {
	opening := c.opening
	opening.ID = c.id.Load()
	for _, number := range slices.Sorted(maps.Keys(c.channels)) {
		opening.Channels = append(opening.Channels, c.channels[number].Channel)
	}
	call := &carry.Call{Op: carry.Open, Ask: &carry.Ask{Session: &opening, State: stateOf(opening.Live, true)}}
	c.mu.Lock()
	c.line = l
	call.Ask.Consumers = c.resubscriptions()
	c.mu.Unlock()
	var retake *retaking
	if m := c.mqtt; m != nil {
		call.Channel, call.Ask.MQTT = m.channel, m.resumption()
		retake = m.planRetaking(call.Ask)
	}

	n := c.exchange(l, call)
	if n == nil {
		return nil
	}
	if err := errorOf(answerOf(n).Fault); err != nil {
		return err
	}
	c.id.Store(n.Serial)
	c.leader, c.progress = n.Number, answerOf(n).Progress
	for _, f := range answerOf(n).Failures {
		c.loseConsumer(f)
	}
	c.pauseAgain(l)
	if retake != nil {
		if err := c.mqtt.retake(l, retake); err != nil || l.isLost() {
			return err
		}
	}
	return c.resend(l)
}

// fail gives up. Whatever waits for a confirm is refused, since nobody can say what became of it.
func (c *carried) fail(err error) {
	c.failure = err
	if !c.session.IsOpen() {
		return // the protocol is told by Open
	}
	c.session.client.Close(err)
	c.session.refuseConfirms(Epoch(c.done.Load())+1, true)
}

// exchange is that of the caller, and takes in what any reply tells.
func (c *carried) exchange(l *line, call *carry.Call) *carry.Notice {
	n := c.caller.exchange(l, call)
	if n == nil {
		return nil
	}
	c.unanswered, c.opening.Holds = 0, n.Holds
	if n.Stale {
		c.forgetTargets()
	}
	c.opening.User = cmp.Or(answerOf(n).User, c.opening.User)
	return n
}

// call makes a call that does no harm if it takes effect twice, until a leader has answered.
// The notice is never nil.
func (c *carried) call(call *carry.Call) (*carry.Notice, error) {
	for {
		l, err := c.attach()
		if err != nil {
			return new(carry.Notice), err
		}
		if n := c.exchange(l, call); n != nil {
			return n, errorOf(answerOf(n).Fault)
		}
	}
}

// ask is call for an op whose arguments and results are the rarer ones.
func (c *carried) ask(op carry.Op, ask carry.Ask) (*carry.Answer, error) {
	n, err := c.call(&carry.Call{Op: op, Ask: &ask})
	return answerOf(n), err
}

// change makes a call on something that the next leader is told of anyway, and so is not
// made again. note changes that, and returns the call or nil.
func (c *carried) change(note func() *carry.Call) {
	l, err := c.attach()
	if call := note(); call != nil && err == nil {
		c.exchange(l, call)
	}
}

// tell makes a call that is not answered, and that only the present leader needs.
func (c *carried) tell(call *carry.Call) {
	if c.failure == nil {
		c.signal(c.line, call)
	}
}

// signal is tell for any goroutine.
func (c *carried) signal(l *line, call *carry.Call) {
	if l != nil {
		call.Stream = c.stream
		l.send(call)
	}
}

func (c *carried) currentLine() *line {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.line
}

// hear takes a notice other than a reply. Only the first two kinds may take a lock.
func (c *carried) hear(n *carry.Notice) {
	client := c.session.client
	switch n.Kind {
	case carry.Deliveries:
		c.receive(n)
	case carry.Committed:
		c.noteCommitted(n.Serial)
	case carry.Event:
		if events := Event(n.Number) & (EventRecheck | EventTimeout | EventTidy); events != 0 {
			client.Post(events)
		} else {
			client.WakeReader()
		}
	case carry.Closed:
		if reason := errorOf(answerOf(n).Fault); reason != nil {
			client.Close(reason)
		} else {
			client.Abort()
		}
	case carry.Yield:
		if yield := c.yield.Load(); yield != nil {
			go (*yield)()
		}
	}
}

func (c *carried) renew(token string) (*auth.User, error) {
	if c.opening.User.Token == nil {
		return nil, nil
	}
	_, err := c.ask(carry.Renew, carry.Ask{Text: token})
	return c.opening.User, err
}

// close is not made again: the next leader gives up what a session has had that does not come to it.
func (c *carried) close() {
	c.closed = true
	if c.line != nil && c.failure == nil {
		c.exchange(c.line, &carry.Call{Op: carry.Close, Ask: &carry.Ask{State: stateOf(c.opening.Live, false)}})
	}
}

func (c *carried) free() {
	if c.caller == nil {
		return
	}
	c.carrier.dismiss(c.caller)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.freed, c.line, c.pending = true, nil, nil
	c.retained.account.Close()
}

func (c *carried) inputCame() {
	if len(c.queues) > 0 {
		clear(c.queues)
	}
	c.reportSoon()
}

func (c *carried) tidy() {
	c.settlements, c.queues = nil, nil
	c.tell(&carry.Call{Op: carry.Tidy})
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.items) == 0 {
		c.items = nil
	}
	if len(c.pending) == 0 {
		c.pending = nil
	}
}

func (c *carried) recheck() []Failure { return c.check(carry.Recheck) }
func (c *carried) overdue() []Failure { return c.check(carry.Overdue) }

func (c *carried) check(op carry.Op) (failures []Failure) {
	if c.intake == nil || c.closed {
		return nil
	}
	n, _ := c.call(&carry.Call{Op: op}) // after a failure the client is closed
	for _, f := range answerOf(n).Failures {
		c.failChannel(f.Channel, errorOf(&f.Fault))
	}
	for _, f := range c.failures {
		failed := func(other Failure) bool { return other.Channel == f.channel.number }
		if !f.channel.released && !slices.ContainsFunc(failures, failed) {
			failures = append(failures, Failure{f.channel.number, f.err})
		}
	}
	c.failures = nil
	return failures
}

// failChannel has the next Recheck return a failure.
func (c *carried) failChannel(number uint16, err error) {
	if ch := c.session.channels[number]; ch != nil {
		c.failures = append(c.failures, channelFailure{ch, err})
	}
}

// reportSoon has the leader told what operators are shown, within a second.
func (c *carried) reportSoon() {
	if c.stateDue.Load() || c.stateDue.Swap(true) {
		return
	}
	time.AfterFunc(time.Second, func() {
		c.stateDue.Store(false)
		if l := c.currentLine(); l != nil && l.remote {
			c.signal(l, &carry.Call{Op: carry.Report, Ask: &carry.Ask{State: stateOf(listing{c.session}, true)}})
		}
	})
}

// stateOf returns what only a session's own node knows of it.
func stateOf(session vhost.Client, withChannels bool) *carry.State {
	d := session.Describe()
	state := &carry.State{Blocked: d.Blocked, Unsent: d.Unsent, Unconfirmed: d.Unconfirmed, Counts: d.ClientCounts}
	if !withChannels {
		return state
	}
	for _, ch := range session.Channels() {
		state.Channels = append(state.Channels, carry.ChannelState{
			Number: ch.Number, Confirm: ch.Confirm, Transactional: ch.Transactional, Prefetch: ch.Prefetch,
			Unconfirmed: ch.Unconfirmed, TxMessages: ch.TxMessages, TxSettles: ch.TxSettles, Confirmed: ch.Confirmed,
		})
	}
	return state
}
