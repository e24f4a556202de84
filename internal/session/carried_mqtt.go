package session

import (
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/packetid"
	"github.com/settmq/settmq/internal/queue"
)

// carriedMQTT implements mqttCore. It has a copy of what the protocol asks for each packet.
type carriedMQTT struct {
	core     *carried
	channel  uint16
	client   MQTTClient
	stored   bool
	received packetid.Set
	shares   map[string]field.Table
	ifLost   MQTTLeave
}

func (c *carried) attachMQTT(ch *Channel, client MQTTClient) (mqttCore, bool, error) {
	c.yield.Store(&client.Yield)
	c.intake.SetClientID(client.ID)
	m := &carriedMQTT{core: c, channel: ch.number, client: client, ifLost: MQTTLeave{Expiry: client.Expiry}, shares: map[string]field.Table{}}
	n, err := c.call(&carry.Call{Op: carry.AttachMQTT, Channel: ch.number, Ask: &carry.Ask{MQTT: &carry.MQTT{Client: client, Leave: m.ifLost}}})
	if err != nil {
		return nil, false, err
	}
	found := mqttOf(n)
	m.stored = found.Stored
	for _, id := range found.Received {
		m.received.Add(id)
	}
	for _, share := range found.Shares {
		m.shares[share.Name], _ = share.Value.AsTable()
	}
	c.mqtt = m
	return m, n.Flag, nil
}

func mqttOf(n *carry.Notice) *carry.MQTT {
	if m := answerOf(n).MQTT; m != nil {
		return m
	}
	return new(carry.MQTT)
}

func sharesTable(shares map[string]field.Table) (t field.Table) {
	for name, subscription := range shares {
		t = append(t, field.Field{Name: name, Value: field.Nested(subscription)})
	}
	return t
}

// resumption is what a new leader needs to give the session back to the connection.
func (m *carriedMQTT) resumption() *carry.MQTT {
	client := m.client
	client.CleanStart = false
	return &carry.MQTT{Client: client, Leave: m.ifLost, Stored: m.stored, Shares: sharesTable(m.shares)}
}

func (m *carriedMQTT) Stored() bool                   { return m.stored }
func (m *carriedMQTT) Received(id uint16) bool        { return m.received.Has(id) }
func (m *carriedMQTT) ReceivedCount() int             { return m.received.Len() }
func (m *carriedMQTT) Shares() map[string]field.Table { return maps.Clone(m.shares) }

func (m *carriedMQTT) inFlight() ([]uint16, []uint64) {
	n, _ := m.core.call(&carry.Call{Op: carry.InFlight}) // after a failure the client is closed
	return mqttOf(n).Released, mqttOf(n).Unreceived
}

func (m *carriedMQTT) bindings(queue string) ([]BindingDefinition, bool) {
	n, _ := m.core.call(&carry.Call{Op: carry.MQTTBindings, Ask: &carry.Ask{Name: queue}}) // after a failure the client is closed
	return answerOf(n).Bindings, n.Flag
}

func (m *carriedMQTT) declareOwnQueue(name string, arguments field.Table) error {
	_, err := m.core.ask(carry.DeclareOwnQueue, carry.Ask{Name: name, Table: arguments})
	return err
}

func (m *carriedMQTT) join(queue string, subscription field.Table) error {
	_, err := m.core.ask(carry.Join, carry.Ask{Name: queue, Table: subscription})
	if err == nil {
		m.shares[queue] = subscription
	}
	return err
}

func (m *carriedMQTT) unjoin(queue string) {
	_, _ = m.core.ask(carry.Unjoin, carry.Ask{Name: queue}) // after a failure the client is closed
	delete(m.shares, queue)
}

func (m *carriedMQTT) replay(queue, filter, from string) (string, error) {
	a, err := m.core.ask(carry.Replay, carry.Ask{Name: queue, Text: filter, From: from})
	if err != nil {
		return from, err
	}
	return a.Text, nil
}

func (m *carriedMQTT) publish(run []Publication, extras []MQTTExtra) (stored bool, n int, err error) {
	stored, n, err = m.core.publishAll(run, extras, true)
	for i, x := range extras[:n] {
		if x.PacketID != 0 && !run[i].Refused {
			m.received.Add(x.PacketID)
		}
	}
	return stored, n, err
}

// mqttSteps is a run of acknowledgements with steps of QoS 2 among them.
type mqttSteps struct {
	acks  MQTTAcks
	taken []queue.Receipt
}

func (s *mqttSteps) call(serial uint64, l *line) *carry.Call {
	taken, _ := appendSettlement(nil, queue.Settlement{Receipts: s.taken}, l)
	return &carry.Call{Op: carry.Acknowledge, Serial: serial, Settlements: taken, Ask: &carry.Ask{MQTT: &carry.MQTT{Acks: s.acks}}}
}

// awaitsCommit reports whether the next leader would have to be told of the steps. Even a
// session that is not stored has its queues there.
func awaitsCommit(acks *MQTTAcks, stored bool) bool { return stored || len(acks.Pubrec) > 0 }

// acknowledge keeps steps until they are committed, as a run is kept.
func (m *carriedMQTT) acknowledge(taken []queue.Receipt, acks *MQTTAcks) {
	c := m.core
	for _, id := range acks.Pubrel {
		m.received.Remove(id)
	}
	if acks.Empty() {
		c.settle(queue.Settlement{Receipts: taken})
		return
	}
	serial, steps := c.nextSerial(), &mqttSteps{*acks, taken}
	if awaitsCommit(acks, m.stored) {
		steps = &mqttSteps{taken: slices.Clone(taken), acks: MQTTAcks{
			Pubrec: slices.Clone(acks.Pubrec), Pubrel: slices.Clone(acks.Pubrel), Pubcomp: slices.Clone(acks.Pubcomp), Reserve: slices.Clone(acks.Reserve),
		}}
		c.retain(pendingRun{serial: serial, steps: steps})
	}
	if c.line != nil && c.failure == nil && !c.line.isLost() {
		c.exchange(c.line, steps.call(serial, c.line))
	}
}

func (m *carriedMQTT) entrust(leave func() MQTTLeave) {
	ifLost := leave()
	m.core.change(func() *carry.Call {
		m.ifLost = ifLost
		return &carry.Call{Op: carry.EntrustMQTT, Ask: &carry.Ask{MQTT: &carry.MQTT{Leave: ifLost}}}
	})
}

// leave follows the core's close, and like that is not made again.
func (m *carriedMQTT) leave(l MQTTLeave) {
	if c := m.core; c.line != nil && c.failure == nil {
		c.exchange(c.line, &carry.Call{Op: carry.LeaveMQTT, Ask: &carry.Ask{MQTT: &carry.MQTT{Leave: l}}})
	}
}
