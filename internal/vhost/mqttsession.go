package vhost

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/packetid"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/retained"
)

// mqttSessionBytes is what a session that outlasts its connection counts for, without its
// names and its will.
const mqttSessionBytes = 768

// mqttState is what a vhost keeps for MQTT.
type mqttState struct {
	retained *retained.Store
	// retaining is held, outside the gate, from routing a message until it is retained, and
	// from finding retained messages until they are enqueued. So a new subscription neither
	// misses a topic's last message nor gets an older one after it.
	retaining sync.Mutex
	orphans   clock.Timer

	// Guarded by the vhost's lock.
	sessions map[string]*MQTTSession // by client identifier
	members  map[string]int          // of each shared subscription, by its queue
}

// MQTTSession is what MQTT calls a session: the state of one client identifier, which may
// outlast a connection. Its messages are in two ordinary queues, and its subscriptions are
// their bindings. This is the rest.
//
// It has one holder at a time: a connection, or its own timer. Only the holder uses it, and
// makes changes inside the gate, so the committer can read it with no lock.
type MQTTSession struct {
	vhost    *VHost
	clientID string
	timer    clock.Timer

	// Guarded by the vhost's lock.
	holder  *holder
	user    string // who connected last
	counted int64  // in the quota

	id      uint64 // of its record; 0 until it has had one
	stored  bool   // it has a record, and durable queues
	queues  int    // how many of those it has had
	touched bool
	expiry  time.Duration
	ends    clock.Time // 0 while it is connected
	will    message.Message
	willDue clock.Time
	shares  map[string]field.Table // by queue

	// received has the client's QoS 2 messages from PUBLISH to PUBREL, and released the
	// broker's from PUBREC to PUBCOMP.
	received, released packetid.Set
	// unreceived has the sequence numbers of the broker's by identifier, from before PUBLISH to PUBREC.
	unreceived map[uint16]uint64
}

type holder struct {
	yield func() // nil for one that is done in a moment
	done  chan struct{}
}

// MQTTQueue returns RabbitMQ's name for a queue of a session. What a name cannot hold is hashed.
func MQTTQueue(owner, suffix string) string {
	const prefix, longest = "mqtt-subscription-", 233
	if n := longest + len("qos0") - len(suffix); len(owner) > n || withoutNewlines(owner) != owner {
		sum := sha256.Sum256([]byte(owner))
		owner = withoutNewlines(strings.ToValidUTF8(owner[:min(len(owner), n-2*len(sum))], "")) + hex.EncodeToString(sum[:])
	}
	return prefix + owner + suffix
}

// MQTTQueues returns the queues of a client's subscriptions with QoS 0, and with more.
func MQTTQueues(clientID string) [2]string {
	return [2]string{MQTTQueue(clientID, "qos0"), MQTTQueue(clientID, "qos1")}
}

// MQTTClient is a connection that asks for its session.
type MQTTClient struct {
	ID         string
	CleanStart bool
	// Expiry is how long the session outlasts the connection.
	Expiry time.Duration
	// Bytes is what the connection keeps of its CONNECT.
	Bytes int64
	// Yield ends the connection when another takes over. It is called with no lock held.
	Yield func()
	// ExactlyOnce returns the tags of its unsettled deliveries with QoS 2, for a cluster's next
	// leader. It is called under the session's mutex.
	ExactlyOnce func() []uint64
}

