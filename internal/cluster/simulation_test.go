package cluster

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

var seeds = flag.Int("seeds", 25, "how many seeds TestSimulation runs")

// TestSimulation runs the core through faults. One seed is run again with
// -seeds 2000 -run 'TestSimulation/^seed=1234$'.
func TestSimulation(t *testing.T) {
	totals, ran := map[string]int{}, 0
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			for name, n := range simulate(t, seed).counts {
				totals[name] += n
			}
			ran++
		})
	}
	t.Logf("%d seeds: %v", ran, totals)
	for _, name := range []string{"snapshots installed", "wipes", "additions", "removals", "hand-overs", "crashes", "commits that overlapped", "copies fetched", "brokers that met damage"} {
		if ran >= 60 && totals[name] == 0 {
			t.Errorf("no seed had any %s", name)
		}
	}
}

func TestSimulationRepeatsItself(t *testing.T) {
	first, second := simulate(t, 7), simulate(t, 7)
	if first.serial != second.serial || first.now != second.now || !maps.Equal(first.decided, second.decided) {
		t.Fatalf("one seed made %d events in %v, and then %d in %v", first.serial, first.now, second.serial, second.now)
	}
}

func simulate(t *testing.T, seed uint64) *world {
	cryptotest.SetGlobalRandom(t, seed) // Raft draws its timeouts from crypto/rand
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), cut: map[[2]*machine]bool{}, counts: map[string]int{}}
	w.decided = map[uint64]int{}
	size := func(least, most int) int64 { return int64(least + w.random.IntN(most-least)) }
	w.tuning = tuning{
		electionTimeout: DefaultElectionTimeout,
		partBytes:       int(size(64, 600)), windowBytes: size(1300, 8000), flushBytes: size(200, 20_000), cacheBytes: size(0, 30*slotWeight),
		awayLogBytes: size(0, 60*slotWeight), behindLogBytes: size(60*slotWeight, 400*slotWeight),
	}
	w.weather()

	var members []member
	for range []int{3, 3, 3, 5}[w.random.IntN(4)] {
		m := w.newMachine()
		m.start()
		members = append(members, member{ID: m.self.ID, Name: m.name})
	}
	founder := w.machines[0]
	var err error
	founder.self, err = found(founder.disk, founder.self, members)
	w.must(err)
	w.cluster = founder.self.Cluster
	founder.open()

	for range 20 {
		w.run(w.upTo(2500*time.Millisecond), nil)
		w.fault()
	}
	w.heal()
	return w
}

func (w *world) weather() {
	w.loss = []float64{0, 0, 0.01, 0.05, 0.2}[w.random.IntN(5)]
	w.jitter = time.Duration([]int{1, 5, 30, 150}[w.random.IntN(4)]) * time.Millisecond
}

// leader returns the leader of the highest term, or nil.
func (w *world) leader() (leader *machine) {
	for _, m := range w.machines {
		if m.core != nil && m.core.leads() && (leader == nil || m.core.vote.Term > leader.core.vote.Term) {
			leader = m
		}
	}
	return leader
}

func (w *world) fault() {
	victim, leader := w.machines[w.random.IntN(len(w.machines))], w.leader()
	other := victim
	if leader != nil && w.chance(0.5) {
		victim = leader
	}
	restart := func(m *machine, within time.Duration) {
		if m.up {
			m.crash()
			w.counts["crashes"]++
			w.after(w.upTo(within), m.start)
		}
	}
	switch w.random.IntN(14) {
	case 0, 1:
		restart(victim, 3*time.Second)
	case 2:
		restart(victim, 100*time.Millisecond)
	case 3:
		for _, m := range w.machines {
			restart(m, time.Second)
		}
	case 4, 5:
		w.counts["partitions"]++
		whole := w.chance(0.6) // or else some links, some of them one way
		for _, m := range w.machines {
			for _, link := range [][2]*machine{{m, victim}, {victim, m}} {
				if whole || w.chance(0.5) {
					w.cut[link] = true
				}
			}
		}
		w.after(w.upTo(4*time.Second), func() { clear(w.cut) })
	case 6:
		w.counts["freezes"]++
		victim.frozenUntil = w.now + w.upTo(3*time.Second)
	case 7:
		w.counts["disk stalls"]++
		victim.stalledUntil = w.now + w.upTo(8*time.Second)
	case 8:
		w.weather()
	case 12, 13:
		// Damage and the loss of another disk together may leave no copy.
		if w.members(leader) != nil {
			w.damage(victim)
		}
	case 9:
		if leader != nil {
			leader.later(0, func(k *core) {
				if m, err := k.chooseSuccessor(other.name); err == nil && m.ID != k.self.ID {
					w.counts["hand-overs"]++
					k.beginHandOver(m.ID)
				}
			})
		}
	default:
		w.changeMembers(leader, victim)
	}
}

