package session_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	client "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/settmq/settmq/amqp"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/mqtt"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// A world is a cluster without Raft: three members with real carriers, protocols and clients,
// and one store that each leader takes over from the last. A seed chooses the faults and the
// delays, while the order of goroutines is left to the scheduler.

const patience = time.Minute

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func (d *dice) roll(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(n)
}

// dawdle mostly takes no time.
func (d *dice) dawdle() { time.Sleep(time.Duration(max(d.roll(6000)-4000, 0)) * time.Microsecond) }

var errDeposed = errors.New("deposed")

// term is the store of one leader. The commit during which it is deposed may be stored or not.
type term struct {
	persistence.Store
	dice    *dice
	deposed atomic.Bool
}

func (t *term) current() error {
	if t.deposed.Load() {
		return errDeposed
	}
	return nil
}

func (t *term) Apply(c *persistence.Commit) error {
	t.dice.dawdle()
	if t.deposed.Load() && t.dice.roll(2) == 0 {
		return errDeposed
	}
	err := t.Store.Apply(c)
	t.dice.dawdle()
	return errors.Join(err, t.current())
}

type leader struct {
	term      *term
	committer *commit.Committer
	clock     *clock.Clock
	registry  *vhost.Registry
	host      *session.Host
	// lines is the members' goroutines.
	lines sync.WaitGroup
}

type member struct {
	name    string
	carrier *session.Carrier
	server  *connection.Server
	mqtt    *connection.Server
	cut     func() // ends its line with no word; nil on the leader
	gone    chan struct{}
}

type world struct {
	t *testing.T
	dice
	store              persistence.Store
	incoming, outgoing *commit.Pool
	members            []*member
	leader             *leader
}

const maxMessageSize = 8 << 20

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, store: persistence.NewMemory(), incoming: commit.NewPool(64 << 20), outgoing: commit.NewPool(64 << 20)}
	w.random = rand.New(rand.NewPCG(seed, 0))
	for i := range 3 {
		m := &member{name: fmt.Sprint("n", i), carrier: session.NewCarrier(w.config(nil), maxMessageSize, 0)}
		m.server = amqp.NewServer(amqp.Config{Broker: m.carrier.Broker(), Logger: zerolog.Nop()})
		m.mqtt = mqtt.NewServer(mqtt.Config{Broker: m.carrier.Broker(), Logger: zerolog.Nop(), VHost: "/"})
		w.members = append(w.members, m)
	}
	w.elect(0, w.members...)
	t.Cleanup(w.close)
	return w
}

func (w *world) config(r *vhost.Registry) session.Config {
	return session.Config{Registry: r, RemoteGuest: true, ConsumerTimeout: time.Hour, Incoming: w.incoming, Outgoing: w.outgoing}
}

// close also requires that every charge has been given back.
func (w *world) close() {
	for _, m := range w.members {
		m.carrier.Stop()
		m.server.Drop()
		m.mqtt.Drop()
		m.carrier.Close()
	}
	w.end(false)
	if in, out := w.incoming.Used(), w.outgoing.Used(); in != 0 || out != 0 {
		w.t.Errorf("%d bytes are still charged for what comes in, and %d for what goes out", in, out)
	}
}

// elect starts a leader on one member, which is reached by those that are named.
func (w *world) elect(on int, reaching ...*member) {
	l := &leader{term: &term{Store: w.store, dice: &w.dice}, clock: clock.New(0)}
	l.committer = commit.New(l.term, nil)
	var err error
	l.registry, err = vhost.Open(vhost.Config{
		Committer: l.committer, Clock: l.clock, Logger: zerolog.Nop(), Tuning: blocklog.DefaultTuning(), MaxMessageSize: maxMessageSize,
		Seed: vhost.Seed{VHost: "/", User: "guest", Password: "guest"}, Replicated: true,
	})
	check(w.t, err)
	l.clock.Start()
	var names []string
	for _, m := range reaching {
		names = append(names, m.name)
	}
	l.host = session.NewHost(session.NewBroker(w.config(l.registry)), session.HostConfig{
		Members: func() []string { return names }, Current: l.term.current, Falters: func(bool) bool { return l.term.deposed.Load() },
	})
	w.leader = l
	for _, m := range reaching {
		if m == w.members[on] {
			m.cut = nil
			l.lines.Go(func() { m.carrier.Visit(l.host, m.name) })
		} else {
			w.link(m)
		}
	}
	// A member that had not arrived by the next change would have been cut off meanwhile.
	for _, m := range reaching {
		check(w.t, m.carrier.Ready(w.t.Context()))
	}
}

// link gives a member a line with delays, on which a cut loses what is under way.
func (w *world) link(m *member) {
	near, a := net.Pipe()
	b, far := net.Pipe()
	l, gone := w.leader, make(chan struct{})
	m.gone, m.cut = gone, func() { _, _ = a.Close(), b.Close() }
	for _, ends := range [][2]net.Conn{{a, b}, {b, a}} {
		l.lines.Go(func() {
			_, _ = io.Copy(slowWriter{ends[0], &w.dice}, ends[1])
			_ = ends[0].Close()
		})
	}
	l.lines.Go(func() { _ = l.host.Serve(m.name, far) })
	l.lines.Go(func() {
		defer close(gone)
		_ = m.carrier.Serve(near)
	})
}

type slowWriter struct {
	io.Writer
	dice *dice
}

func (s slowWriter) Write(b []byte) (int, error) {
	s.dice.dawdle()
	return s.Writer.Write(b)
}

// end ends the leader, in good order or by a crash.
func (w *world) end(crash bool) {
	l := w.leader
	if l == nil {
		return
	}
	w.leader = nil
	if crash {
		l.term.deposed.Store(true)
		w.dawdle()
	}
	l.registry.Env.StopDeliveries()
	for _, m := range w.members {
		if crash && m.cut != nil {
			m.cut()
		}
	}
	if crash {
		l.committer.Sync() // it may be told of its end by nothing else
	}
	l.host.Close()
	l.clock.Close()
	l.registry.Stop()
	if err := l.committer.Close(); !crash {
		check(w.t, err)
	}
	l.lines.Wait()
}

func (w *world) changeLeader(crash bool) {
	w.end(crash)
	w.elect(w.roll(len(w.members)), w.members...)
}

// relink cuts a member's line, and gives it another to the same leader.
func (w *world) relink(m *member) {
	if m.cut != nil {
		m.cut()
		<-m.gone
		w.link(m)
		check(w.t, m.carrier.Ready(w.t.Context()))
	}
}

func (w *world) dial(m *member) *client.Connection {
	w.t.Helper()
	conn, err := client.DialConfig("amqp://guest:guest@"+m.name, client.Config{Dial: func(string, string) (net.Conn, error) {
		near, far := net.Pipe()
		m.server.Serve(far, nil)
		return near, nil
	}})
	check(w.t, err)
	return conn
}

func (w *world) channel(conn *client.Connection) *client.Channel {
	w.t.Helper()
	ch, err := conn.Channel()
	check(w.t, err)
	return ch
}