// AttachMQTT gives a connection its session, once the last one to have it has ended, and
// reports whether an earlier session goes on. Sync comes before the answer.
func (a *Access) AttachMQTT(c MQTTClient) (s *MQTTSession, present bool, err error) {
	v := a.vhost
	a.intake.SetClientID(c.ID)
	if err := a.checkMQTTSession(c); err != nil {
		return nil, false, err
	}
	if err := a.op.Client.Check(quota.Clients, c.Bytes, "open a connection"); err != nil {
		return nil, false, err
	}
	a.addClientBytes(c.Bytes)

	s = v.holdMQTTSession(c.ID, c.Yield)
	// Whoever had it meanwhile may have left more than the first look found.
	if err := a.checkMQTTSession(c); err != nil {
		s.letGo()
		return nil, false, err
	}
	now := v.registry.Env.Clock.Now()
	over := c.CleanStart || (s.ends != 0 && s.ends <= now)
	if !s.will.IsZero() && (over || s.willDue <= now) {
		s.publishWill(a)
	}
	room := a.admit(mqttSessionBytes+int64(len(c.ID)), c.Expiry > 0)
	err = a.change(func(v *VHost) error {
		// Queues alone are a session too, as imported from RabbitMQ. One that has lost a queue is
		// not, so that its client subscribes again.
		queues := len(s.durableQueues())
		a.needsSync = s.stored || queues > 0
		present = a.needsSync && !over && queues >= s.queues
		if c.Expiry > 0 && !a.needsSync {
			if err := room.check("keep the session of an MQTT client"); err != nil {
				return err
			}
		}
		if !present {
			s.end(&a.op)
		}
		s.stored, s.queues = present || c.Expiry > 0, len(s.durableQueues())
		s.user, s.expiry, s.ends, s.will = a.storedName(), c.Expiry, 0, message.Message{}
		a.needsSync = a.needsSync || s.stored
		s.changed()
		return nil
	})
	if err != nil {
		s.letGo()
		return nil, false, err
	}
	return s, present, nil
}

