package session

import (
	"slices"

	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/vhost"
)

func (h *hosted) doOfMQTT(call *carry.Call, n *carry.Notice) (err error) {
	m, ask, a := h.mqtt, askOf(call), answerIn(n)
	if call.Op == carry.AttachMQTT {
		return h.attachMQTT(call, n)
	}
	if !m.Attached() {
		return errMalformed
	}
	switch op := call.Op; {
	case op == carry.Acknowledge && ask.MQTT != nil:
		h.acknowledge(call)
	case op == carry.EntrustMQTT && ask.MQTT != nil:
		h.ifLost = ask.MQTT.Leave
	case op == carry.InFlight:
		a.MQTT = new(carry.MQTT)
		a.MQTT.Released, a.MQTT.Unreceived = m.InFlight()
	case op == carry.MQTTBindings:
		a.Bindings, n.Flag = m.Bindings(ask.Name)
	case op == carry.DeclareOwnQueue:
		return h.durably(func() error { return m.DeclareOwnQueue(ask.Name, ask.Table) })
	case op == carry.Join:
		return h.durably(func() error { return m.Join(ask.Name, ask.Table) })
	case op == carry.Unjoin:
		return h.durably(func() error {
			m.Unjoin(ask.Name)
			return nil
		})
	case op == carry.Replay:
		return h.durably(func() (err error) {
			a.Text, err = m.Replay(ask.Name, ask.Text, ask.From)
			return err
		})
	default:
		return errMalformed
	}
	return nil
}

// holdMQTT gives the session that of an MQTT client.
func (h *hosted) holdMQTT(call *carry.Call) (present bool, err error) {
	ch, asked := h.session.channels[call.Channel], askOf(call).MQTT
	if ch == nil || asked == nil || h.mqtt.Attached() {
		return false, errMalformed
	}
	client := asked.Client
	client.Yield = func() { h.notify(&carry.Notice{Kind: carry.Yield}) }
	h.ifLost = asked.Leave
	h.mqtt, present, err = ch.AttachMQTT(client)
	return present, err
}

func (h *hosted) attachMQTT(call *carry.Call, n *carry.Notice) (err error) {
	if err = h.awaitGathering(); err != nil {
		return err
	}
	if n.Flag, err = h.holdMQTT(call); err != nil {
		return err
	}
	state := h.mqtt.state.(localMQTT)
	n.Answer.MQTT = &carry.MQTT{Stored: state.Stored(), Received: slices.Collect(state.AllReceived()), Shares: sharesTable(state.Shares())}
	return h.core.Sync()
}

// resumeMQTT is part of open. Only a session that is stored has anything to be found.
func (h *hosted) resumeMQTT(call *carry.Call) error {
	present, err := h.holdMQTT(call)
	if err != nil {
		return err
	}
	had := call.Ask.MQTT
	if present != had.Stored {
		return vhost.ErrBereft
	}
	for _, share := range had.Shares {
		subscription, _ := share.Value.AsTable()
		if err := h.mqtt.Join(share.Name, subscription); err != nil {
			return err
		}
	}
	return nil
}

func (h *hosted) acknowledge(call *carry.Call) {
	var tags []uint64
	if len(call.Settlements) > 0 {
		tags = call.Settlements[0].Tags
	}
	h.mqtt.Acknowledge(tags, &call.Ask.MQTT.Acks)
	if awaitsCommit(&call.Ask.MQTT.Acks, h.mqtt.Stored()) {
		h.tellCommitted(h.core.askForCommit(), call.Serial)
	}
}
