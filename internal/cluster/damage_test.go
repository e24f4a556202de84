package cluster

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/settmq/settmq/persistence"
)

// flawed is a store in which some values cannot be read until they are written again.
type flawed struct {
	*persistence.Memory
	unreadable map[flaw]bool
	seeThrough bool // for the simulation's own checks
}

type flaw struct {
	space persistence.Space
	key   string
}

func newFlawed() *flawed {
	return &flawed{Memory: persistence.NewMemory(), unreadable: map[flaw]bool{}}
}

func (f *flawed) Apply(c *persistence.Commit) error {
	for _, w := range c.Writes {
		delete(f.unreadable, flaw{w.Space, string(w.Key)})
	}
	if c.Swap {
		clear(f.unreadable)
	}
	return f.Memory.Apply(c)
}

func (f *flawed) Get(s persistence.Space, key []byte) ([]byte, error) {
	if f.unreadable[flaw{s, string(key)}] && !f.seeThrough {
		return nil, persistence.ErrDamaged
	}
	return f.Memory.Get(s, key)
}

func (f *flawed) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	return f.Memory.Scan(r, func(key, value []byte) bool {
		if f.unreadable[flaw{r.Space, string(key)}] && !f.seeThrough {
			value = nil
		}
		return visit(key, value)
	})
}

// scan reads the machine's state as if nothing were damaged. What a repair has written shows.
func (m *machine) scan(r persistence.Range, visit func(k, v []byte) bool) error {
	m.disk.seeThrough = true
	defer func() { m.disk.seeThrough = false }()
	return m.core.state.scanOnly(r, visit)
}

// damage spoils some values that are sound on the other machines, and an applied entry.
func (w *world) damage(m *machine) {
	for _, key := range slices.Sorted(maps.Keys(w.read(m.disk.Memory.Scan, persistence.Range{}))) {
		f := flaw{persistence.Replicated, key}
		if key != headKey && w.chance(0.2) && !slices.ContainsFunc(w.machines, func(other *machine) bool { return other.hasFlaw(key) }) {
			m.disk.unreadable[f] = true
		}
	}
	var stored position
	w.must(readRecord(m.disk, positionRecord, &stored))
	if k := m.core; k != nil && stored.Index > k.log.base.Index {
		m.disk.unreadable[flaw{persistence.Local, string(k.log.at(stored.Index).key(stored.Index, 0))}] = true
	}
}

func (m *machine) hasFlaw(key string) bool {
	return m.disk.unreadable[flaw{persistence.Replicated, key}]
}

// tendDamage does what Cluster.scrub and Cluster.fetchCopies do.
func (m *machine) tendDamage(k *core) {
	w, from := m.w, k.self.ID
	if len(m.disk.unreadable) > 0 && w.chance(0.03) {
		_, _ = k.state.scan(persistence.Range{}, func(key, value []byte) bool { // it fails during a swap
			return value != nil || k.noteDamage(key)
		})
	}
	for _, key := range k.wanted() {
		members := k.roster().Members
		if to := members[w.random.IntN(len(members))].ID; to != from {
			m.deliver(to, func(peer *core) {
				if v, err := peer.state.copyOf([]byte(key)); err == nil {
					peer.network.(*machine).deliver(from, func(k *core) {
						w.counts["copies fetched"]++
						k.receiveCopy(to, key, v)
					})
				}
			})
		}
	}
}

// read does what Leadership.Get does.
func (b *broker) read(m *machine, key []byte) {
	if _, err := m.core.state.get(persistence.Replicated, key); errors.Is(err, persistence.ErrDamaged) && m.core.stumble(b.leadership, key) {
		m.w.counts["brokers that met damage"]++
		if b.leadership.err == nil {
			m.w.t.Fatalf("at %v: the broker on %s can commit after it has read damage", m.w.now, m.name)
		}
	}
}

// spoil restarts a node with the value of a key unreadable.
func (tr *trio) spoil(i int, key string) {
	tr.stop(i)
	store := tr.configs[i].Store
	check(tr.t, write(store, persistence.Write{Key: []byte(key), Value: []byte(spoiledValue)}))
	tr.configs[i].Store = spoiled{store}
	tr.start(i)
}

