package cluster

import (
	"container/heap"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/settmq/settmq/persistence"
)

// world runs cores on one goroutine, with a clock, a network and disks of its own.
type world struct {
	t      *testing.T
	random *rand.Rand
	tuning tuning
	now    time.Duration
	events events
	serial int

	machines []*machine
	cluster  uint64
	cut      map[[2]*machine]bool // from, to
	loss     float64
	jitter   time.Duration

	calm, resting bool // there are no more faults, and no more commits
	changes       int  // of members
	wipedAt       time.Duration

	history
	counts map[string]int
}

type event struct {
	at     time.Duration
	serial int
	run    func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].serial < e[j].serial
}
func (e *events) Push(x any) { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (w *world) after(d time.Duration, run func()) {
	w.serial++
	heap.Push(&w.events, event{w.now + d, w.serial, run})
}

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d) + 1))
}
func (w *world) chance(p float64) bool { return w.random.Float64() < p }

// run plays events for d, or until done reports true, which it then returns.
func (w *world) run(d time.Duration, done func() bool) bool {
	for end := w.now + d; len(w.events) > 0 && w.events[0].at <= end; {
		e := heap.Pop(&w.events).(event)
		w.now = e.at
		e.run()
		if done != nil && done() {
			return true
		}
	}
	return false
}

func (w *world) must(err error) {
	if err != nil {
		w.t.Helper()
		w.t.Fatalf("at %v: %v", w.now, err)
	}
}

// machine is a node's place: a disk, and a process that may be running.
type machine struct {
	w       *world
	name    string
	self    identity
	pastIDs []uint64
	disk    *flawed // holds only what is synced
	up      bool
	life    int // counts crashes, so that the events of a dead process are dropped
	core    *core

	frozenUntil, stalledUntil time.Duration
	streaming                 map[uint64]bool
	broker                    *broker
	checked                   uint64 // the commit number last compared with the history
	transferredIn             uint64 // the last term in which it handed over
}

func (w *world) newMachine() *machine {
	m := &machine{w: w, name: fmt.Sprint("n", len(w.machines)+1), disk: newFlawed()}
	w.machines = append(w.machines, m)
	return m
}

func (m *machine) start() {
	var err error
	m.self, err = loadIdentity(m.disk, m.name)
	m.w.must(err)
	m.up = true
	if m.self.Cluster != 0 {
		m.open()
	}
}

func (m *machine) open() {
	var err error
	m.core, err = openCore(m.disk, m.self, m.w.tuning, zerolog.Nop(), m, func() time.Duration { return m.w.now })
	m.w.must(err)
	m.streaming, m.checked = map[uint64]bool{}, 0
	var tick func(*core)
	tick = func(k *core) {
		k.tick()
		m.tendDamage(k)
		m.later(k.timing.tick()+m.w.upTo(time.Millisecond), tick)
	}
	m.later(m.w.upTo(m.core.timing.tick()), tick)
}

// crash loses all but the disk. A round under way may or may not have reached it.
func (m *machine) crash() {
	if m.core != nil && m.core.writing != nil && m.w.chance(0.5) {
		m.w.must(m.core.writing.write(m.disk))
	}
	m.up, m.core, m.broker, m.frozenUntil, m.stalledUntil = false, nil, nil, 0, 0
	m.life++
	m.w.checkDisk(m)
}

// later makes a call on the core as Cluster.do does, unless the process dies first.
func (m *machine) later(d time.Duration, call func(*core)) {
	life := m.life
	m.w.after(d, func() {
		switch {
		case m.life != life:
		case m.w.now < m.frozenUntil:
			m.later(m.frozenUntil-m.w.now+m.w.upTo(5*time.Millisecond), call)
		default:
			m.do(call)
		}
	})
}

