package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire"
	"github.com/settmq/settmq/internal/wire10"
)

const (
	// channel is the one channel of each connection.
	channel = 1
	// Frames are of RabbitMQ's default size, unless the broker wants less.
	frameMin, frameMax = 4096, 131072
)

// endpoint says how to reach a broker.
type endpoint struct {
	uri amqp.URI
	// patience is how long the broker may stay silent when it owes an answer.
	patience time.Duration
	stomp    bool
	mqtt     bool
}

func parseEndpoint(raw string, patience time.Duration) (endpoint, error) {
	raw, protocol := asAMQPURL(raw)
	uri, err := amqp.ParseURI(raw)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err // the whole URL may hold a password
	}
	if err != nil {
		return endpoint{}, fmt.Errorf("bad broker URL: %w", err)
	}
	return endpoint{uri: uri, patience: patience, stomp: protocol == "stomp", mqtt: protocol == "mqtt"}, nil
}

// otherSchemes are those of the protocols whose URLs have a login and a vhost as AMQP's do.
var otherSchemes = map[string]struct{ protocol, amqpScheme, port string }{
	"mqtt": {"mqtt", "amqp", "1883"}, "mqtts": {"mqtt", "amqps", "8883"},
	"stomp": {"stomp", "amqp", "61613"}, "stomps": {"stomp", "amqps", "61614"},
}

// asAMQPURL returns a URL of one of otherSchemes in the form of AMQP's, and its protocol.
func asAMQPURL(raw string) (converted, protocol string) {
	u, err := url.Parse(raw)
	if err != nil {
		return raw, ""
	}
	scheme, known := otherSchemes[u.Scheme]
	if !known {
		return raw, ""
	}
	u.Scheme, u.Host = scheme.amqpScheme, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), scheme.port))
	return u.String(), scheme.protocol
}

func (e endpoint) address() string { return net.JoinHostPort(e.uri.Host, strconv.Itoa(e.uri.Port)) }

// conn is a connection with one open channel. One goroutine may read while
// another writes.
type conn struct {
	socket   net.Conn
	patience time.Duration
	amqp10   bool
	stomp    bool
	mqtt     bool
	frameMax int
	buf      []byte
	unread   []byte // the part of buf that is not parsed yet
}

// dial returns a connection that lasts until ctx ends.
func (e endpoint) dial(ctx context.Context, readBufferSize int) (*conn, error) {
	c, err := e.connect(ctx, readBufferSize)
	if err != nil {
		return nil, err
	}
	handshake := c.handshake
	if e.stomp {
		c.stomp, handshake = true, c.connectSTOMP
	}
	if err := handshake(e.uri); err != nil {
		return nil, fmt.Errorf("handshake: %w", err)
	}
	return c, nil
}

// connect is dial up to the handshake.
func (e endpoint) connect(ctx context.Context, readBufferSize int) (*conn, error) {
	plain := &net.Dialer{Timeout: e.patience}
	dial := plain.DialContext
	if e.uri.Scheme == "amqps" {
		dial = (&tls.Dialer{NetDialer: plain}).DialContext
	}
	socket, err := dial(ctx, "tcp", e.address())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return &conn{socket: socket, patience: e.patience, frameMax: frameMax, buf: make([]byte, readBufferSize)}, nil
}

func (c *conn) handshake(uri amqp.URI) error {
	if _, err := c.exchange([]byte(wire.ProtocolHeader), wire.IDConnectionStart); err != nil {
		return err
	}
	answer, err := c.exchange(wire.AppendMethod(nil, 0, &wire.ConnectionStartOk{
		ClientProperties: field.Table{
			{Name: "product", Value: field.String("settmq bench")},
			{Name: "capabilities", Value: field.Nested(field.Table{
				{Name: "authentication_failure_close", Value: field.Bool(true)},
				{Name: "consumer_cancel_notify", Value: field.Bool(true)},
			})},
		},
		Mechanism: "PLAIN", Response: "\x00" + uri.Username + "\x00" + uri.Password, Locale: "en_US",
	}), wire.IDConnectionTune)
	if err != nil {
		return err
	}
	tune := answer.(*wire.ConnectionTune)
	if tune.FrameMax != 0 {
		c.frameMax = int(min(max(tune.FrameMax, frameMin), frameMax))
	}
	out := wire.AppendMethod(nil, 0, &wire.ConnectionTuneOk{ChannelMax: tune.ChannelMax, FrameMax: uint32(c.frameMax)})
	out = wire.AppendMethod(out, 0, &wire.ConnectionOpen{VirtualHost: uri.Vhost})
	if _, err := c.exchange(out, wire.IDConnectionOpenOk); err != nil {
		return err
	}
	return c.call(&wire.ChannelOpen{})
}

