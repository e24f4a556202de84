package blocklog

import (
	"container/list"
	"encoding/binary"
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// Group is the logs of one queue. Every method of it, of its logs and of their
// refs needs the queue's mutex, and the holder calls Report before unlocking.
type Group struct {
	store *Store
	mu    *sync.Mutex
	id    uint64
	label func() string // names the queue in reports of damage

	logs    []*Log
	keys    []*Keys
	index   *Index
	lastSeq uint64

	resident    int64 // bytes in memory, as the store knows them
	grown       int64 // change in resident not yet reported
	sharedGrown int64 // likewise for runs, which belong to no one group
	taken       int64 // change in the number of Refs, likewise
	refs        int64 // their number, as the store knows it
	unwritten   int64 // bytes for the next batch not yet reported
	spared      int64 // bytes that it need not write after all, likewise
	listed      *list.Element

	fetches  []*Fetch // that nobody has taken yet
	missed   *Fetch
	fetching int
	failing  bool // a read has failed, and Retry has not come
	failed   bool // and that has been reported

	hurt atomic.Bool // damage has been reported; see HeldKeys.Orphaned

	idle    bool
	changed bool // a log has something for the next batch
	touched bool // and the committer knows
	deleted bool
}

// Open returns the group of a queue, with the logs that were stored for it.
func (s *Store) Open(id uint64, mu *sync.Mutex, label func() string) *Group {
	g := &Group{store: s, mu: mu, id: id, label: label}
	if observer := s.tuning.Observer; observer != nil {
		observer.GroupOpened(id, label())
	}
	s.recovery.restore(g)
	return g
}

// Logs returns the group's logs.
func (g *Group) Logs() []*Log { return g.logs }

// LastSeq returns the sequence number of the newest message. Numbers rise
// across all logs of a group, which is what orders their messages.
func (g *Group) LastSeq() uint64 { return g.lastSeq }

// NewLog adds a log. A group has at most one durable and one other log of each
// class; what classes mean is up to the queue.
func (g *Group) NewLog(class uint16, durable bool) *Log {
	l := &Log{stored: stored{group: g, area: &g.store.spill}, class: class, durable: durable}
	if durable {
		l.area = &g.store.durable
	}
	l.prefix = binary.BigEndian.AppendUint16(l.area.key(commit.KindMessages, g.id), class)
	g.logs = append(g.logs, l)
	return l
}

// SetIdle says whether nobody is reading the logs. Stored messages are then not
// worth keeping in memory.
func (g *Group) SetIdle(idle bool) { g.idle = idle }

// Report tells the committer and the budget what has changed since the last call.
func (g *Group) Report() {
	s := g.store
	if g.changed && !g.touched {
		g.touched = true
		s.committer.Touch(g)
	}
	if g.unwritten > 0 {
		s.committer.Grow(g.unwritten)
		g.unwritten = 0
	}
	if g.spared > 0 {
		s.committer.Shrink(g.spared)
		g.spared = 0
	}
	grown := g.grown + g.sharedGrown
	g.resident += g.grown
	g.grown, g.sharedGrown = 0, 0
	if grown != 0 {
		s.resident.Add(grown)
	}
	if g.taken != 0 {
		s.taken.Add(g.taken)
		g.refs, g.taken = g.refs+g.taken, 0
	}
	if g.resident > 0 && g.listed == nil {
		s.mu.Lock()
		g.listed = s.groups.PushBack(g)
		s.mu.Unlock()
	}
	if grown > 0 {
		s.checkBudget()
	}
}

// Collect implements commit.Writer.
func (g *Group) Collect(batch *commit.Batch) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.touched = false
	g.write(batch, false)
}

// shed writes all that is only in memory, to forget it after the commit. It
// returns how many bytes that will free.
func (g *Group) shed(batch *commit.Batch) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.write(batch, true)
	return g.resident
}

func (g *Group) write(batch *commit.Batch, all bool) {
	g.changed = false
	if g.deleted {
		return
	}
	for _, k := range g.keys {
		k.write(batch)
	}
	g.index.write(batch)
	trim := all
	for _, l := range g.logs {
		l.write(batch, all)
		trim = trim || l.overWindow()
	}
	g.Report()
	if !trim {
		return
	}
	batch.Release(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if all {
			g.listed = nil // the store took it off the list
		}
		for _, l := range g.logs {
			l.trim(all)
		}
		g.Report()
	})
}

// Delete drops every message, taken or not. Refs into the group stay safe to
// settle.
func (g *Group) Delete() {
	s := g.store
	var swept *area
	for _, a := range []*area{&s.durable, &s.spill} {
		for _, l := range g.logs {
			if l.area != a || !l.written {
				continue
			}
			if l.durable {
				s.committer.Delete(stateKey(g.id, l.class))
			}
			if swept != a {
				swept = a
				s.sweeper.add(a, a.key(commit.KindMessages, g.id), a.key(commit.KindMessages, g.id+1))
			}
		}
	}
	for _, l := range g.logs {
		for l.front != nil {
			l.remove(l.front)
		}
		l.dirty, l.toDelete = nil, nil
	}
	for _, k := range g.keys {
		k.filter.drop(math.MaxInt)
	}
	g.deleted, g.taken = true, -g.refs
	g.Report()
	if g.listed != nil {
		s.mu.Lock()
		s.groups.Remove(g.listed)
		s.mu.Unlock()
	}
}

// SaveDelivered has the next batch record exactly which messages were ever
// taken, so that after a clean stop no others are flagged as redelivered.
func (g *Group) SaveDelivered() {
	for _, l := range g.logs {
		if l.durable && l.live > 0 && l.takenTo != l.savedTakenTo {
			l.stale, g.changed = true, true
		}
	}
}

func (g *Group) reportDamage(err error) {
	if errors.Is(err, persistence.ErrRepairing) {
		return
	}
	g.hurt.Store(true)
	g.store.damaged.Add(1)
	g.store.logger.Error().Err(err).Str("queue", g.label()).
		Msg("stored messages are damaged and will not be delivered; run settmq check")
}
