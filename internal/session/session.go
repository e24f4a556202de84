package session

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/outbox"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// Client is the protocol's side of a session.
type Client interface {
	// These are called from any goroutine, with any lock held. They only leave word.

	// Close asks the reader to end the session, and to tell the client why.
	Close(reason error)
	// Abort ends the connection with no word.
	Abort()
	// Post interrupts the reader, which then does what the event asks for.
	Post(Event)
	// WakeReader says that Pay, or a get that lacked memory, may succeed now.
	WakeReader()
	// WakeWriter says that Answers or Deliveries may have something.
	WakeWriter()

	// These are for operators, and are called with no lock held.

	// Name tells the client from all others.
	Name() string
	// Describe returns what the protocol knows. The session adds the rest.
	Describe() Description
}

// Event is a set of things that the reader has to do. It calls Refund after any of them.
type Event uint32

// The events.
const (
	EventRecheck Event = 1 << iota // alarms or permissions have changed: Recheck, Unblock
	EventRoom                      // the disk may have room now: Unblock
	EventWritten                   // returned messages have left memory
	EventTimeout                   // a delivery may be overdue: Overdue
	EventTidy                      // a burst is over: Tidy
	// FirstProtocolEvent and the bits above it are the protocol's to use.
	FirstProtocolEvent
)

// Session is one connection's state in the broker.
//
// Two goroutines use it. The reader makes the client's calls. The writer takes what is
// due to the client; see output.go. Methods are the reader's unless they say otherwise.
//
// A session has no mutex of its own, and shares the one that guards the connection's
// output: tags and confirms have to be numbered in the order in which they are written.
// It is never held across a call into a queue. Methods take it themselves, unless they
// say that they need it.
type Session struct {
	// Topology is for an open session.
	Topology

	broker     *Broker
	client     Client
	core       core
	clock      *clock.Clock
	intake     *vhost.Intake // nil until Open
	outbox     *outbox.Outbox
	wakeWriter func()
	timeout    clock.Timer  // of the consumer timeout
	expiry     clock.Timer  // of the user's token
	expiresAt  atomic.Int64 // a clock.Time, or 0
	tidying    atomic.Pointer[time.Timer]

	// The reader's own.
	run       publishRun
	admission admission
	memory    memory
	taken     []delivered // scratch
	receipts  []queue.Receipt

	mu         *sync.Mutex // guards the rest, and what Channel says it does
	channels   map[uint16]*Channel
	retired    closedChannels
	takenFrom  vhost.Taken
	answers    []Answer
	confirming []*Channel // those with confirms to send
	spare      []Delivery // the outbox's other array
	pending    *pending
	held       int        // bytes that wait for the client to allow them; see Hold
	taking     clock.Time // of the deliveries from Due
	awaited    commit.Epoch
	timeoutAt  clock.Time
}

// NewSession returns the session of a connection that has yet to log in. The connection
// calls Free when it has ended.
func (b *Broker) NewSession(client Client, mu *sync.Mutex) *Session {
	s := &Session{
		broker: b, client: client, clock: b.clock, wakeWriter: client.WakeWriter,
		mu: mu, channels: map[uint16]*Channel{},
	}
	s.outbox = outbox.New(s.wakeWriter)
	s.openAccounts()
	if b.carrier != nil {
		s.core = newCarried(s)
	} else {
		s.core = newLocal(s)
	}
	s.Topology = s.core
	s.timeout.Fire = func() { client.Post(EventTimeout) }
	return s
}

// Open enters a vhost as a user that Login has returned.
func (s *Session) Open(user *auth.User, vhost string) error {
	intake, err := s.core.open(user, vhost)
	if err == nil {
		s.opened(user, intake)
	}
	return err
}

func (s *Session) opened(user *auth.User, intake *vhost.Intake) {
	s.intake = intake
	if user.Token != nil {
		s.expiry.Fire = s.closeIfExpired
		s.expireWith(user.Token)
	}
}

// IsOpen reports whether Open has succeeded.
func (s *Session) IsOpen() bool { return s.intake != nil }

// VHost returns the name of the open session's vhost.
func (s *Session) VHost() string { return s.intake.VHost() }

// Throttle paces a client that waits for no answer to the disk.
func (s *Session) Throttle() { s.core.throttle() }

// Close gives back all that the open session holds in the broker. outcome is Closed or
// Lost. With confirm, Answers has the pending confirms afterwards.
func (s *Session) Close(outcome Outcome, confirm bool) {
	for _, ch := range s.channels {
		ch.stopConsumers() // first, so that none is given what another returns
	}
	for _, ch := range s.channels {
		if confirm {
			ch.AwaitConfirms()
		}
		ch.Release(outcome)
	}
	s.core.close()
}

// Free stops the session's timers and closes its accounts, once the writer has ended.
func (s *Session) Free() {
	s.clock.Stop(&s.timeout)
	s.clock.Stop(&s.expiry)
	if timer := s.tidying.Load(); timer != nil {
		timer.Stop()
	}
	s.admission.stopRetry()
	s.core.free()
	s.memory.account.Close()
	s.outbox.Account().Close()
}

// Failure is why the broker has to close a channel.
type Failure struct {
	Channel uint16
	Err     error
}

// Recheck holds the consumers to the user's present permissions.
func (s *Session) Recheck() []Failure { return s.core.recheck() }

// tidyDelay is how long a connection keeps its large buffers. A busy one simply
// takes them again.
const tidyDelay = time.Second

// TidySoon has EventTidy posted, unless it is due already. Any goroutine may call it.
func (s *Session) TidySoon() {
	if s.tidying.Load() != nil {
		return
	}
	timer := time.AfterFunc(time.Hour, func() { s.client.Post(EventTidy) })
	if s.tidying.CompareAndSwap(nil, timer) {
		timer.Reset(tidyDelay)
	} else {
		timer.Stop()
	}
}

// Tidy gives up the memory that a burst has left.
func (s *Session) Tidy() {
	defer s.tidying.Store(nil)
	s.taken, s.receipts = nil, nil
	s.core.tidy()
	if !s.Blocked() {
		s.run = publishRun{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spare = nil
	if len(s.answers) == 0 {
		s.answers = nil
	}
	s.outbox.Release()
	for _, ch := range s.channels {
		ch.unacked.shrink()
	}
}