const spoiledValue = "spoiled"

// spoiled is flawed for many goroutines: it cannot read spoiledValue.
type spoiled struct{ persistence.Store }

func (s spoiled) Get(space persistence.Space, key []byte) ([]byte, error) {
	value, err := s.Store.Get(space, key)
	if string(value) == spoiledValue {
		return nil, persistence.ErrDamaged
	}
	return value, err
}

func (s spoiled) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	return s.Store.Scan(r, func(key, value []byte) bool {
		if string(value) == spoiledValue {
			value = nil
		}
		return visit(key, value)
	})
}

func TestAValueThatNoMemberHasIsDamageAsOnASingleNode(t *testing.T) {
	t.Parallel()
	tr := newTrio(t)
	tr.start(0, 1, 2)
	tr.put("lost", "value")
	for i := range tr.nodes {
		tr.spoil(i, "lost")
	}
	tr.eventually("a broker is told, and can go on", func() bool {
		leadership, _ := tr.lead()
		defer func() { check(t, leadership.Close()) }()
		_, err := leadership.Get(persistence.Replicated, []byte("lost"))
		committed := write(leadership, persistence.Write{Key: []byte("after"), Value: []byte("damage")}) == nil
		if errors.Is(err, persistence.ErrRepairing) && committed {
			t.Fatal("a broker has committed while a repair was open")
		}
		return errors.Is(err, persistence.ErrDamaged) && committed
	})
}

func TestACopyCountsOnlyForItsOwnStretchOfTheLog(t *testing.T) {
	key, store := []byte("key"), spoiled{persistence.NewMemory()}
	check(t, write(store, persistence.Write{Key: key, Value: []byte(spoiledValue)}))
	k := &core{state: newState(store, position{}), repairs: map[string]*repair{}}
	k.assembler.at = position{point: point{Index: 10}, Roster: roster{Members: []member{{ID: 2}}}}
	applyTo := func(index uint64, writes ...persistence.Write) {
		k.assembler.at.Index = index
		k.state.advance(k.assembler.at, writes)
		k.mend(writes)
	}
	expect := func(when, want string) {
		if got, _ := k.state.get(persistence.Replicated, key); !bytes.Equal(got, []byte(want)) {
			t.Errorf("%s, the value is %q, want %q", when, got, want)
		}
	}
	k.noteDamage(key)
	k.receiveCopy(2, "key", valueCopy{Index: 9, Value: []byte("older")})
	expect("after a copy from before the damage", "")
	k.receiveCopy(2, "key", valueCopy{Index: 12, Value: []byte("right")})
	applyTo(11)
	expect("before the copy's entry", "")
	applyTo(12)
	expect("at the copy's entry", "right")

	k.noteDamage(key)
	applyTo(13, persistence.Write{Key: key, Value: []byte("newer")})
	k.receiveCopy(2, "key", valueCopy{Index: 12, Value: []byte("right")})
	expect("after a write and a late copy", "newer")
}

func TestAMemberThatHasLostAcknowledgedEntriesStops(t *testing.T) {
	t.Parallel()
	tr := newTrio(t)
	for i := range tr.configs {
		tr.configs[i].ElectionTimeout = 2 * time.Second // only this leader knows what was acknowledged
	}
	tr.start(0, 1, 2)
	tr.put("key", "first")
	leadership, leader := tr.lead()
	check(t, leadership.Close())
	i := (leader + 1) % 3
	tr.stop(i)
	older := tr.configs[i].Store.(*persistence.Memory).Clone()
	tr.start(i)
	tr.put("key", "second")
	tr.eventually("the leader has the acknowledgement", func() bool {
		return !slices.ContainsFunc(tr.nodes[leader].Status().Members, func(m Member) bool { return m.Lag > 0 })
	})
	tr.stop(i)
	tr.configs[i].Store = older
	tr.start(i)
	tr.eventually("the member stops", func() bool { return tr.nodes[i].Err() != nil })
	if err := tr.nodes[i].Close(); !errors.Is(err, persistence.ErrDamaged) {
		t.Errorf("it stopped with %v, want damage", err)
	}
	tr.nodes[i] = nil
}
