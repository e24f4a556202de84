package amqp

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/tool/check"
	"github.com/settmq/settmq/internal/wire"
)

// script is a socket that plays its input, then ends, and keeps what it is sent.
type script struct {
	net.Conn
	input  *bytes.Reader
	chunk  int
	output []byte
}

func (s *script) Read(b []byte) (int, error) { return s.input.Read(b[:min(len(b), s.chunk)]) }

func (s *script) Write(b []byte) (int, error) {
	s.output = append(s.output, b...)
	return len(b), nil
}

func (*script) Close() error                    { return nil }
func (*script) SetReadDeadline(time.Time) error { return nil }
func (*script) RemoteAddr() net.Addr            { return &net.TCPAddr{} }
func (*script) LocalAddr() net.Addr             { return &net.TCPAddr{} }

func (r *rig) play(input []byte, chunk int) []byte {
	s := &script{input: bytes.NewReader(input), chunk: chunk}
	r.server.Serve(s, nil)
	for _, c := range r.server.Connections() {
		select {
		case <-c.Done():
		case <-time.After(time.Minute):
			r.t.Fatal("the connection outlives its socket")
		}
	}
	return s.output
}

// separator parts frames in an input that is to be framed for it. Without that,
// nearly every mutation that moves a byte would end at the next frame's end.
var separator = []byte{0xfe, 0xfd}

func framed(input []byte) (frames []byte) {
	for part := range bytes.SplitSeq(input, separator) {
		if len(part) >= 2 {
			frames = wire.AppendFrameHeader(frames, part[0], uint16(part[1]), len(part)-2)
			frames = append(append(frames, part[2:]...), wire.FrameEnd)
		}
	}
	return frames
}

func unframed(frames []byte) (input []byte) {
	for len(frames) > 0 {
		end := wire.FrameHeaderSize + int(binary.BigEndian.Uint32(frames[3:]))
		input, frames = slices.Concat(input, frames[:1], frames[2:3], frames[wire.FrameHeaderSize:end], separator), frames[end+1:]
	}
	return input
}

func conversations() (all [][]byte) {
	on := func(methods ...wire.Method) (frames []byte) {
		for _, m := range methods {
			frames = wire.AppendMethod(frames, 1, m)
		}
		return frames
	}
	properties := message.Properties{
		Headers:      message.Some(field.Table{{Name: "CC", Value: field.Array(field.String("d"))}, {Name: "h", Value: field.Int(1)}}),
		DeliveryMode: message.Some(message.Persistent), Priority: message.Some[uint8](2), Expiration: message.Some("9"),
	}.Append(nil)
	rich := wire.AppendBody(wire.AppendContentHeader(wire.AppendPublish(nil, 1, "x", "a.b", true, false), 1, 2, properties), 1, []byte("hi"), frameMax)
	messages := slices.Concat(rich, publishing("q", true, 3), publishing("q", false, 0))
	for kind, extra := range map[string]field.Field{
		"topic":   {Name: "x-max-priority", Value: field.Int(3)},
		"headers": {Name: "x-queue-type", Value: field.String("quorum")},
		"fanout":  {Name: "x-message-ttl", Value: field.Int(5)},
	} {
		arguments := field.Table{extra, {Name: "x-dead-letter-exchange", Value: field.String("x")}, {Name: "x-max-length", Value: field.Int(3)}}
		setUp := on(
			&wire.ExchangeDeclare{Exchange: "x", Type: kind, Durable: true},
			&wire.QueueDeclare{Queue: "q", Durable: true, Arguments: arguments},
			&wire.QueueDeclare{Queue: "d", AutoDelete: true},
			&wire.QueueBind{Queue: "q", Exchange: "x", RoutingKey: "a.#"},
			&wire.ExchangeBind{Source: "x", Destination: "amq.fanout"},
		)
		all = append(all,
			slices.Concat(setUp, on(&wire.ConfirmSelect{}, &wire.BasicConsume{Queue: "q", ConsumerTag: "c"}), messages, on(
				&wire.BasicQos{PrefetchCount: 1, Global: true}, &wire.BasicNack{Multiple: true, Requeue: true}, &wire.BasicRecover{Requeue: true},
				&wire.BasicCancel{ConsumerTag: "c"}, &wire.QueuePurge{Queue: "q"}, &wire.ChannelClose{},
			), method(0, &wire.ConnectionClose{})),
			slices.Concat(setUp, messages, on(&wire.TxSelect{}, &wire.BasicGet{Queue: "q"}, &wire.BasicReject{DeliveryTag: 1}), rich, on(
				&wire.TxCommit{}, &wire.BasicGet{Queue: "q"}, &wire.BasicAck{DeliveryTag: 2}, &wire.TxRollback{},
				&wire.BasicConsume{Queue: "amq.rabbitmq.reply-to", NoAck: true}, &wire.QueueUnbind{Queue: "q", Exchange: "x"},
				&wire.ExchangeDelete{Exchange: "x"}, &wire.QueueDelete{Queue: "d"},
			)))
	}
	return all
}

// FuzzConnection plays any bytes to a broker. It must answer in whole frames,
// let go of the connection, serve the next, and have stored nothing unsound.
func FuzzConnection(f *testing.F) {
	const loggedIn, framedForIt, dribbled, alarmed = 1, 2, 4, 8
	for _, frames := range conversations() {
		f.Add(uint8(loggedIn|framedForIt), unframed(frames))
		f.Add(uint8(dribbled), append(opening(1), frames...))
		f.Add(uint8(loggedIn|alarmed), frames)
	}
	f.Fuzz(func(t *testing.T, mode uint8, input []byte) {
		r := newRig(t, blocklog.Tuning{Budget: 1 << 10, BlockMessages: 2})
		if mode&framedForIt != 0 {
			input = framed(input)
		}
		if mode&loggedIn != 0 {
			input = append(opening(0), input...)
		}
		chunk := 1 << 20
		if mode&dribbled != 0 {
			chunk = 7
		}
		if mode&alarmed != 0 && len(input) < connection.DeferredBytes {
			r.registry.SetAlarm("disk", "low")
		}
		for rest := r.play(input, chunk); len(rest) > 0 && string(rest) != wire.ProtocolHeader; {
			frame, n, err := wire.ParseFrame(rest, 1<<20)
			if err == nil && frame.Type == wire.FrameMethod {
				_, err = wire.DecodeMethod(frame.Payload)
			}
			if err != nil || n == 0 {
				t.Fatalf("the broker sent %.100q: %v", rest, err)
			}
			rest = rest[n:]
		}
		for _, q := range r.registry.VHost("/").Queues() {
			if s := q.Stats(); s.Unacked != 0 || s.Consumers != 0 || q.Owner != 0 {
				t.Fatalf("queue %q is still held: %+v", q.Name, s)
			}
		}
		r.registry.Env.Clock.Advance(time.Second)
		if !bytes.HasSuffix(r.play(append(opening(0), method(0, &wire.ConnectionClose{})...), 1<<20), method(0, &wire.ConnectionCloseOk{})) {
			t.Fatal("the next client is not served")
		}
		if err := r.registry.Env.Committer.Flush(); err != nil || r.registry.Damaged() > 0 {
			t.Fatalf("the store has failed, or is damaged: %v", err)
		}
		if report, err := check.Store(r.store.Clone()); err != nil || len(report.Findings) > 0 {
			t.Fatalf("the check finds %+v: %v", report.Findings, err)
		}
	})
}
