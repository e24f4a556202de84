package integration

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire"
)

const frameMax = 131072

var (
	defaultTune  = wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: frameMax}
	noProperties = []byte{0, 0}
)

// raw is a connection that sends any bytes and shows every frame: for what a
// client library cannot send, or hides.
type raw struct {
	*env
	socket net.Conn
	in     *bufio.Reader
}

// dial opens a socket and sends nothing.
func (e *env) dial() *raw {
	e.t.Helper()
	socket, err := net.Dial("tcp", net.JoinHostPort(e.uri().Host, fmt.Sprint(e.uri().Port)))
	e.must(err)
	e.t.Cleanup(func() { _ = socket.Close() })
	return &raw{e, socket, bufio.NewReader(socket)}
}

// greet goes as far as connection.start.
func (e *env) greet() (*raw, *wire.ConnectionStart) {
	e.t.Helper()
	r := e.dial()
	r.write([]byte(wire.ProtocolHeader))
	return r, next[*wire.ConnectionStart](r)
}

// plain is a good login by a client with the given capabilities.
func (e *env) plain(capabilities ...string) *wire.ConnectionStartOk {
	var announced field.Table
	for _, name := range capabilities {
		announced = announced.With(name, field.Bool(true))
	}
	return &wire.ConnectionStartOk{
		ClientProperties: field.Table{{Name: "capabilities", Value: field.Nested(announced)}},
		Mechanism:        "PLAIN",
		Response:         "\x00" + e.uri().Username + "\x00" + e.uri().Password,
		Locale:           "en_US",
	}
}

// login goes as far as connection.tune.
func (e *env) login(startOk *wire.ConnectionStartOk) *raw {
	e.t.Helper()
	r, _ := e.greet()
	r.write(method(0, startOk))
	next[*wire.ConnectionTune](r)
	return r
}

// open finishes the handshake and opens channel 1.
func (r *raw) open(tune wire.ConnectionTuneOk) *raw {
	r.t.Helper()
	r.write(method(0, &tune), method(0, &wire.ConnectionOpen{VirtualHost: r.vhost()}))
	next[*wire.ConnectionOpenOk](r)
	call[*wire.ChannelOpenOk](r, &wire.ChannelOpen{})
	return r
}

// raw opens a connection with channel 1 and no capabilities.
func (e *env) raw() *raw {
	e.t.Helper()
	return e.login(e.plain()).open(defaultTune)
}

// runRaw is a subtest on a raw connection.
func runRaw(t *testing.T, name string, test func(r *raw)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { test(newEnv(t).raw()) })
}

func frame(kind uint8, channel uint16, payload []byte) []byte {
	return slices.Concat(wire.AppendFrameHeader(nil, kind, channel, len(payload)), payload, []byte{wire.FrameEnd})
}

func method(channel uint16, m wire.Method) []byte { return wire.AppendMethod(nil, channel, m) }

// payload is a method without its frame.
func payload(m wire.Method) []byte {
	b := method(0, m)
	return b[wire.FrameHeaderSize : len(b)-1]
}

// The three frames of a message on channel 1.

func publishFrame(q string) []byte { return method(1, &wire.BasicPublish{RoutingKey: q}) }

func headerFrame(size int) []byte { return wire.AppendContentHeader(nil, 1, size, noProperties) }

func bodyFrame(body string) []byte { return frame(wire.FrameBody, 1, []byte(body)) }

// publishing is a whole message on channel 1, with its properties as encoded.
func publishing(m *wire.BasicPublish, properties []byte, body string) []byte {
	return wire.AppendBody(wire.AppendContentHeader(method(1, m), 1, len(body), properties), 1, []byte(body), frameMax)
}

func (r *raw) write(parts ...[]byte) {
	r.t.Helper()
	r.must(r.socket.SetWriteDeadline(time.Now().Add(patience)))
	r.must(errOf(r.socket.Write(slices.Concat(parts...))))
}

func (r *raw) tryFrame() (wire.Frame, error) {
	if err := r.socket.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return wire.Frame{}, err
	}
	head, err := r.in.Peek(wire.FrameHeaderSize)
	if err != nil {
		return wire.Frame{}, err
	}
	b := make([]byte, min(binary.BigEndian.Uint32(head[3:]), frameMax)+wire.FrameOverhead)
	if _, err := io.ReadFull(r.in, b); err != nil {
		return wire.Frame{}, err
	}
	f, _, err := wire.ParseFrame(b, frameMax-wire.FrameOverhead)
	r.must(err)
	return f, nil
}

// frame reads the next frame, which must be of that kind or a heartbeat.
func (r *raw) frame(kind uint8) wire.Frame {
	r.t.Helper()
	for {
		f, err := r.tryFrame()
		r.must(err)
		if f.Type == kind {
			return f
		}
		if f.Type != wire.FrameHeartbeat {
			r.t.Fatalf("got a frame of type %d, want %d: %.200q", f.Type, kind, f.Payload)
		}
	}
}