// members returns the machines in the leader's roster, if all are voters, none
// has been wiped, and each has that roster on its disk.
func (w *world) members(leader *machine) (members []*machine) {
	if leader == nil || leader.core.mayChange() != nil {
		return nil
	}
	roster := leader.core.roster()
	for _, listed := range roster.Members {
		i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.self.ID == listed.ID })
		if i < 0 || listed.Learner {
			return nil
		}
		var at position
		w.must(readRecord(w.machines[i].disk, positionRecord, &at))
		if !slices.Equal(at.Roster.Members, roster.Members) {
			return nil
		}
		members = append(members, w.machines[i])
	}
	return members
}

// changeMembers does what a careful operator may: it never takes a majority away.
func (w *world) changeMembers(leader, victim *machine) {
	members := w.members(leader)
	if members == nil || w.now < leader.frozenUntil || slices.ContainsFunc(members, func(m *machine) bool { return len(m.disk.unreadable) > 0 }) {
		return
	}
	w.changes++
	count := func(what string) func(error) {
		return func(err error) {
			if err == nil {
				w.counts[what]++
			}
		}
	}
	switch choice := w.random.IntN(3); {
	case choice == 0 && len(members) < 5:
		m := w.newMachine()
		m.start()
		leader.do(func(k *core) { k.add(member{ID: m.self.ID, Name: m.name}, count("additions")) })
	case choice == 1 && len(members) > 3:
		leader.do(func(k *core) { k.remove(victim.name, count("removals")) })
	case victim.up && slices.Contains(members, victim):
		w.counts["wipes"]++
		victim.crash()
		victim.pastIDs, victim.disk, w.wipedAt = append(victim.pastIDs, victim.self.ID), newFlawed(), w.now
		victim.start()
	}
}

// heal ends the faults. The cluster must then commit again, bring every member's
// disk to the same state, and keep nothing that it does not need.
func (w *world) heal() {
	w.calm, w.loss, w.jitter = true, 0, 5*time.Millisecond
	clear(w.cut)
	before := w.confirmed
	if !w.run(time.Minute, func() bool { return w.confirmed > before+5 }) {
		w.t.Fatalf("nothing was confirmed in the minute after the faults: %s", w)
	}
	w.resting = true
	var members []*machine
	for tries := 0; members == nil; tries++ {
		if tries == 60 {
			w.t.Fatalf("the members did not come to rest: %s", w)
		}
		w.run(time.Second, nil)
		members = w.members(w.leader())
		if slices.ContainsFunc(members, func(m *machine) bool {
			k := m.core
			return k == nil || k.applied != w.leader().core.log.last() || len(k.log.slots) > 0 || k.writing != nil || len(k.sweeps) > 0 ||
				len(m.disk.unreadable) > 0
		}) {
			members = nil
		}
	}
	for _, m := range members {
		if number := m.core.state.at.Number; number < w.confirmed {
			w.t.Fatalf("%s ends at commit %d, and %d was confirmed", m.name, number, w.confirmed)
		}
		w.checkDisk(m)
		left := w.read(m.disk.Scan, persistence.Range{Space: persistence.Spare})
		maps.Copy(left, w.read(m.disk.Scan, persistence.Range{Space: persistence.Local}))
		maps.DeleteFunc(left, func(key, _ string) bool {
			isRecord := key[0] == byte(commit.KindRaft) && key[1] != entryPrefix[0]
			return isRecord || m.broker != nil && m.broker.spilled[key] != ""
		})
		if len(left) > 0 {
			w.t.Fatalf("%s still holds %q", m.name, slices.Sorted(maps.Keys(left)))
		}
	}
	w.loseMajority(members)
}

// loseMajority stops every node in the middle of work, and recovers from the
// one with the most. That one has all that was confirmed.
func (w *world) loseMajority(members []*machine) {
	w.resting = false
	w.run(time.Second+w.upTo(time.Second), nil)
	var best *machine
	var most Recovery
	for _, m := range members {
		m.crash()
		r, err := Inspect(m.disk)
		w.must(err)
		if r.Term > most.Term || r.Term == most.Term && r.Index > most.Index {
			best, most = m, r
		}
	}
	_, err := Detach(best.disk)
	w.must(err)
	got := w.read(best.disk.Scan, persistence.Range{})
	if !slices.ContainsFunc(w.tried[w.decided[w.confirmed]:], func(c contents) bool { return maps.Equal(c, got) }) {
		w.t.Fatalf("what was recovered from %s is not commit %d or a later one", best.name, w.confirmed)
	}
	if name, err := MemberName(best.disk); name != "" || err != nil || best.disk.Last() < w.confirmed {
		w.t.Fatalf("the recovered store is member %q (%v) at number %d, after commit %d", name, err, best.disk.Last(), w.confirmed)
	}
}

func (w *world) String() (s string) {
	for _, m := range w.machines {
		if k := m.core; k != nil {
			s += fmt.Sprintf("\n%s %x: leader %x, %+v, log %d-%d, applied %d, %+v", m.name, k.self.ID, k.leader, k.vote, k.log.base.Index, k.log.last(), k.applied, k.roster())
		}
	}
	return s
}
