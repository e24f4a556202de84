package shovel

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/shovel/spec"
)

const (
	// answerTime is how long a peer may take over a call.
	answerTime = time.Minute
	// stopGrace is how long a link that is told to stop may wait for its last confirms.
	stopGrace = 3 * time.Second
	// slowConfirms is how long confirms may take before that is shown.
	slowConfirms = 2 * time.Second
	// maxBatch is the most letters that are sent before their confirms are awaited.
	maxBatch = 1000
)

// remote is an end on another broker. It has a channel each for consuming, publishing and
// topology, so that a refusal closes no more than it has to.
type remote struct {
	*socket
	link     *link
	at       spec.URI
	conn     *amqp.Connection
	running  sync.WaitGroup
	unwatch  func() bool
	blockage atomic.Pointer[string] // why the peer blocks publishers

	// The link's own.
	consuming, publishing *channel
	returns               chan amqp.Return
	tag                   string // of the consumer, until it is cancelled

	commands   sync.Mutex // held during a call on commanding
	commanding *channel

	mu                  sync.Mutex // guards the rest
	arrived             []letter
	busy                int // counts a consumer that has yet to end, and its cancel that has yet to be answered
	cancelled, dropping bool
}

// channel remembers why the peer has closed it, which the library tells only once.
type channel struct {
	*amqp.Channel
	reason func() *amqp.Error // waits for the close
}

func (l *link) openRemote(ctx context.Context, at spec.URI) (*remote, error) {
	timeout := cmp.Or(at.Timeout, answerTime)
	opening, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it has not answered within %v", timeout))
	defer cancel()
	s, err := l.links.dial(opening, at)
	if err != nil {
		return nil, err
	}
	opened := context.AfterFunc(opening, func() { s.cut(context.Cause(opening)) })
	conn, err := amqp.Open(s, amqp.Config{
		SASL: mechanisms(at), Vhost: at.VHost, Heartbeat: at.Heartbeat, ChannelMax: uint16(at.ChannelMax), FrameSize: cmp.Or(at.FrameMax, 128<<10),
		Locale: "en_US", Properties: amqp.Table{"connection_name": l.title, "product": "settmq"},
	})
	opened()
	if err != nil {
		if cause := s.err(); cause != nil && !errors.Is(cause, errHungUp) {
			err = cause
		}
		s.cut(err)
		return nil, refusalOf(err)
	}
	s.silence.Store(int64(2 * conn.Config.Heartbeat))
	_ = s.conn.SetReadDeadline(deadlineAfter(2 * conn.Config.Heartbeat)) // for the read that is under way

	e := &remote{socket: s, link: l, at: at, conn: conn}
	closed, blocked := conn.NotifyClose(make(chan *amqp.Error, 1)), conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	e.running.Go(func() {
		for b := range blocked {
			e.blockage.Store(&b.Reason)
		}
		if reason := <-closed; reason != nil {
			e.cut(refusalOf(reason))
		}
		e.cut(errHungUp)
	})
	e.unwatch = context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, func() { e.cut(context.Cause(ctx)) }) })
	return e, nil
}

func deadlineAfter(d time.Duration) (deadline time.Time) {
	if d > 0 {
		deadline = time.Now().Add(d)
	}
	return deadline
}

func mechanisms(at spec.URI) (all []amqp.Authentication) {
	user := cmp.Or(at.Login.Username(), "guest")
	password, given := at.Login.Password()
	if !given {
		password = "guest"
	}
	plain := &amqp.PlainAuth{Username: user, Password: password}
	for _, name := range at.Mechanisms {
		switch name {
		case "EXTERNAL":
			all = append(all, &amqp.ExternalAuth{})
		case "AMQPLAIN":
			all = append(all, &amqp.AMQPlainAuth{Username: user, Password: password})
		default:
			all = append(all, plain)
		}
	}
	if all == nil {
		all = append(all, plain)
	}
	return all
}

// refusalOf gives the library's error as the broker's own would be.
func refusalOf(err error) error {
	e, ok := errors.AsType[*amqp.Error](err)
	if !ok {
		return err
	}
	code := reply.Code(e.Code)
	if code.String() == "" || (code == reply.FrameError && !e.Server) {
		return errors.New(e.Reason)
	}
	return &reply.Error{Code: code, Detail: strings.TrimPrefix(e.Reason, code.String()+" - ")}
}

func (e *remote) site() message.Site {
	name, _ := e.conn.Properties["cluster_name"].(string)
	return message.Site{Cluster: name, VHost: e.at.VHost}
}

func (e *remote) uri() string { return e.at.String() }

// patiently cuts the connection if do takes too long, unless that is because the link does not read.
func (e *remote) patiently(do func() error) error {
	done := make(chan struct{})
	defer close(done)
	timer := time.AfterFunc(answerTime, func() {
		for {
			if !e.full() {
				e.cut(fmt.Errorf("it has not answered within %v", answerTime))
				return
			}
			select {
			case <-done:
				return
			case <-time.After(answerTime):
			}
		}
	})
	defer timer.Stop()
	defer e.unclaimed.Store(0)
	return do()
}

// call makes a call on a channel, which it first opens unless it is open.
func (e *remote) call(ch **channel, do func(*amqp.Channel) error) error {
	err := e.patiently(func() error {
		if *ch == nil || (*ch).IsClosed() {
			opened, err := e.conn.Channel()
			if err != nil {
				return err
			}
			closed := opened.NotifyClose(make(chan *amqp.Error, 1))
			*ch = &channel{opened, sync.OnceValue(func() *amqp.Error { return <-closed })}
		}
		return do((*ch).Channel)
	})
	return e.explain(*ch, err)
}

