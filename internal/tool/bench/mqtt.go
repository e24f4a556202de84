package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/mqtt/packet"
)

// This file is a run over MQTT 3.1.1, for a URL that begins with mqtt or mqtts. A queue is a
// subscriber. Confirms stand for publishing with QoS 1, acks for subscribing with it, and
// persistent messages for sessions that are kept.

const (
	mqttVersion = packet.V311
	packetIDs   = 1<<16 - 1
)

// mqttGoodbye is a ping, since nothing answers a DISCONNECT.
func mqttGoodbye() []byte { return packet.AppendEmpty(nil, packet.TypePingreq) }

func measureMQTT(ctx context.Context, config Config, s subject, w Workload) (map[Phase]Result, error) {
	switch {
	case (w.Route != RouteDefault && w.Route != RouteFanout) || w.Phase != PhaseFlow || w.Quorum || w.Stream || w.History || w.AMQP10 || w.ownHeader() != nil:
		return nil, errors.New("over MQTT a workload has subscribers from the start, plain messages, and the default or a fanout exchange")
	case w.Queues > consumerConnections || w.Unconfirmed > packetIDs:
		return nil, fmt.Errorf("over MQTT a workload has at most %d queues, and %d confirms in flight", consumerConnections, packetIDs)
	case w.Persistent && (w.Unconfirmed == 0 || w.AutoAck):
		return nil, errors.New("over MQTT persistent messages need confirms and acks")
	}
	t := newTopology(s.endpoint, w)
	results, err := measure(ctx, config, t, s.process)
	if w.Persistent {
		err = errors.Join(err, t.endSessions())
	}
	return results, err
}

// endSessions works after an interrupt too.
func (t topology) endSessions() error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for i := range t.workload.Queues {
		c, err := t.endpoint.dialMQTT(ctx, frameMin, t.queue(i), false)
		if err != nil {
			return fmt.Errorf("ending the session %s: %w", t.queue(i), err)
		}
		c.disconnectMQTT()
	}
	return nil
}

// dialMQTT makes up an identifier if it is given none.
func (e endpoint) dialMQTT(ctx context.Context, readBufferSize int, id string, keep bool) (*conn, error) {
	c, err := e.connect(ctx, readBufferSize)
	if err != nil {
		return nil, err
	}
	c.mqtt = true
	if err := c.connectMQTT(e.uri, cmp.Or(id, "bench-"+rand.Text()[:16]), keep); err != nil {
		return nil, fmt.Errorf("handshake: %w", err)
	}
	return c, nil
}

func (c *conn) connectMQTT(uri amqp.URI, id string, keep bool) error {
	defer c.setDeadline()()
	connect := packet.Connect{
		Version: mqttVersion, ClientID: id, CleanStart: !keep, HasUser: true, HasPassword: true, User: uri.Username, Password: uri.Password,
	}
	if uri.Vhost != "/" {
		connect.User = uri.Vhost + ":" + uri.Username
	}
	for err := c.write(connect.Append(nil)); ; err = c.fill() {
		if err != nil {
			return err
		}
		switch h, body, err := c.nextPacket(); {
		case err != nil:
			return err
		case h.Size == 0:
		case h.Type != packet.TypeConnack || len(body) != 2:
			return c.unexpectedPacket(h)
		case body[1] != 0:
			return fmt.Errorf("the broker refused with return code %d", body[1])
		default:
			return nil
		}
	}
}

// nextPacket returns a body that is valid until fill, or a header of no size.
func (c *conn) nextPacket() (packet.Header, []byte, error) {
	h, err := packet.ParseHeader(c.unread)
	if err != nil || h.Size > len(c.unread) {
		return packet.Header{}, nil, err
	}
	body := c.unread[h.Start:h.Size]
	c.unread = c.unread[h.Size:]
	return h, body, nil
}

// disconnectMQTT only keeps the broker from logging a lost connection, so it may fail.
func (c *conn) disconnectMQTT() { _ = c.write(packet.AppendEmpty(nil, packet.TypeDisconnect)) }

func (c *conn) unexpectedPacket(h packet.Header) error {
	if h.Type == packet.TypePingresp {
		c.disconnectMQTT()
		return errClosed
	}
	return fmt.Errorf("the broker sent %v out of turn", h.Type)
}

func (t topology) topic(queue int) string {
	return t.prefix + "/" + strconv.Itoa(queue%t.workload.targets())
}

// mqttTemplates returns a PUBLISH for each target, up to its payload.
func mqttTemplates(t topology) (all []template) {
	p := packet.Publish{QoS: uint8(min(t.workload.Unconfirmed, 1)), Payload: make([]byte, t.workload.BodySize)}
	for target := range t.workload.targets() {
		p.Topic = t.topic(target)
		all = append(all, template{frames: p.AppendHead(nil, mqttVersion)})
	}
	return all
}

func (p *publisher) appendPayload(out []byte, sequence uint64, sent time.Duration) []byte {
	if p.run.Unconfirmed > 0 {
		binary.BigEndian.PutUint16(out[len(out)-2:], uint16(sequence%packetIDs+1))
	}
	return append(appendStamp(out, p.id, sequence, sent), p.run.noise.after(p.id, sequence)...)
}

func (p *publisher) takePubacks() error {
	defer p.countConfirms()
	for {
		h, body, err := p.conn.nextPacket()
		if h.Size == 0 {
			return err
		}
		if h.Type != packet.TypePuback {
			return p.conn.unexpectedPacket(h)
		}
		ack, err := packet.ParseAck(mqttVersion, h.Type, body)
		if err != nil {
			return err
		}
		// It is for the first message past the floor that has the identifier.
		floor := p.confirms.floor
		if err := p.confirms.add(floor+1+(uint64(ack.ID)-1+packetIDs-floor%packetIDs)%packetIDs, false, p.sent.Load()); err != nil {
			return err
		}
	}
}

func (c *consumer) subscribeMQTT() error {
	s := packet.Subscription{Filter: c.run.topology.topic(c.checkers[0].queue)}
	if !c.run.AutoAck {
		s.QoS = 1
	}
	return c.conn.write((&packet.Subscribe{Type: packet.TypeSubscribe, ID: 1, Subscriptions: []packet.Subscription{s}}).Append(nil, mqttVersion))
}

// takePublishes handles all that is buffered, and counts the deliveries.
func (c *consumer) takePublishes() (deliveries int64, err error) {
	now, measuring := time.Since(c.run.began), c.run.measuring.Load()
	var p packet.Publish
	for {
		h, body, err := c.conn.nextPacket()
		switch {
		case h.Size == 0:
			return deliveries, err
		case h.Type == packet.TypeSuback && len(body) == 3 && packet.Code(body[2]).Failed():
			return 0, errors.New("the broker refused a subscription")
		case h.Type == packet.TypeSuback:
			c.noteAccepted()
			continue
		case h.Type != packet.TypePublish:
			return 0, c.conn.unexpectedPacket(h)
		}
		if err := p.Parse(mqttVersion, h.Flags, body); err != nil {
			return 0, err
		}
		if err := c.takeBody(c.checkers[0], p.Payload, now, measuring); err != nil {
			return 0, err
		}
		deliveries++
		if p.QoS > 0 {
			c.acks = packet.Ack{Type: packet.TypePuback, ID: p.ID}.Append(c.acks, mqttVersion)
		}
	}
}