func (r *raw) method() wire.Method {
	r.t.Helper()
	m, err := wire.DecodeMethod(r.frame(wire.FrameMethod).Payload)
	r.must(err)
	return m
}

// next reads a method, which must be an M.
func next[M wire.Method](r *raw) M {
	r.t.Helper()
	got := r.method()
	m, ok := got.(M)
	if !ok {
		r.t.Fatalf("got %T %+v, want %T", got, got, m)
	}
	return m
}

// call sends a method on channel 1, and reads its answer.
func call[M wire.Method](r *raw, m wire.Method) M {
	r.t.Helper()
	r.write(method(1, m))
	return next[M](r)
}

// sync shows that channel 1 is open and has nothing else to say.
func (r *raw) sync() {
	r.t.Helper()
	call[*wire.ExchangeDeclareOk](r, &wire.ExchangeDeclare{Exchange: "amq.direct", Passive: true})
}

func (r *raw) queue(args field.Table) string {
	r.t.Helper()
	return call[*wire.QueueDeclareOk](r, &wire.QueueDeclare{Queue: r.name(), Durable: true, Arguments: args}).Queue
}

// content reads a message's header and body frames.
func (r *raw) content() (properties []byte, body string, largestFrame int) {
	r.t.Helper()
	_, size, properties, err := wire.ParseContentHeader(r.frame(wire.FrameHeader).Payload)
	r.must(err)
	var b []byte
	for uint64(len(b)) < size {
		part := r.frame(wire.FrameBody).Payload
		b, largestFrame = append(b, part...), max(largestFrame, len(part)+wire.FrameOverhead)
	}
	return properties, string(b), largestFrame
}

// get takes a message that is known to be in the queue.
func (r *raw) get(q string) (properties []byte, body string, largestFrame int) {
	r.t.Helper()
	call[*wire.BasicGetOk](r, &wire.BasicGet{Queue: q, NoAck: true})
	return r.content()
}

// channelClosed expects a channel.close that blames the given method.
func (r *raw) channelClosed(code int, blamed wire.MethodID, detail string) {
	r.t.Helper()
	m := next[*wire.ChannelClose](r)
	r.replyIs(int(m.ReplyCode), m.ReplyText, code, detail)
	r.equal("class and method", []uint16{m.ClassID, m.MethodID}, []uint16{blamed.Class(), blamed.Method()})
}

// reopen answers the broker's close of channel 1 and opens it again.
func (r *raw) reopen() {
	r.t.Helper()
	r.write(method(1, &wire.ChannelCloseOk{}))
	call[*wire.ChannelOpenOk](r, &wire.ChannelOpen{})
}

// connectionClosed expects a connection.close that blames the given method, or 0.
func (r *raw) connectionClosed(code int, blamed wire.MethodID, detail string) {
	r.t.Helper()
	m := next[*wire.ConnectionClose](r)
	r.replyIs(int(m.ReplyCode), m.ReplyText, code, detail)
	r.equal("class and method", []uint16{m.ClassID, m.MethodID}, []uint16{blamed.Class(), blamed.Method()})
	r.answerClose()
}

func (r *raw) answerClose() {
	r.t.Helper()
	// The broker need not wait for this answer.
	_, _ = r.socket.Write(method(0, &wire.ConnectionCloseOk{}))
	r.hangsUp()
}

// hangsUp expects the socket to close after nothing but heartbeats.
func (r *raw) hangsUp() {
	r.t.Helper()
	for deadline := time.Now().Add(patience); ; {
		f, err := r.tryFrame()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded), err == nil && time.Now().After(deadline):
			r.t.Fatal("the socket stays open")
		case err != nil:
			return
		case f.Type != wire.FrameHeartbeat:
			r.t.Fatalf("got a frame of type %d, want the socket closed: %.200q", f.Type, f.Payload)
		}
	}
}

// rest reads until the broker closes or resets the socket, which is due within limit.
func (r *raw) rest(limit time.Duration) []byte {
	r.t.Helper()
	r.must(r.socket.SetReadDeadline(time.Now().Add(limit + patience)))
	b, err := io.ReadAll(r.in)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatal("the socket stays open")
	}
	return b
}

// turnedAway expects the end of a connection that RabbitMQ cuts without a word,
// and to which settmq first gives a reason.
func (r *raw) turnedAway() {
	r.t.Helper()
	if external() {
		r.hangsUp()
		return
	}
	r.matches("reply text", next[*wire.ConnectionClose](r).ReplyText, `^[A-Z_]+ - .+`)
	r.answerClose()
}