func (m *machine) do(call func(*core)) {
	w, k := m.w, m.core
	call(k)
	w.must(k.advance())
	if k.handOver != nil {
		m.transferredIn = k.vote.Term
	}
	w.checkApplied(m)
	w.checkLease(m)
	m.tendBroker()
	w.must(k.advance())
	if r := k.takeRound(); r != nil {
		m.later(max(m.stalledUntil-w.now, 0)+w.upTo(4*time.Millisecond), func(k *core) {
			w.must(r.write(m.disk))
			if r.commit.Swap {
				w.counts["snapshots installed"]++
			}
			k.finishRound()
		})
	}
}

// reach returns the running machine with id, unless the way there is cut. It
// does what a connection's hello does.
func (m *machine) reach(id uint64) *machine {
	w := m.w
	i := slices.IndexFunc(w.machines, func(to *machine) bool { return to.self.ID == id || slices.Contains(to.pastIDs, id) })
	to := w.machines[i]
	switch {
	case !to.up || w.cut[[2]*machine{m, to}]:
		return nil
	case to.self.ID != id:
		if to.self.Cluster == 0 {
			fresh := to.self.ID
			m.later(0, func(k *core) { k.replace(id, fresh) })
		}
		return nil
	case to.core == nil:
		var err error
		to.self, err = join(to.disk, to.self, w.cluster)
		w.must(err)
		to.open()
	case slices.Contains(to.core.roster().Removed, m.self.ID):
		return nil
	}
	return to
}

func (m *machine) deliver(id uint64, call func(*core)) {
	w, to := m.w, m.reach(id)
	if to == nil || w.chance(w.loss) {
		return
	}
	to.later(w.upTo(w.jitter), call)
	if w.chance(w.loss / 4) {
		to.later(w.upTo(2*time.Second), call) // again, and much too late
	}
}

func (m *machine) send(msg *pb.Message) { m.deliver(msg.GetTo(), func(k *core) { k.receive(msg) }) }

func (m *machine) sendNote(to uint64, n note) {
	from := m.self.ID
	m.deliver(to, func(k *core) { k.receiveNote(from, n) })
}

// sendSnapshot plays a stream, which either end's death or a cut breaks off.
func (m *machine) sendSnapshot(msg *pb.Message) {
	w, id, life := m.w, msg.GetTo(), m.life
	if m.streaming[id] {
		return
	}
	m.streaming[id] = true
	report := func(ok bool) {
		if m.life == life {
			m.later(w.upTo(w.jitter), func(k *core) {
				delete(m.streaming, id)
				k.snapshotSent(id, ok)
			})
		}
	}
	m.later(w.upTo(50*time.Millisecond), func(k *core) {
		var chunks [][]persistence.Write
		at, err := k.state.stream(w.tuning.partBytes*4, func(chunk []persistence.Write) error {
			chunks = append(chunks, chunk)
			return nil
		})
		if unreadable, ok := errors.AsType[unreadableError](err); ok {
			k.noteDamage(unreadable.key)
		}
		to := m.reach(id)
		if err != nil || to == nil {
			report(false)
			return
		}
		var in *incoming
		var step func()
		from, toLife := k.self.ID, to.life
		step = func() {
			switch {
			case to.life != toLife:
				report(false)
			case w.now < to.frozenUntil:
				w.after(to.frozenUntil-w.now, step)
			case m.life != life || w.cut[[2]*machine{m, to}] || w.chance(w.loss/10):
				to.do(func(k *core) { k.abandonSnapshot(in) })
				report(false)
			case in != nil && len(chunks) == 0:
				to.do(func(k *core) { report(k.finishSnapshot(in, from, msg.GetTerm(), at) == nil) })
			default:
				to.do(func(k *core) {
					if in == nil {
						in, err = k.beginSnapshot(msg.GetTerm())
					} else {
						err, chunks = k.receiveChunk(in, chunks[0], func() {}), chunks[1:]
					}
				})
				if err != nil {
					report(false)
				} else {
					w.after(time.Millisecond+w.upTo(w.jitter), step)
				}
			}
		}
		w.after(0, step)
	})
}