// call sends methods on the channel and waits for all their answers. A few at a
// time are in flight, so that neither side's socket buffer can fill.
func (c *conn) call(methods ...wire.Method) error {
	for len(methods) > 0 {
		batch := methods[:min(len(methods), 64)]
		methods = methods[len(batch):]
		var out []byte
		for _, m := range batch {
			out = wire.AppendMethod(out, channel, m)
		}
		for _, m := range batch {
			// Each method used here is answered by the one numbered next.
			if _, err := c.exchange(out, m.ID()+1); err != nil {
				return fmt.Errorf("%v: %w", m.ID(), err)
			}
			out = nil
		}
	}
	return nil
}

// setDeadline gives the broker its time to answer, and returns the function that lifts the limit.
func (c *conn) setDeadline() (lift func()) {
	_ = c.socket.SetDeadline(time.Now().Add(c.patience)) // on a closed socket the write fails too
	return func() { _ = c.socket.SetDeadline(time.Time{}) }
}

// exchange writes out, then reads one method, which must be the wanted one.
func (c *conn) exchange(out []byte, want wire.MethodID) (wire.Method, error) {
	defer c.setDeadline()()
	if err := c.write(out); err != nil {
		return nil, err
	}
	for {
		f, ok, err := c.next()
		switch {
		case err != nil:
			return nil, err
		case !ok:
			if err := c.fill(); err != nil {
				return nil, err
			}
		case f.Type == wire.FrameMethod && wire.PeekMethodID(f.Payload) == want:
			return wire.DecodeMethod(f.Payload)
		case f.Type != wire.FrameHeartbeat:
			return nil, unexpected(f)
		}
	}
}

func (c *conn) write(out []byte) error {
	if len(out) == 0 {
		return nil
	}
	_, err := c.socket.Write(out)
	return c.explain(err)
}

// next returns a frame if a whole one is buffered. It is valid until fill.
func (c *conn) next() (f wire.Frame, ok bool, err error) {
	f, n, err := wire.ParseFrame(c.unread, c.frameMax)
	c.unread = c.unread[n:]
	return f, n > 0, err
}

// fill reads from the socket once. Call it only after next has found no frame.
func (c *conn) fill() error {
	if size := wire.FrameSize(c.unread); !c.amqp10 && !c.stomp && !c.mqtt && size > len(c.buf) {
		c.buf = make([]byte, size)
	} else if (c.stomp || c.mqtt) && len(c.unread) == len(c.buf) {
		c.buf = make([]byte, 2*len(c.buf))
	}
	kept := copy(c.buf, c.unread)
	n, err := c.socket.Read(c.buf[kept:])
	c.unread = c.buf[:kept+n]
	if n > 0 {
		return nil // an error will come again
	}
	return c.explain(err)
}

func (c *conn) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the broker did not answer within %v", c.patience)
	}
	return fmt.Errorf("lost the connection: %w", err)
}

// sayGoodbye starts an orderly close. A failure shows on the reading side.
func (c *conn) sayGoodbye() {
	out := goodbye()
	switch {
	case c.amqp10:
		out = appendFrames10(nil, wire10.Close{})
	case c.stomp:
		out = []byte(stompGoodbye)
	case c.mqtt:
		out = mqttGoodbye()
	}
	_ = c.write(out)
}

// goodbye is the frame that starts an orderly close.
func goodbye() []byte {
	return wire.AppendMethod(nil, 0, &wire.ConnectionClose{ReplyCode: 200, ReplyText: "done"})
}

// errClosed ends a read loop when the broker has answered goodbye.
var errClosed = errors.New("the connection is closed")

// unexpected turns a frame that no run should see into the reason for failing.
func unexpected(f wire.Frame) error {
	if f.Type != wire.FrameMethod {
		return fmt.Errorf("the broker sent a frame of type %d out of turn", f.Type)
	}
	m, err := wire.DecodeMethod(f.Payload)
	if err != nil {
		return err
	}
	switch m := m.(type) {
	case *wire.ConnectionCloseOk:
		return errClosed
	case *wire.ConnectionClose:
		return fmt.Errorf("the broker closed the connection: %d %q", m.ReplyCode, m.ReplyText)
	case *wire.ChannelClose:
		return fmt.Errorf("the broker closed the channel: %d %q", m.ReplyCode, m.ReplyText)
	case *wire.BasicNack:
		return fmt.Errorf("the broker refused publish %d", m.DeliveryTag)
	case *wire.BasicCancel:
		return errors.New("the broker cancelled a consumer")
	}
	return fmt.Errorf("the broker sent %v out of turn", m.ID())
}