// checkMQTTSession keeps a user from ending or reading a session whose queues are not its
// own to use, and from inheriting subscriptions that it could not have made.
func (a *Access) checkMQTTSession(c MQTTClient) error {
	v := a.vhost
	v.mu.RLock()
	s := v.mqtt.sessions[c.ID]
	inherits := !c.CleanStart && (s == nil || s.user == "" || s.user != a.storedName())
	v.mu.RUnlock()
	for _, name := range MQTTQueues(c.ID) {
		if v.Queue(name) == nil {
			continue
		}
		if err := a.User().Check(auth.Configure, a.queueResource(name)); err != nil {
			return err
		}
		if !inherits {
			continue
		}
		for _, b := range v.BindingsTo(name, false) {
			if err := a.intake.CheckTopic(auth.Read, b.Source.Name, b.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *VHost) holdMQTTSession(clientID string, yield func()) *MQTTSession {
	for {
		v.mu.Lock()
		s := v.mqtt.sessions[clientID]
		if s == nil {
			s = v.newMQTTSession(clientID)
		}
		other := s.holder
		if other == nil {
			s.holder = &holder{yield, make(chan struct{})}
		}
		v.mu.Unlock()
		if other == nil {
			return s
		}
		if other.yield != nil {
			other.yield()
		}
		<-other.done
	}
}

func (v *VHost) newMQTTSession(clientID string) *MQTTSession {
	s := &MQTTSession{vhost: v, clientID: clientID}
	s.timer.Fire = s.tick
	v.mqtt.sessions[clientID] = s
	return s
}

// letGo ends the hold, and has the timer see to what is left to do.
func (s *MQTTSession) letGo() {
	v := s.vhost
	v.mu.Lock()
	defer v.mu.Unlock()
	close(s.holder.done)
	s.holder = nil
	if !v.deleted && (s.stored || !s.will.IsZero()) {
		s.arm()
		return
	}
	v.registry.Env.Clock.Stop(&s.timer)
	delete(v.mqtt.sessions, s.clientID)
}

func (s *MQTTSession) arm() {
	at := s.ends
	if !s.will.IsZero() {
		at = s.willDue
	}
	s.vhost.registry.Env.Clock.Set(&s.timer, at)
}

// MQTTLeave is what a connection leaves behind.
type MQTTLeave struct {
	Expiry time.Duration
	// Will, if not zero, has been accepted, and is published after WillDelay unless the
	// session is resumed first. The delay is no longer than Expiry.
	Will      message.Message
	WillDelay time.Duration
}

// Detach ends a connection's hold, after Access.Close.
func (s *MQTTSession) Detach(a *Access, l MQTTLeave) {
	_ = a.change(func(*VHost) error { // a vhost that is deleted needs nothing more
		s.expiry, s.ends = l.Expiry, a.op.Now.Add(l.Expiry)
		s.will, s.willDue = l.Will, a.op.Now.Add(l.WillDelay)
		s.changed()
		return nil
	})
	s.doWhatIsDue(a)
	s.shedWill(a)
	s.letGo()
}

func (s *MQTTSession) tick() {
	v := s.vhost
	v.mu.Lock()
	free := s.holder == nil && v.mqtt.sessions[s.clientID] == s && !v.registry.handsOver()
	if free {
		s.holder = &holder{done: make(chan struct{})}
	}
	user := s.user
	v.mu.Unlock()
	if free {
		s.doWhatIsDue(&Access{registry: v.registry, vhost: v, userName: user, op: queue.Op{Env: v.registry.Env}})
		s.letGo()
	}
}

func (s *MQTTSession) doWhatIsDue(a *Access) {
	now := a.registry.Env.Clock.Now()
	s.publishDueWill(a, now)
	if s.ends <= now {
		_ = a.change(func(*VHost) error { // as in Detach
			s.end(&a.op)
			return nil
		})
	}
}

// durableQueues needs the vhost's lock.
func (s *MQTTSession) durableQueues() (queues []*queue.Queue) {
	for _, name := range MQTTQueues(s.clientID) {
		if q := s.vhost.queues[name]; q != nil && q.Lasting() {
			queues = append(queues, q)
		}
	}
	return queues
}

// end forgets all but a will that has yet to be published. It needs the gate and the vhost's lock.
func (s *MQTTSession) end(op *queue.Op) {
	for _, q := range s.durableQueues() {
		_, _ = s.vhost.deleteQueue(op, q, queue.Condition{}) // with no condition it cannot fail
	}
	for name := range s.shares {
		s.leave(op, name)
	}
	s.received, s.released, s.unreceived = packetid.Set{}, packetid.Set{}, nil
	s.touch()
	s.stored, s.queues = false, 0
	s.recount()
}

// changed needs the gate and the vhost's lock.
func (s *MQTTSession) changed() {
	s.touch()
	s.recount()
}

// touch has the next commit store the session as it is then. It needs the gate.
func (s *MQTTSession) touch() {
	if !s.stored || s.touched {
		return
	}
	if s.id == 0 {
		s.id = s.vhost.registry.ids.next()
	}
	s.touched = true
	s.vhost.committer().Touch(s)
	s.vhost.committer().Grow(commit.KeyBytes + s.cost())
}

func (s *MQTTSession) cost() int64 {
	bytes := int64(s.will.Size())
	if s.stored || !s.will.IsZero() {
		ids := min(s.received.Len(), 1024) + min(s.released.Len(), 1024)
		bytes += int64(mqttSessionBytes + len(s.clientID) + 16*ids + 40*len(s.unreceived)) // a slot of a half-empty map
	}
	for name, subscription := range s.shares {
		bytes += shareCost(name, subscription)
	}
	return bytes
}

// recount needs the vhost's lock.
func (s *MQTTSession) recount() {
	if s.vhost.deleted {
		return
	}
	bytes := s.cost()
	s.vhost.tenant.Add(quota.Topology, bytes-s.counted)
	s.counted = bytes
}

// Stored reports whether the session outlasts a restart. Its queues are then durable, and
// otherwise exclusive.
func (s *MQTTSession) Stored() bool { return s.stored }

// MQTTBindings returns the bindings that lead to a queue, oldest first, and whether that exists.
func (a *Access) MQTTBindings(name string) (all []BindingDefinition, exists bool) {
	bindings := a.vhost.BindingsTo(name, false)
	slices.SortStableFunc(bindings, func(x, y *Binding) int { return cmp.Compare(x.ID, y.ID) })
	for _, b := range bindings {
		all = append(all, BindingOf(b))
	}
	return all, a.vhost.Queue(name) != nil
}

// DeclareQueue declares one of the session's two queues.
func (s *MQTTSession) DeclareQueue(a *Access, name string, arguments field.Table) error {
	_, err := a.DeclareQueue(QueueDeclaration{Name: name, Durable: true, Exclusive: !s.stored, Arguments: arguments})
	if err != nil || !s.stored {
		return err
	}
	return a.change(func(*VHost) error {
		s.queues = len(s.durableQueues())
		s.touch()
		return nil
	})
}
