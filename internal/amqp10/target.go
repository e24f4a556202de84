package amqp10

import (
	"github.com/settmq/settmq/internal/wire10"
)

// intake is the broker's end of a link on which the client sends. It is the reader's own.
type intake struct {
	to address
	// relays says that each message has its own address.
	relays       bool
	settleSecond bool

	count, credit uint32
	partial       *partial
	publishing    bool // it is among the connection's
}

// openTarget opens a link on which the client sends.
func (l *link) openTarget(a *wire10.Attach, answer wire10.Attach) (err error) {
	c := l.channel.conn
	l.in = &intake{count: a.InitialDeliveryCount, settleSecond: a.SettleSecond}
	answer.MaxMessageSize = uint64(c.Broker.MaxMessageSize())
	var target wire10.Terminus
	switch {
	case a.Target.Descriptor() == wire10.DescCoordinator:
		l.kind, answer.Target = toCoordinator, coordinator
	case a.Target.IsNull():
		err = wire10.InvalidField.Errorf("the link has no target")
	default:
		if err := target.Decode(a.Target); err != nil {
			return malformed(err)
		}
		err = l.findTarget(&target, a, &answer)
	}
	if err != nil {
		return err
	}
	l.channel.send(answer)
	l.giveCredit()
	return nil
}

func (l *link) findTarget(target *wire10.Terminus, a, answer *wire10.Attach) error {
	c, in := l.channel.conn, l.in
	switch {
	case target.Dynamic:
		if err := l.declareTemporary(dynamicPrefix); err != nil {
			return err
		}
		describeDynamic(target, l.temporary, capabilityTemporary)
		in.to, answer.Target = address{key: l.temporary}, target.As(wire10.DescTarget)
	case !target.Address.Present:
		in.relays = true
		return nil
	case target.Address.Value == managementAddress:
		return l.joinPair(a, answer)
	default:
		to, err := parseAddress(target.Address.Value, target.Capabilities.Has(capabilityTopic))
		if err != nil {
			return err
		}
		in.to = to
	}
	delays, err := c.Session.Nodes().CheckPublish(in.to.exchange)
	if err != nil {
		return err
	}
	if delays {
		answer.Offered = wire10.Symbols("DELAYED_DELIVERY")
	}
	if _, isQueue := in.to.queue(); isQueue {
		return c.ensureQueue(in.to)
	}
	return nil
}
