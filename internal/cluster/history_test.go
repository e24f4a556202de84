package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// Every commit stores its own serial number under headKey, so a store says which
// of all the commits ever tried it stands for.
const headKey = "head"

type contents map[string]string

// history is what the stores are held to.
type history struct {
	tried     []contents     // by serial: the state that the commit leaves
	decided   map[uint64]int // by commit number: the serial that somebody has applied
	confirmed uint64         // the highest number that a broker was told is done
}

func (w *world) read(scan func(persistence.Range, func(k, v []byte) bool) error, r persistence.Range) contents {
	c, last := contents{}, ""
	w.must(scan(r, func(k, v []byte) bool {
		if string(k) <= last {
			w.t.Fatalf("a scan gave %q after %q", k, last)
		}
		c[string(k)], last = string(v), string(k)
		return true
	}))
	return c
}

func (s *state) scanOnly(r persistence.Range, visit func(k, v []byte) bool) error {
	_, err := s.scan(r, visit)
	return err
}

func (w *world) decide(who string, number uint64, head []byte) {
	serial := int(binary.BigEndian.Uint64(head))
	if first, found := w.decided[number]; found && first != serial {
		w.t.Fatalf("at %v: %s has try %d as commit %d, and another store has try %d", w.now, who, serial, number, first)
	}
	w.decided[number] = serial
}

