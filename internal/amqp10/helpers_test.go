package amqp10

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/internal/wire10"
	"github.com/settmq/settmq/persistence"
)

// These tests cover what no client library will send, or that cannot be arranged from outside.
// They run in synctest bubbles over pipes, where "nothing comes" is a fact and not a wait.

// gatedStore holds commits for as long as its gate is not nil and not closed.
type gatedStore struct {
	*persistence.Memory
	mu   sync.Mutex
	gate chan struct{}
}

func (s *gatedStore) Apply(c *persistence.Commit) error {
	s.mu.Lock()
	gate := s.gate
	s.mu.Unlock()
	if gate != nil {
		<-gate
	}
	return s.Memory.Apply(c)
}

func (s *gatedStore) stall() (resume func()) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gate = make(chan struct{})
	return sync.OnceFunc(func() { close(s.gate) })
}

type rig struct {
	t                  *testing.T
	store              *gatedStore
	registry           *vhost.Registry
	server             *connection.Server
	admin              *session.Request
	incoming, outgoing *commit.Pool
}

const (
	testMessageSize = 1 << 20
	testVHost       = "default" // which the tests' clients do not name
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newRig(t *testing.T, stored *persistence.Memory) *rig {
	r := &rig{t: t, store: &gatedStore{Memory: stored}, incoming: commit.NewPool(8 << 20), outgoing: commit.NewPool(8 << 20)}
	committer := commit.New(r.store, nil)
	r.registry = must(vhost.Open(vhost.Config{
		Committer: committer, Clock: clock.Frozen(1 << 50), Logger: zerolog.Nop(), Tuning: blocklog.DefaultTuning(),
		Seed: vhost.Seed{VHost: testVHost, User: "guest", Password: "guest"}, MaxMessageSize: testMessageSize,
	}))
	broker := session.NewBroker(session.Config{
		Registry: r.registry, RemoteGuest: true, ConsumerTimeout: time.Hour, Incoming: r.incoming, Outgoing: r.outgoing,
	})
	r.admin = must(broker.NewRequest(r.registry.Users.Get("guest"), testVHost))
	r.server = NewServer(Config{Broker: broker, Logger: zerolog.Nop(), DefaultVHost: testVHost, Properties: func() field.Table { return nil }})
	t.Cleanup(func() {
		r.server.Drop()
		if in, out := r.incoming.Used(), r.outgoing.Used(); in != 0 || out != 0 {
			t.Errorf("%d and %d bytes are still charged", in, out)
		}
		if err := committer.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

// inBubble runs a test on a broker that has the durable queue q.
func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, persistence.NewMemory())
		r.declare("q")
		test(t, r)
	})
}

// crash returns a broker that has started from what is on disk now.
func (r *rig) crash() *rig {
	synctest.Wait()
	return newRig(r.t, r.store.Clone())
}

// declare takes arguments as names and values in turn.
func (r *rig) declare(name string, arguments ...any) {
	d := session.QueueDeclaration{Name: name, Durable: true}
	for i := 0; i < len(arguments); i += 2 {
		v := field.String(fmt.Sprint(arguments[i+1]))
		if n, ok := arguments[i+1].(int); ok {
			v = field.Int(int64(n))
		}
		d.Arguments = d.Arguments.With(arguments[i].(string), v)
	}
	must(r.admin.DeclareQueue(d))
	r.ok(r.admin.Sync())
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) fill(queue string, bodies ...string) {
	properties := message.Properties{DeliveryMode: message.Some(message.Persistent)}.Append(nil)
	for _, body := range bodies {
		must(r.admin.Publish(session.Offer{RoutingKey: queue, Properties: properties}, []byte(body)))
	}
}

// holds empties a queue, and checks its bodies. A redelivered one has a star.
func (r *rig) holds(queue string, want ...string) {
	r.t.Helper()
	synctest.Wait()
	var got []string
	for {
		d, _, err := r.admin.Get(queue)
		r.ok(err)
		if d.Message.IsZero() {
			break
		}
		got = append(got, brief(d.Message.Body())+map[bool]string{true: "*"}[d.Redelivered])
	}
	r.admin.Settle(session.Ack)
	if !slices.Equal(got, want) {
		r.t.Fatalf("queue %s holds %q, want %q", queue, got, want)
	}
}

