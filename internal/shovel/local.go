package shovel

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// local is an end on this broker: a session, of which it is the client.
type local struct {
	*health
	links         *Links
	broker        *session.Broker
	at            spec.URI
	name, purpose string
	since         time.Time
	administrator bool
	events        atomic.Uint32
	output        sync.Mutex // the session's

	calls   sync.Mutex // makes its callers the session's one reader, and guards the rest
	session *session.Session
	channel *session.Channel
	tag     string // of the consumer, if there is one
	arrived []letter
	// comesBack, if not nil, tells of a message that would be routed to the link's own source.
	comesBack func(*session.Publication) bool
	// The letters that have left the outbox count as held by the links. Once those hold too much, the
	// last write stays open instead, so that the session pays and is given no more than it can pay for.
	held int64
	open *session.Write
}

func (l *link) openLocal(at spec.URI) (*local, error) {
	broker := l.links.config.Broker
	user, err := userAt(broker, l.parameter.Owner, at)
	if err != nil {
		return nil, err
	}
	e := &local{
		health: newHealth(), links: l.links, broker: broker, at: at, purpose: l.title, since: time.Now(), administrator: user.HasTag(auth.Administrator),
		name: fmt.Sprintf("<link %d>", l.links.sessions.Add(1)),
	}
	e.session = broker.NewSession(e, &e.output)
	if err = e.session.Open(user, at.VHost); err == nil {
		e.channel, err = e.session.OpenChannel(1)
	}
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

// These implement session.Client.

func (e *local) Close(reason error) { e.fail(reason) }
func (e *local) Abort()             { e.fail(errors.New("cut by the broker")) }
func (e *local) WakeReader()        { signal(e.stir) }
func (e *local) WakeWriter()        { signal(e.stir) }
func (e *local) Name() string       { return e.name }

func (e *local) Post(event session.Event) {
	e.events.Or(uint32(event))
	signal(e.stir)
}

func (e *local) Describe() session.Description {
	return session.Description{
		Protocol: "Direct 0-9-1", Local: nowhere{}, Peer: nowhere{}, Since: e.since,
		Properties: field.Table{text("connection_name", e.purpose)},
	}
}

// nowhere is the address of a client that has no socket.
type nowhere struct{}

func (nowhere) Network() string { return "" }
func (nowhere) String() string  { return "internal" }

func (e *local) site() message.Site {
	return message.Site{Cluster: e.broker.ClusterName(), VHost: e.at.VHost}
}

func (e *local) uri() string { return e.at.String() }

// err also attends to the session's events. There is no consumer timeout: what a link holds
// waits for its destination, and would only be taken again.
func (e *local) err() error {
	if events := session.Event(e.events.Swap(0)); events != 0 {
		e.calls.Lock()
		defer e.calls.Unlock()
		if events&session.EventTidy != 0 {
			e.session.Tidy()
		}
		if events&session.EventRecheck != 0 {
			for _, f := range e.session.Recheck() {
				e.fail(f.Err)
			}
		}
	}
	return e.health.err()
}

// close counts nothing against a delivery limit, since it is never a message that makes a link fail.
func (e *local) close() {
	e.calls.Lock()
	defer e.calls.Unlock()
	e.release(false)
	if e.session.IsOpen() {
		e.session.Close(session.Untried, false)
	}
	e.session.Free()
}

func (e *local) subscribe(s subscription) error {
	e.calls.Lock()
	defer e.calls.Unlock()
	tag, err := e.channel.ConsumerTag(s.tag)
	if err != nil {
		return err
	}
	e.channel.SetPrefetch(s.prefetch)
	if err := e.channel.Subscribe(s.queue, session.Subscription{Tag: tag, Arguments: s.arguments}, func() {}); err != nil {
		return err
	}
	e.tag = tag
	return nil
}

func (e *local) cancel() {
	e.calls.Lock()
	defer e.calls.Unlock()
	e.channel.Cancel(e.tag, func() {})
	e.tag = ""
}

func (e *local) idle() bool {
	e.calls.Lock()
	defer e.calls.Unlock()
	return e.tag == "" && len(e.arrived) == 0
}

func (e *local) take(most int) []letter {
	e.calls.Lock()
	defer e.calls.Unlock()
	if len(e.arrived) == 0 {
		for more := true; more && len(e.arrived) < most && e.held < windowBytes/2; {
			more = e.emptyOutbox()
		}
	}
	return cut(&e.arrived, most)
}

// letGo says that the link no longer holds the letters that it has taken.
func (e *local) letGo() {
	e.calls.Lock()
	defer e.calls.Unlock()
	if len(e.arrived) == 0 {
		e.release(true)
	}
}

func (e *local) release(refill bool) {
	e.links.held.Add(-e.held)
	if e.open != nil {
		e.session.EndWrite(*e.open, refill)
	}
	e.held, e.open = 0, nil
}

// cut takes the first letters of a list.
func cut(list *[]letter, most int) []letter {
	n := min(most, len(*list))
	first, rest := (*list)[:n:n], (*list)[n:]
	if len(rest) == 0 {
		rest = nil
	}
	*list = rest
	return first
}

// emptyOutbox does the work of a connection's writer, and reports whether it may get more by doing so again.
func (e *local) emptyOutbox() (more bool) {
	bytes := 0
	e.output.Lock()
	due := e.session.Deliveries()
	if e.arrived == nil && len(due) > 0 {
		e.arrived = make([]letter, 0, len(due))
	}
	for i := range due {
		d, m := &due[i], due[i].Message
		if m.IsZero() {
			e.fail(errCancelled)
			continue
		}
		var own []byte
		e.arrived = append(e.arrived, letter{
			exchange: m.Exchange(), key: m.RoutingKey(), properties: d.Properties(&own), body: m.Body(), native: m.Native(),
			redelivered: d.Redelivered, vouched: true, tag: d.Tag,
		})
		bytes += m.Size()
	}
	clear(due)
	write := e.session.BeginWrite(bytes)
	e.output.Unlock()
	if bytes > 0 && e.links.holdTooMuch() {
		e.open = new(write)
		return false
	}
	e.held += int64(bytes)
	e.links.held.Add(int64(bytes))
	e.session.EndWrite(write, true)
	return bytes > 0
}

func (e *local) ack(letters []letter, whole bool) error {
	e.calls.Lock()
	defer e.calls.Unlock()
	if whole {
		letters = letters[len(letters)-1:]
	}
	tags := make([]session.Tags, len(letters))
	for i := range letters {
		tags[i] = session.Tags{Tag: letters[i].tag, Multiple: whole}
	}
	return e.channel.Settle(tags, session.Ack)
}

func (e *local) send(letters []letter) error { return e.transfer(letters, nil) }

var errFull = errors.New("a queue is full")

// transfer sends all the letters or none. If they are the oldest that from holds, it acknowledges
// them there in the same commit, and so need not wait for that.
func (e *local) transfer(letters []letter, from *local) error {
	e.calls.Lock()
	defer e.calls.Unlock()
	if alarm := e.broker.Alarm(); alarm != "" {
		return &session.BlockedError{Alarm: alarm}
	}
	run, err := e.accept(letters)
	if err != nil {
		return err
	}
	if from != nil {
		from.calls.Lock()
		defer from.calls.Unlock()
		err = e.channel.Transfer(run, from.channel, letters[len(letters)-1].tag)
	} else if err = e.channel.Transfer(run, nil, 0); err == nil {
		if err = e.session.Sync(); err != nil {
			e.fail(err)
		}
	}
	if session.QueueWasFull(err) {
		return errFull
	}
	for i := 0; err == nil && i < len(letters); i++ {
		letters[i].sent = true
	}
	return err
}

func (e *local) accept(letters []letter) ([]session.Publication, error) {
	run := make([]session.Publication, 0, len(letters))
	var found string
	for i := range letters {
		l := &letters[i]
		if l.sent {
			continue
		}
		// A queue that is deleted after this takes the letters with it, as if they had been there.
		if l.forQueue && l.key != found {
			if !e.session.Nodes().HasQueue(l.key) {
				return nil, errNoQueue
			}
			found = l.key
		}
		o := session.Offer{
			Exchange: l.exchange, RoutingKey: l.key, Properties: l.properties, Native: l.native,
			BodySize: uint64(len(l.body)), Room: len(l.body), Vouched: l.vouched || e.administrator,
		}
		m, body, err := e.channel.Accept(&o)
		if err != nil {
			return nil, err
		}
		e.channel.EndBody()
		copy(body, l.body)
		run = append(run, session.Publication{Message: m, Destination: o.Destination})
		if e.comesBack != nil && e.comesBack(&run[len(run)-1]) {
			return nil, errLoop
		}
	}
	return run, nil
}

// change returns once what it has done is synced, as a client's call does.
func (e *local) change(do func() error) error {
	e.calls.Lock()
	defer e.calls.Unlock()
	return cmp.Or(do(), e.session.Sync())
}

func (e *local) checkQueue(name string) (status session.QueueStatus, err error) {
	err = e.change(func() (err error) {
		status, err = e.session.CheckQueue(name)
		return err
	})
	return status, err
}

func (e *local) declareQueue(d session.QueueDeclaration) (status session.QueueStatus, err error) {
	err = e.change(func() (err error) {
		status, err = e.session.DeclareQueue(d)
		return err
	})
	return status, err
}

func (e *local) deleteQueue(name string) error {
	return e.change(func() error {
		_, err := e.session.DeleteQueue(name, session.Condition{})
		return err
	})
}

func (e *local) checkExchange(name string) error {
	return e.change(func() error { return e.session.CheckExchange(name) })
}

func (e *local) declareExchange(d session.ExchangeDefinition) error {
	return e.change(func() error {
		_, err := e.session.DeclareExchange(d)
		return err
	})
}

func (e *local) deleteExchange(name string) error {
	return e.change(func() error { return e.session.DeleteExchange(name, false) })
}

func (e *local) bind(b session.BindingDefinition) error {
	return e.change(func() error { return e.session.Bind(b) })
}

func (e *local) unbind(b session.BindingDefinition) error {
	return e.change(func() error { return e.session.Unbind(b) })
}
