package session

import (
	"encoding/json"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/vhost"
)

// The values that MQTT needs of the core.
type (
	Epoch      = commit.Epoch
	MQTTClient = vhost.MQTTClient
	MQTTExtra  = vhost.MQTTExtra
	MQTTAcks   = vhost.MQTTAcks
	MQTTLeave  = vhost.MQTTLeave
)

// MQTTShareArgument marks the queue of a shared subscription.
const MQTTShareArgument = vhost.MQTTShareArgument

// MQTTQueue is vhost.MQTTQueue.
func MQTTQueue(owner, suffix string) string { return vhost.MQTTQueue(owner, suffix) }

// MQTTQueues is vhost.MQTTQueues.
func MQTTQueues(clientID string) [2]string { return vhost.MQTTQueues(clientID) }

// NewClientID returns an identifier for a client that has brought none.
func NewClientID() string { return vhost.GenerateName("") }

// MappedVHost returns what a global parameter that is a JSON object has under a key, or "".
func (b *Broker) MappedVHost(parameter, key string) string {
	if b.carrier != nil {
		return b.carrier.text(carry.MappedVHost, &carry.Ask{Name: parameter, Text: key})
	}
	var mapping map[string]string
	_ = json.Unmarshal(b.config.Registry.Parameters()[parameter], &mapping) // the entries that are strings are read all the same
	return mapping[key]
}

// HasVHost reports whether there is a vhost of that name.
func (b *Broker) HasVHost(name string) bool {
	if b.carrier != nil {
		_, has, err := b.carrier.ask(carry.HasVHost, &carry.Ask{Name: name})
		return has || err != nil // with no leader, Open says so
	}
	return b.config.Registry.VHost(name) != nil
}

// MQTT is a channel that holds the session of an MQTT client; see vhost.MQTTSession. That
// protocol answers each message on its own, so it keeps its own run and its own answers,
// and learns here for which commit they have to wait.
type MQTT struct {
	*Channel
	state mqttCore
}

// AttachMQTT reports whether an earlier session goes on. Detach has to follow.
func (ch *Channel) AttachMQTT(c MQTTClient) (m MQTT, present bool, err error) {
	state, present, err := ch.session.core.attachMQTT(ch, c)
	return MQTT{ch, state}, present, err
}

// Attached reports whether AttachMQTT has succeeded.
func (m MQTT) Attached() bool { return m.state != nil }

// Leave gives up the session, after Session.Close.
func (m MQTT) Leave(l MQTTLeave) { m.state.leave(l) }

// Entrust has a cluster's leader take leave in the connection's place, should its node be
// lost. A single node does not call the function.
func (m MQTT) Entrust(leave func() MQTTLeave) { m.state.entrust(leave) }

// Stored reports whether the session outlasts a restart.
func (m MQTT) Stored() bool { return m.state.Stored() }

// Received reports whether a QoS 2 message of the client's has been published and not released.
func (m MQTT) Received(id uint16) bool { return m.state.Received(id) }

// ReceivedCount returns how many those are.
func (m MQTT) ReceivedCount() int { return m.state.ReceivedCount() }

// InFlight returns what the last connection has left of the broker's QoS 2 messages: the
// identifiers that wait for PUBCOMP, and the sequence numbers that wait for PUBREC.
func (m MQTT) InFlight() (released []uint16, unreceived []uint64) {
	return m.state.inFlight()
}

// Bindings returns those that lead to a queue, oldest first, and whether that exists.
func (m MQTT) Bindings(queue string) ([]BindingDefinition, bool) {
	return m.state.bindings(queue)
}

// DeclareOwnQueue declares one of the session's two queues, which lasts as long as that.
func (m MQTT) DeclareOwnQueue(name string, arguments field.Table) error {
	return m.state.declareOwnQueue(name, arguments)
}

// CheckTopic refuses a key of any length that the user may not publish or bind with.
func (m MQTT) CheckTopic(right auth.Right, exchange, key string) error {
	return m.session.intake.CheckTopic(right, exchange, key)
}

// Shares returns what Join was given, by queue.
func (m MQTT) Shares() map[string]field.Table { return m.state.Shares() }

// Join makes the session a member of a shared subscription, before its queue is declared.
func (m MQTT) Join(queue string, subscription field.Table) error {
	return m.state.join(queue, subscription)
}

// Unjoin undoes Join. The queue goes with its last member.
func (m MQTT) Unjoin(queue string) { m.state.unjoin(queue) }

// Replay is vhost.MQTTSession.Replay.
func (m MQTT) Replay(queue, filter, from string) (next string, err error) {
	return m.state.replay(queue, filter, from)
}

// PublishRun publishes the first n messages of a run, and reports whether acknowledging
// them has to wait for a commit. If that is not all, err says why the next was not: ErrNoRoom,
// or the limit on retained messages.
func (m MQTT) PublishRun(run []Publication, extras []MQTTExtra) (n int, stored bool, err error) {
	stored, n, err = m.state.publish(run, extras)
	for i := range n {
		if run[i].Blocked {
			n, err = i, ErrNoRoom
			break
		}
	}
	m.counts.published.Add(vhost.TrafficOfRun(run[:n]))
	return n, stored, err
}

// Acknowledge settles deliveries and moves the identifiers of QoS 2 on, all in one commit.
func (m MQTT) Acknowledge(tags []uint64, acks *MQTTAcks) {
	s := m.session
	s.mu.Lock()
	taken := m.takeTags(s.taken[:0], tags, Ack)
	s.mu.Unlock()
	s.receipts = appendReceipts(s.receipts[:0], taken)
	m.state.acknowledge(s.receipts, acks)
	clear(s.receipts)
	s.keepScratch(taken)
}

// AckOnceWritten settles a delivery that the client will not acknowledge, after the next
// write. It needs the mutex.
func (m MQTT) AckOnceWritten(d *Delivery) {
	if d.Consumer.NoAck {
		return
	}
	var one [1]delivered
	if taken, known := m.unacked.take(one[:0], d.Tag, false); known {
		b := m.session.openPending()
		b.autoAcked = append(b.autoAcked, taken[0].receipt)
		m.counts.taken.Acked++
	}
}

// CountConfirms counts publishes that have been acknowledged. It needs the mutex.
func (m MQTT) CountConfirms(n int) { m.confirms.published += uint64(n) }

// AskForCommit starts a commit of every change so far.
func (s *Session) AskForCommit() Epoch { return s.core.askForCommit() }

// AwaitCommit returns once every change so far is synced.
func (s *Session) AwaitCommit() error { return s.core.awaitCommit() }

// Committed reports whether a commit is done, and otherwise has the writer woken when it
// is. It needs the mutex.
func (s *Session) Committed(e Epoch) bool {
	if s.core.committed(e) {
		return true
	}
	s.wakeAfter(e)
	return false
}