// explain replaces an error by why the connection or the channel has closed.
func (e *remote) explain(ch *channel, err error) error {
	switch {
	case err == nil:
		return nil
	case e.conn.IsClosed():
		<-e.failed
		return e.err()
	case ch != nil && ch.IsClosed() && ch.reason() != nil:
		return refusalOf(ch.reason())
	}
	return refusalOf(err)
}

func (e *remote) close() {
	e.unwatch()
	// An orderly close has the peer act on the last acks. What it sends meanwhile is dropped.
	e.drop()
	timer := time.AfterFunc(stopGrace, func() { e.cut(errHungUp) })
	defer timer.Stop()
	if e.consuming != nil {
		_ = e.consuming.Close() // at worst some messages come twice
	}
	_ = e.conn.Close() // likewise
	e.cut(errHungUp)
	e.running.Wait()
}

// drop lets go of all that the end holds, and of all that is still to arrive.
func (e *remote) drop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.arrived, e.dropping = nil, true
	e.hold(-e.held.Load())
}

func (e *remote) subscribe(s subscription) error {
	tag := cmp.Or(s.tag, "settmq-"+rand.Text())
	var deliveries <-chan amqp.Delivery
	err := e.call(&e.consuming, func(ch *amqp.Channel) (err error) {
		if err = ch.Qos(s.prefetch, 0, false); err == nil {
			deliveries, err = ch.Consume(s.queue, tag, false, false, false, false, tableOut(s.arguments))
		}
		return err
	})
	if err != nil {
		return err
	}
	e.tag = tag
	e.mu.Lock()
	e.busy, e.cancelled = 1, false
	e.mu.Unlock()
	ch := e.consuming
	e.running.Go(func() { e.receive(ch, deliveries) })
	return nil
}

// receive empties the library's buffer, which has no bound, into one that stops the socket.
func (e *remote) receive(ch *channel, deliveries <-chan amqp.Delivery) {
	for d := range deliveries {
		l := letterOf(&d)
		e.unclaimed.Store(0)
		e.mu.Lock()
		if !e.dropping {
			e.arrived = append(e.arrived, l)
			e.hold(l.bytes)
		}
		e.mu.Unlock()
		signal(e.stir)
	}
	e.mu.Lock()
	asked := e.cancelled || e.dropping
	e.mu.Unlock()
	if !asked || ch.IsClosed() {
		e.fail(e.explain(ch, errCancelled))
	}
	e.finish()
}

func (e *remote) finish() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.busy--
	signal(e.stir)
}

// cancel does not wait, since its answer comes after letters that the link has yet to make room for.
func (e *remote) cancel() {
	tag, ch := e.tag, e.consuming
	if tag == "" {
		return
	}
	e.tag = ""
	e.mu.Lock()
	e.busy, e.cancelled = e.busy+1, true
	e.mu.Unlock()
	e.running.Go(func() {
		if err := e.patiently(func() error { return ch.Cancel(tag, false) }); err != nil {
			e.fail(e.explain(ch, err))
		}
		e.finish()
	})
}

func (e *remote) idle() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.busy == 0 && len(e.arrived) == 0
}

// take gives nothing while a cancel is under way, unless its answer needs the room. Acks could
// overtake the cancel, and each would bring another letter that is not wanted.
func (e *remote) take(most int) []letter {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.cancelled && e.busy > 0 && !e.full() {
		return nil
	}
	return cut(&e.arrived, most)
}

func (e *remote) ack(letters []letter, whole bool) (err error) {
	var bytes int64
	for i := range letters {
		bytes += letters[i].bytes
		if err == nil && (!whole || i == len(letters)-1) {
			err = e.patiently(func() error { return e.consuming.Ack(letters[i].tag, whole) })
		}
	}
	e.hold(-bytes)
	if err != nil {
		e.fail(e.explain(e.consuming, err))
	}
	return e.err()
}

var errNacked = errors.New("it has refused a message, as it does if a queue is full or unavailable")

func (e *remote) send(letters []letter) error {
	if e.publishing == nil || e.publishing.IsClosed() {
		if err := e.call(&e.publishing, func(ch *amqp.Channel) error { return ch.Confirm(false) }); err != nil {
			return err
		}
		e.returns = e.publishing.NotifyReturn(make(chan amqp.Return, maxBatch))
	}
	defer e.link.whileSlow(e.whySlow)()
	confirms := make([]*amqp.DeferredConfirmation, len(letters))
	var err error
	e.gather(func() {
		for i := 0; i < len(letters) && err == nil; i++ {
			if l := &letters[i]; !l.sent {
				confirms[i], err = e.publishing.PublishWithDeferredConfirm(l.exchange, l.key, l.forQueue, false, publishingOf(l))
			}
		}
	})
	for _, c := range confirms {
		if c == nil {
			continue
		}
		select {
		case <-c.Done():
		case <-e.failed:
		}
		if !c.Acked() {
			err = cmp.Or(err, errNacked)
		}
	}
	e.unclaimed.Store(0)
	// A return comes before its confirm, and does not say which letter it is.
	if len(e.returns) > 0 {
		for len(e.returns) > 0 {
			<-e.returns
		}
		return errNoQueue
	}
	for i, c := range confirms {
		if c != nil {
			letters[i].sent = c.Acked()
		}
	}
	return cmp.Or(e.err(), e.explain(e.publishing, err))
}

func (e *remote) whySlow() (State, string) {
	if reason := e.blockage.Load(); reason != nil && *reason != "" {
		return Blocked, "the destination blocks publishers: " + *reason
	}
	return Flow, fmt.Sprintf("the destination has not confirmed for more than %v", slowConfirms)
}