func brief(body []byte) string {
	if len(body) > 20 {
		return fmt.Sprintf("%d bytes", len(body))
	}
	return string(body)
}

// peer is a client that sends the frames it is told to, and words what it gets.
type peer struct {
	*rig
	socket   net.Conn
	channel  uint16
	nextID   uint32
	seen     uint32   // transfer frames
	messages [][]byte // that have come whole
	partial  []byte

	mu    sync.Mutex
	input []byte
	ended bool
}

func (r *rig) dial() *peer {
	near, far := net.Pipe()
	p := &peer{rig: r, socket: near}
	r.server.Serve(far, nil)
	go func() {
		for buffer := make([]byte, 64<<10); ; {
			n, err := near.Read(buffer)
			p.mu.Lock()
			p.input, p.ended = append(p.input, buffer[:n]...), err != nil
			p.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	return p
}

func frames(channel uint16, performatives ...wire10.Performative) (b []byte) {
	for _, p := range performatives {
		b = wire10.AppendFrame(b, wire10.FrameAMQP, channel, p)
	}
	return b
}

func opening(open wire10.Open) []byte {
	b := wire10.AppendFrame([]byte(wire10.SASLHeader), wire10.FrameSASL, 0, wire10.SASLInit{Mechanism: "ANONYMOUS"})
	return append(append(b, wire10.ProtocolHeader...), frames(0, open)...)
}

var (
	plainOpen  = wire10.Open{MaxFrameSize: 512, ChannelMax: 9}
	plainBegin = wire10.Begin{IncomingWindow: 1 << 20, HandleMax: 9}
)

// connect begins a session with a window of so many frames.
func (r *rig) connect(window uint32) *peer {
	p := r.dial()
	p.write(opening(plainOpen))
	p.send(wire10.Begin{IncomingWindow: window, HandleMax: 9})
	p.expect("SASL", "sasl-mechanisms", "sasl-outcome 0", "AMQP", "open", "begin")
	return p
}

func (p *peer) write(b []byte) { must(p.socket.Write(b)) }

func (p *peer) send(performatives ...wire10.Performative) {
	p.write(frames(p.channel, performatives...))
}

// withPayload is a transfer with what follows it in its frame.
type withPayload struct {
	wire10.Transfer
	payload []byte
}

func (t withPayload) Append(dst []byte) []byte { return append(t.Transfer.Append(dst), t.payload...) }

func durable(body string) []byte {
	return append(wire10.AppendDataHead(wire10.Header{Durable: message.Some(true)}.Append(nil), len(body)), body...)
}

func (p *peer) transfer(handle uint32, payload []byte) withPayload {
	p.nextID++
	return withPayload{wire10.Transfer{Handle: handle, DeliveryID: message.Some(p.nextID - 1)}, payload}
}

func sender(handle uint32, to string) wire10.Attach {
	target := wire10.Terminus{Address: message.Optional[string]{Value: to, Present: to != ""}}
	return wire10.Attach{Name: fmt.Sprint(handle), Handle: handle, SendMode: wire10.SendMixed, Target: target.As(wire10.DescTarget)}
}

func receiver(handle uint32, from string) wire10.Attach {
	return wire10.Attach{Name: fmt.Sprint(handle), Handle: handle, Receiver: true, Source: wire10.Terminus{Address: message.Some(from)}.As(wire10.DescSource)}
}

func (p *peer) attachSender(handle uint32, to string) {
	p.t.Helper()
	p.send(sender(handle, to))
	p.expect("attach", "flow count 0 credit 4096")
}

func (p *peer) attachReceiver(handle uint32, queue string) {
	p.t.Helper()
	p.send(receiver(handle, convert.QueueAddress(queue)))
	p.expect("attach")
}

func (p *peer) window(frames uint32) wire10.Flow {
	return wire10.Flow{NextIncomingID: message.Some(p.seen), IncomingWindow: frames}
}

func (p *peer) credit(handle, count, credit uint32) wire10.Flow {
	f := p.window(1 << 20)
	f.Handle, f.DeliveryCount, f.LinkCredit = message.Some(handle), message.Some(count), message.Some(credit)
	return f
}

func settle(first, last uint32, state wire10.Value) wire10.Disposition {
	return wire10.Disposition{Receiver: true, First: first, Last: last, Settled: true, State: state}
}

// take words all that has come since the last call.
func (p *peer) take() (got []string) {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.input) > 0 {
		if name, ok := map[string]string{wire10.SASLHeader: "SASL", wire10.ProtocolHeader: "AMQP"}[string(p.input[:8])]; ok {
			got, p.input = append(got, name), p.input[8:]
			continue
		}
		f, n, err := wire10.ParseFrame(p.input, frameMax)
		if err != nil || n == 0 || (n > int(plainOpen.MaxFrameSize) && len(f.Body) > 2 && f.Body[2] == byte(wire10.DescTransfer)) {
			p.t.Fatalf("the broker sent %.100q: %v", p.input, err)
		}
		got, p.input = append(got, p.word(f.Body)), p.input[n:]
	}
	if p.ended {
		got = append(got, "EOF")
	}
	return got
}

func (p *peer) expect(want ...string) {
	p.t.Helper()
	if got := p.take(); !slices.Equal(got, want) {
		p.t.Fatalf("got %q, want %q", got, want)
	}
}

func wordError(e *wire10.Error) string {
	if e == nil {
		return ""
	}
	return " " + strings.TrimPrefix(string(e.Condition), "amqp:")
}

func wordState(v wire10.Value) string {
	var state wire10.State
	if err := state.Decode(v); err != nil {
		return err.Error()
	}
	word := state.Outcome.Descriptor().String()
	if state.Outcome.Descriptor() == wire10.DescRejected {
		word += wordError(wire10.ErrorIn(state.Outcome))
	}
	if state.Transaction != nil {
		word += " in transaction"
	}
	return word
}

func (p *peer) word(body []byte) string {
	if len(body) == 0 {
		return "empty"
	}
	v, payload, err := wire10.Cut(body)
	p.ok(err)
	p.ok(v.Check())
	word := v.Descriptor().String()
	switch v.Descriptor() {
	case wire10.DescSASLOutcome:
		var outcome wire10.SASLOutcome
		p.ok(outcome.Decode(v))
		word += fmt.Sprint(" ", outcome.Code)
	case wire10.DescFlow:
		var f wire10.Flow
		p.ok(f.Decode(v))
		if f.Handle.Present {
			word += fmt.Sprintf(" count %d credit %d", f.DeliveryCount.Value, f.LinkCredit.Value)
		}
		if f.Available.Present {
			word += fmt.Sprint(" available ", f.Available.Value, map[bool]string{true: " drain"}[f.Drain])
		}
	case wire10.DescTransfer:
		word = p.wordTransfer(v, payload)
	case wire10.DescDisposition:
		var d wire10.Disposition
		p.ok(d.Decode(v))
		word = fmt.Sprintf("%d-%d %s%s", d.First, d.Last, wordState(d.State), map[bool]string{false: " unsettled"}[d.Settled])
	case wire10.DescDetach:
		var d wire10.Detach
		p.ok(d.Decode(v))
		word += wordError(d.Error)
	case wire10.DescEnd, wire10.DescClose:
		word += wordError(wire10.ErrorIn(v))
	}
	return word
}

func (p *peer) wordTransfer(v wire10.Value, payload []byte) string {
	var t wire10.Transfer
	p.ok(t.Decode(v))
	p.seen++
	if t.DeliveryID.Present {
		p.partial = nil
	}
	p.partial = append(p.partial, payload...)
	if t.More {
		return "more"
	}
	var m wire10.Message
	p.ok(m.Decode(p.partial))
	p.messages = append(p.messages, p.partial)
	if status, ok := m.Property(wire10.Subject).Text(); ok && m.Body.Descriptor() == wire10.DescValue {
		return "reply " + status
	}
	return "message " + brief(m.Body.Bytes())
}

func (p *peer) lastMessage() (m wire10.Message) {
	p.ok(m.Decode(p.messages[len(p.messages)-1]))
	return m
}

// section returns a described map or list of encoded items.
func section(d wire10.Descriptor, end func([]byte, int) []byte, items ...[]byte) []byte {
	b, mark := wire10.StartDescribed(nil, d)
	return end(append(b, slices.Concat(items...)...), mark)
}

func text(s string) []byte   { return wire10.AppendString(nil, s) }
func symbol(s string) []byte { return wire10.AppendSymbol(nil, s) }

var null = wire10.AppendNull(nil)
