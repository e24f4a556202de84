package session

import (
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// local is the core of a session whose queues are in this process.
type local struct {
	*vhost.Access // nil until open

	session  *Session
	env      *queue.Env
	writerOp queue.Op
}

func newLocal(s *Session) *local {
	env := s.broker.config.Registry.Env
	return &local{session: s, env: env, writerOp: queue.Op{Env: env}}
}

func (l *local) open(user *auth.User, vhost string) (*vhost.Intake, error) {
	return l.enter(l.session.broker.config.Registry.Connect(user, vhost, listing{l.session}))
}

func (l *local) enter(access *vhost.Access, err error) (*vhost.Intake, error) {
	if err != nil {
		return nil, err
	}
	l.Access = access
	access.Opened()
	return access.Intake(), nil
}

func (l *local) renew(token string) (*auth.User, error) {
	if l.User().Token == nil {
		return nil, nil
	}
	user, err := l.session.broker.config.Backends.Tokens.Verify(token, l.session.Now())
	if err != nil {
		return nil, err
	}
	return user, l.Renew(user)
}

func (l *local) close()   { l.Close() }
func (*local) free()      {}
func (*local) inputCame() {}
func (*local) tidy()      {}

func (l *local) recheck() (failures []Failure) {
	for _, ch := range l.session.channels {
		for _, consumer := range ch.consumerList() {
			if err := l.CheckConsumer(consumer); err != nil {
				failures = append(failures, Failure{ch.number, err})
				break
			}
		}
	}
	return failures
}

func (l *local) overdue() []Failure { return l.session.findOverdue() }

func (l *local) openChannel(ch *Channel, add func()) error {
	return l.AdmitChannel(func() {
		add()
		l.EmitChannel(ch.number, true)
	})
}

func (l *local) releaseChannel(ch *Channel) { l.EmitChannel(ch.number, false) }
func (l *local) closeChannel(*Channel)      { l.ChannelClosed() }

func (l *local) publish(run *publishRun) bool { return l.Publish(run.publications) }

func (l *local) commit(_ *Channel, tx *transaction) error {
	return l.Commit(tx.publications, tx.settlements)
}

func (l *local) throttle()               { l.env.Committer.Throttle() }
func (l *local) awaitCommit() error      { return l.env.Committer.Flush() }
func (l *local) askForCommit() Epoch     { return l.env.Committer.Sync() }
func (l *local) committed(e Epoch) bool  { return l.env.Committer.Done(e) }
func (l *local) wakeWriterAfter(e Epoch) { l.env.Committer.Notify(e, l.session.wakeWriter) }

func (l *local) subscribe(ch *Channel, name string, sub Subscription) (*Consumer, error) {
	sub.Filters = nil // the selector says it all
	return l.Subscribe(name, sub, ch.limiter)
}

func (l *local) start(c *Consumer) { l.Start(c) }

func (l *local) stop(consumers ...*Consumer) {
	for _, c := range consumers {
		l.Stop(c)
	}
}

func (l *local) cancel(consumers ...*Consumer) {
	for _, c := range consumers {
		l.Cancel(c)
	}
}

// operate runs do as one operation.
func (l *local) operate(do func(*queue.Op)) {
	op := l.Op()
	op.Begin()
	defer op.End()
	do(op)
}

func (l *local) grant(c *Consumer, g Grant) { l.operate(func(op *queue.Op) { c.Grant(op, g) }) }

func (l *local) sharePrefetch(ch *Channel, n int) {
	l.operate(func(op *queue.Op) { ch.limiter.SetPrefetch(op, n) })
}

func (*local) pause(ch *Channel, paused bool) {
	if paused {
		ch.limiter.Pause()
	} else {
		ch.limiter.Unpause()
	}
}

func (l *local) resume(ch *Channel) { l.operate(ch.limiter.Resume) }

// crowdedGets is how many messages a connection may hold and still get more, while the
// broker has too many out. A consumer waits instead.
const crowdedGets = 16 << 10

func (l *local) get(ch *Channel, name string, noAck bool) (d Delivery, left int, err error) {
	s := l.session
	if !noAck && l.env.Blocks.TooManyRefs() && s.unackedInAll() >= crowdedGets {
		return d, 0, reply.PreconditionFailed.Errorf("the connection holds %d unacknowledged messages, which is the limit "+
			"while the broker's memory for them is used up", s.unackedInAll())
	}
	d, left, err = l.GetCharged(name, noAck, s.outbox)
	if err == nil && d.Message.IsZero() {
		q := l.VHost().Queue(name)
		s.mu.Lock()
		defer s.mu.Unlock()
		ch.counts.taken.GotEmpty++
		if q != nil {
			s.takenFrom.From(q).GotEmpty++
		}
	}
	return d, left, err
}

func (l *local) settle(s queue.Settlement) { l.Op().ApplyInSteps(s) }

func (l *local) undeliver(unsent []Delivery) { l.operate(func(op *queue.Op) { op.Undeliver(unsent) }) }

func (l *local) take(spare []Delivery) ([]Delivery, Epoch) {
	return l.session.outbox.Take(l.env.Committer, spare)
}

func (l *local) withdraw(pick func(*Consumer) bool) []Delivery {
	return l.session.outbox.Withdraw(pick)
}

func (l *local) noteConsumer(c *Consumer, begun bool) { l.EmitConsumer(c, begun) }

func (l *local) noteDelivery(ch *Channel, d *Delivery) {
	ch.counts.taken.CountDelivery(d.Consumer, d.Redelivered)
	l.session.takenFrom.From(d.Consumer.Source()).CountDelivery(d.Consumer, d.Redelivered)
	if l.Traced() {
		l.TraceDelivery(d, ch.number)
	}
}

func (l *local) written(w Write, autoAcked []queue.Receipt, refill bool) {
	outbox := l.session.outbox
	refill = outbox.Written(w.bytes) && refill
	if len(autoAcked) > 0 || refill {
		op := &l.writerOp
		op.Begin()
		op.Settle(autoAcked, Ack)
		if refill {
			outbox.Refill(op)
		}
		op.End()
	}
	if outbox.Refilled() {
		l.session.client.WakeReader() // a get waits for memory
	}
}

func (l *local) attachMQTT(_ *Channel, c MQTTClient) (mqttCore, bool, error) {
	state, present, err := l.AttachMQTT(c)
	if err != nil {
		return nil, false, err
	}
	return localMQTT{state, l.Access}, present, nil
}

// localMQTT implements mqttCore.
type localMQTT struct {
	*vhost.MQTTSession
	access *vhost.Access
}

func (m localMQTT) inFlight() (released []uint16, unreceived []uint64) {
	for id := range m.Released() {
		released = append(released, id)
	}
	return released, m.Unreceived()
}

func (m localMQTT) bindings(queue string) ([]BindingDefinition, bool) {
	return m.access.MQTTBindings(queue)
}

func (m localMQTT) declareOwnQueue(name string, arguments field.Table) error {
	return m.DeclareQueue(m.access, name, arguments)
}

func (m localMQTT) join(queue string, subscription field.Table) error {
	return m.Join(m.access, queue, subscription)
}

func (m localMQTT) unjoin(queue string) { m.Leave(m.access, queue) }

func (m localMQTT) replay(queue, filter, from string) (string, error) {
	return m.Replay(m.access, queue, filter, from)
}

func (m localMQTT) publish(run []Publication, extras []MQTTExtra) (bool, int, error) {
	return m.Publish(m.access, run, extras)
}

func (m localMQTT) acknowledge(taken []queue.Receipt, acks *MQTTAcks) {
	m.Acknowledge(m.access, taken, acks)
}

func (localMQTT) entrust(func() MQTTLeave) {} // the broker does not outlast this node

func (m localMQTT) leave(l MQTTLeave) { m.Detach(m.access, l) }