func (w *world) compare(who string, number uint64, got contents) {
	want := contents{}
	if number > 0 {
		if got[headKey] == "" {
			w.t.Fatalf("at %v: %s is at commit %d and has no head", w.now, who, number)
		}
		w.decide(who, number, []byte(got[headKey]))
		want = w.tried[w.decided[number]]
	}
	if !maps.Equal(got, want) {
		w.t.Fatalf("at %v: %s differs from commit %d:\n got %q\nwant %q", w.now, who, number, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
}

func (w *world) checkApplied(m *machine) {
	s := m.core.state
	number := s.at.Number
	if number == m.checked || s.swapping {
		return
	}
	if number < m.checked {
		w.t.Fatalf("at %v: %s went back from commit %d to %d", w.now, m.name, m.checked, number)
	}
	m.checked = number
	if w.chance(0.1) {
		w.compare(m.name, number, w.read(m.scan, persistence.Range{}))
		return
	}
	head, err := s.get(persistence.Replicated, []byte(headKey))
	w.must(err)
	w.decide(m.name, number, head)
}

func (w *world) checkDisk(m *machine) {
	var at position
	w.must(readRecord(m.disk, positionRecord, &at))
	w.compare("the disk of "+m.name, at.Number, w.read(m.disk.Memory.Scan, persistence.Range{}))
}

// checkLease holds that nobody is elected while another's lease runs. A vote
// that a leader asked for is exempt, and may arrive after it has changed its mind.
func (w *world) checkLease(m *machine) {
	if !m.core.leads() {
		return
	}
	for _, old := range w.machines {
		if k := old.core; k != nil && k.leadership != nil && k.vote.Term < m.core.vote.Term &&
			w.now < time.Duration(k.leadership.lease.Load()) && old.transferredIn != k.vote.Term {
			w.t.Fatalf("at %v: %s leads during the lease of %s", w.now, m.name, old.name)
		}
	}
}

type view struct {
	state, spilled contents
	number         uint64
}

// broker stands in for a broker instance. It makes commits of the same shapes:
// new messages, deletes of old ones, overwritten records and spills.
type broker struct {
	leadership *leadership
	view            // that its confirmed commits leave
	proposed   view // that all its commits leave
	spillKey   []byte
	stopping   bool
}

func (m *machine) tendBroker() {
	w, k := m.w, m.core
	if b := m.broker; b != nil && b.leadership.asked && !b.stopping {
		b.stopping = true
		m.later(w.upTo(300*time.Millisecond), func(k *core) {
			if len(b.leadership.proposals) == 0 {
				b.checkView(m)
			}
			k.endLeadership()
			m.broker = nil
		})
	}
	if !k.vacant() {
		return
	}
	b := &broker{leadership: k.beginLeadership(), view: view{number: k.state.at.Number, spilled: contents{}}}
	b.state, b.spillKey = w.read(m.scan, persistence.Range{}), commit.KindSpill.Key(b.number+1)
	w.compare("the new leader "+m.name, b.number, b.state)
	m.broker, b.leadership.serving = b, true
	w.counts["tenures"]++
	// Each of these begins a commit when its last is done.
	b.proposed = b.view
	for range 1 + w.random.IntN(commit.MaxInFlight) {
		m.later(0, func(*core) { b.commit(m) })
	}
}

// checkView holds that a broker sees its own commits and no others, even deposed.
func (b *broker) checkView(m *machine) {
	w, scan := m.w, m.scan
	spilled := w.read(scan, persistence.Range{Space: persistence.Local, From: b.spillKey, To: append(bytes.Clone(b.spillKey), 0xff)})
	if !maps.Equal(w.read(scan, persistence.Range{}), b.state) || !maps.Equal(spilled, b.spilled) {
		w.t.Fatalf("at %v: the broker on %s does not see the state that it made", w.now, m.name)
	}
}

func (b *broker) commit(m *machine) {
	w := m.w
	if m.broker != b {
		return
	}
	if w.calm && w.resting {
		m.later(time.Second, func(*core) { b.commit(m) })
		return
	}
	if w.chance(0.05) {
		b.checkView(m)
	}
	b.read(m, fmt.Append(nil, "m", w.random.IntN(48)))
	serial, next, spilled := len(w.tried), maps.Clone(b.proposed.state), maps.Clone(b.proposed.spilled)
	c := &persistence.Commit{Number: b.proposed.number + 1}
	put := func(space persistence.Space, into contents, key string, value []byte) {
		c.Writes = append(c.Writes, persistence.Write{Space: space, Key: []byte(key), Value: value})
		into[key] = string(value)
		if value == nil {
			delete(into, key)
		}
	}
	put(persistence.Replicated, next, headKey, binary.BigEndian.AppendUint64(nil, uint64(serial)))
	writes := w.random.IntN(5)
	if w.chance(0.05) {
		writes = 40
	}
	for i := range writes {
		key, value := fmt.Sprint("m", w.random.IntN(48)), bytes.Repeat(fmt.Appendf(nil, "%d.%d ", serial, i), 1+w.random.IntN(12))
		if w.chance(0.3) {
			value = nil
		}
		if w.chance(0.1) {
			put(persistence.Local, spilled, string(b.spillKey)+key, value)
		} else {
			put(persistence.Replicated, next, key, value)
		}
	}
	w.tried, b.proposed = append(w.tried, next), view{next, spilled, c.Number}
	if len(b.leadership.proposals) > 0 {
		w.counts["commits that overlapped"]++
	}
	m.core.commit(b.leadership, c, func(err error) {
		for _, write := range c.Writes {
			clear(write.Value) // as the committer reuses its buffers
		}
		if err != nil {
			if !errors.Is(err, ErrDeposed) {
				w.must(err)
			}
			return
		}
		if c.Number <= w.confirmed && w.decided[c.Number] != serial {
			w.t.Fatalf("at %v: %s confirmed commit %d over a confirmed one", w.now, m.name, c.Number)
		}
		if c.Number != b.number+1 {
			w.t.Fatalf("at %v: %s confirmed commit %d after %d", w.now, m.name, c.Number, b.number)
		}
		w.decide(m.name, c.Number, []byte(next[headKey]))
		w.checkMajority(m)
		w.confirmed = max(w.confirmed, c.Number)
		w.counts["commits confirmed"]++
		b.state, b.spilled, b.number = next, spilled, c.Number
		m.later(w.upTo(120*time.Millisecond), func(*core) { b.commit(m) })
	})
}

// checkMajority looks on the disks for the entry that the leader has just applied.
func (w *world) checkMajority(leader *machine) {
	at := leader.core.assembler.at
	key := leader.core.log.at(at.Index).key(at.Index, 0)
	// The voters may have changed since, by one.
	voters, copies := len(at.Roster.confState().Voters), 0
	for _, m := range w.machines {
		if _, err := m.disk.Memory.Get(persistence.Local, key); err == nil || len(m.pastIDs) > 0 && w.now-w.wipedAt < 10*time.Second {
			copies++
			continue
		}
		var stored position
		w.must(readRecord(m.disk, positionRecord, &stored))
		if stored.Index >= at.Index {
			copies++
		}
	}
	if changing := w.changes > 0; copies*2 <= voters && (!changing || copies*2 < voters) {
		w.t.Fatalf("at %v: commit %d was confirmed with %d copies among %d voters", w.now, at.Number, copies, voters)
	}
}
