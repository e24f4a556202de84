package session

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

const (
	// gatherPatience is how long a leader waits while no session comes to it.
	gatherPatience = 3 * time.Second
	// lookEvery is how often it looks meanwhile which members are running.
	lookEvery = 20 * time.Millisecond
)

// gathering is a new leader's first moments, while the sessions of the running members come
// to it. Messages flow, but nobody may declare, subscribe or get. So an exclusive queue, an
// exclusive consumer and a single active one find their places free. At its end, what
// belongs to the sessions that have not come is given up.
type gathering struct {
	registry *vhost.Registry
	progress chan struct{}
	// open is closed when the wait is over, and ended also if the host closes first.
	open, ended chan struct{}

	mu       sync.Mutex // guards the rest
	heard    map[string]bool
	expected map[uint64]string // the members of the sessions that have yet to come
	arriving int
	standby  []standby
	over     bool
}

func gather(registry *vhost.Registry, members func() []string, closing <-chan struct{}) *gathering {
	g := &gathering{
		registry: registry, progress: make(chan struct{}, 1), open: make(chan struct{}), ended: make(chan struct{}),
		heard: map[string]bool{}, expected: map[uint64]string{},
	}
	go g.run(members, closing)
	return g
}

func (g *gathering) run(members func() []string, closing <-chan struct{}) {
	defer close(g.ended)
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	// Time is counted in looks, so that none passes while this node gets no CPU.
	for idle := time.Duration(0); !g.finish(members(), idle >= gatherPatience); {
		select {
		case <-g.progress:
			idle = 0
		case <-look.C:
			idle += lookEvery
		case <-closing:
			return
		}
	}
	op := &queue.Op{Env: g.registry.Env}
	slices.SortStableFunc(g.standby, standby.compare)
	for _, s := range g.standby {
		op.Begin()
		s.consumer.Start(op)
		op.End()
	}
	g.standby = nil
	g.registry.GiveUpAbsent()
	close(g.open)
}

// finish reports whether the wait is over, after which every session comes too late.
func (g *gathering) finish(members []string, anyway bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	all := len(g.expected) == 0 && !slices.ContainsFunc(members, func(m string) bool { return !g.heard[m] })
	if g.over = (all || anyway) && g.arriving == 0; g.over {
		g.expected = nil
	}
	return g.over
}

// change runs do under the lock, unless the wait is over.
func (g *gathering) change(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.over {
		return
	}
	do()
	select {
	case g.progress <- struct{}{}:
	default:
	}
}

// expect notes the sessions that a member has. If it has been here before, they have ended here.
func (g *gathering) expect(member string, sessions []uint64) {
	g.change(func() {
		for i := 0; !g.heard[member] && i < len(sessions); i++ {
			g.expected[sessions[i]] = member
		}
		g.heard[member] = true
	})
}

func (g *gathering) forget(session uint64) {
	g.mu.Lock()
	_, expected := g.expected[session]
	g.mu.Unlock()
	if expected {
		g.change(func() { delete(g.expected, session) })
	}
}

func (g *gathering) forgetMember(member string) {
	g.change(func() { maps.DeleteFunc(g.expected, func(_ uint64, of string) bool { return of == member }) })
}

// arrive reports whether a session is in time. If so, arrived has to follow.
func (g *gathering) arrive(session uint64) (inTime bool) {
	g.change(func() {
		if _, inTime = g.expected[session]; inTime {
			delete(g.expected, session)
			g.arriving++
		}
	})
	return inTime
}

func (g *gathering) arrived() { g.change(func() { g.arriving-- }) }

// standby is a consumer of a queue that has a single active one.
type standby struct {
	consumer *Consumer
	served   clock.Time
	session  uint64
}

// compare puts first the one that was served last, which may still be at work on that message,
// and then those of older sessions.
func (s standby) compare(other standby) int {
	return cmp.Or(cmp.Compare(other.served, s.served), cmp.Compare(s.session, other.session))
}

// standBy reports whether it is going to start the consumer.
func (g *gathering) standBy(s standby) (later bool) {
	g.change(func() { g.standby, later = append(g.standby, s), true })
	return later
}
