package amqp

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/internal/wire"
	"github.com/settmq/settmq/persistence"
)

// These tests cover what cannot be arranged from outside, such as a commit that
// hangs. They run in synctest bubbles over pipes, where "nothing comes" is a
// fact and not a wait.

// faultyStore holds commits between stall and resume.
type faultyStore struct {
	*persistence.Memory
	mu      sync.Mutex
	stalled chan struct{}
	failure error
}

func (s *faultyStore) stall() {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stalled = make(chan struct{})
}

// resume lets commits go on, and end with failure if that is not nil.
func (s *faultyStore) resume(failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stalled != nil {
		close(s.stalled)
		s.stalled, s.failure = nil, failure
	}
}

func (s *faultyStore) Apply(c *persistence.Commit) error {
	s.mu.Lock()
	stalled := s.stalled
	s.mu.Unlock()
	if stalled != nil {
		<-stalled
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	return s.Memory.Apply(c)
}

type rig struct {
	t        *testing.T
	store    *faultyStore
	registry *vhost.Registry
	server   *connection.Server

	incoming, outgoing *commit.Pool
}

const testMessageSize = 16 << 20

func newRig(t *testing.T, tuning blocklog.Tuning) *rig { return newPooledRig(t, tuning, nil, nil) }

func newPooledRig(t *testing.T, tuning blocklog.Tuning, incoming, outgoing *commit.Pool) *rig {
	r := &rig{t: t, store: &faultyStore{Memory: persistence.NewMemory()}, incoming: incoming, outgoing: outgoing}
	j := commit.New(r.store, nil)
	var err error
	r.registry, err = vhost.Open(vhost.Config{
		Committer: j, Clock: clock.Frozen(1 << 50), Logger: zerolog.Nop(), Tuning: tuning,
		Seed: vhost.Seed{VHost: "/", User: "guest", Password: "guest"}, MaxMessageSize: testMessageSize,
	})
	if err != nil {
		t.Fatal(err)
	}
	broker := session.NewBroker(session.Config{
		Registry: r.registry, RemoteGuest: true, ConsumerTimeout: time.Hour, Incoming: incoming, Outgoing: outgoing,
	})
	r.server = NewServer(Config{Broker: broker, Logger: zerolog.Nop()})
	t.Cleanup(func() {
		r.store.resume(nil)
		r.server.Drop()
		_ = j.Close() // some tests have made it fail
	})
	return r
}

func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, blocklog.DefaultTuning())) })
}

// ready returns a queue's count of ready messages once all has come to rest.
func (r *rig) ready(name string) int {
	synctest.Wait()
	return r.registry.VHost("/").Queue(name).Stats().Ready
}

// peer is a client that never waits: it writes and reads in the background.
type peer struct {
	t       *testing.T
	socket  net.Conn
	writes  chan []byte
	methods chan wire.Method // closed when the broker hangs up
}

// dial returns a peer that reads up to so many methods ahead of the test.
func (r *rig) dial(ahead int) *peer {
	client, server := net.Pipe()
	p := &peer{r.t, client, make(chan []byte, 1<<12), make(chan wire.Method, ahead)}
	r.server.Serve(server, nil)
	go func() {
		for b := range p.writes {
			_, _ = client.Write(b) // a hang-up shows in methods
		}
	}()
	go p.read()
	r.t.Cleanup(func() {
		_ = client.Close()
		close(p.writes)
		for range p.methods {
		}
	})
	return p
}

func (p *peer) read() {
	defer close(p.methods)
	in := bufio.NewReader(p.socket)
	for {
		head, err := in.Peek(wire.FrameHeaderSize)
		if err != nil {
			return
		}
		frame := make([]byte, binary.BigEndian.Uint32(head[3:])+wire.FrameOverhead)
		if _, err := io.ReadFull(in, frame); err != nil {
			return
		}
		if frame[0] == wire.FrameMethod {
			m, _ := wire.DecodeMethod(frame[wire.FrameHeaderSize : len(frame)-1]) // nil is never expected
			p.methods <- m
		}
	}
}

func method(channel uint16, m wire.Method) []byte { return wire.AppendMethod(nil, channel, m) }

func opening(heartbeat uint16) []byte {
	capabilities := field.Nested(field.Table{{Name: "connection.blocked", Value: field.Bool(true)}})
	return slices.Concat(
		[]byte(wire.ProtocolHeader),
		method(0, &wire.ConnectionStartOk{
			ClientProperties: field.Table{{Name: "capabilities", Value: capabilities}}, Mechanism: "PLAIN", Response: "\x00guest\x00guest",
		}),
		method(0, &wire.ConnectionTuneOk{Heartbeat: heartbeat}),
		method(0, &wire.ConnectionOpen{VirtualHost: "/"}),
		method(1, &wire.ChannelOpen{}),
	)
}

// open logs in, opens channel 1 and declares the durable queue q.
func (p *peer) open(heartbeat uint16) *peer {
	p.t.Helper()
	p.write(opening(heartbeat))
	next[*wire.ConnectionStart](p)
	next[*wire.ConnectionTune](p)
	next[*wire.ConnectionOpenOk](p)
	next[*wire.ChannelOpenOk](p)
	call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{Queue: "q", Durable: true})
	return p
}

func (r *rig) connect() *peer { return r.dial(1 << 10).open(0) }

func (p *peer) write(parts ...[]byte) { p.writes <- slices.Concat(parts...) }

func (p *peer) send(m wire.Method) { p.write(method(1, m)) }

func publishing(key string, persistent bool, size int) []byte {
	var p message.Properties
	if persistent {
		p.DeliveryMode.Set(message.Persistent)
	}
	frames := wire.AppendContentHeader(wire.AppendPublish(nil, 1, "", key, false, false), 1, size, p.Append(nil))
	return wire.AppendBody(frames, 1, make([]byte, size), frameMax)
}

func next[M wire.Method](p *peer) (m M) {
	p.t.Helper()
	select {
	case got := <-p.methods:
		m, ok := got.(M)
		if !ok {
			p.t.Fatalf("got %T %+v, want %T", got, got, m)
		}
		return m
	case <-time.After(time.Second):
		p.t.Fatalf("got nothing, want %T", m)
		return m
	}
}

func call[M wire.Method](p *peer, m wire.Method) M {
	p.t.Helper()
	p.send(m)
	return next[M](p)
}

func (p *peer) hearsNothing() {
	p.t.Helper()
	select {
	case got := <-p.methods:
		p.t.Fatalf("got %T %+v, want nothing yet", got, got)
	case <-time.After(time.Minute):
	}
}

// confirmedUpTo reads acks until they cover tag.
func (p *peer) confirmedUpTo(tag uint64) {
	p.t.Helper()
	for next[*wire.BasicAck](p).DeliveryTag < tag {
	}
}

// closedWith expects the close of the channel or the connection.
func (p *peer) closedWith(code uint16, cause string) {
	p.t.Helper()
	var gotCode uint16
	var text string
	switch m := next[wire.Method](p).(type) {
	case *wire.ChannelClose:
		gotCode, text = m.ReplyCode, m.ReplyText
	case *wire.ConnectionClose:
		gotCode, text = m.ReplyCode, m.ReplyText
	}
	if gotCode != code || !strings.Contains(text, cause) {
		p.t.Fatalf("closed with %d %q, want %d and %q", gotCode, text, code, cause)
	}
}
