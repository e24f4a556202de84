package diskstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/settmq/settmq/persistence"
)

// eachStore runs test on both stores. restart closes a store and opens it again.
func eachStore(t *testing.T, test func(t *testing.T, s persistence.Store, restart func(persistence.Store) persistence.Store)) {
	t.Run("Memory", func(t *testing.T) {
		test(t, persistence.NewMemory(), func(s persistence.Store) persistence.Store {
			check(t, s.Close())
			return s.(*persistence.Memory).Clone()
		})
	})
	t.Run("Disk", func(t *testing.T) {
		dir := t.TempDir()
		test(t, open(t, dir, small()), func(s persistence.Store) persistence.Store {
			check(t, s.Close())
			return open(t, dir, small())
		})
	})
}

func TestRefusedCommitChangesNothing(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s persistence.Store, _ func(persistence.Store) persistence.Store) {
		apply(t, s)
		good := put("a", []byte("1"))
		for name, c := range map[string]persistence.Commit{
			"repeated number": {Number: 1, Writes: []persistence.Write{good}},
			"skipped number":  {Number: 3, Writes: []persistence.Write{good}},
			"empty value":     {Number: 2, Writes: []persistence.Write{good, put("b", []byte{})}},
			"empty key":       {Number: 2, Writes: []persistence.Write{good, del("")}},
			"long key":        {Number: 2, Writes: []persistence.Write{good, {Key: make([]byte, persistence.MaxKeyBytes+1)}}},
			"long value":      {Number: 2, Writes: []persistence.Write{good, put("b", make([]byte, persistence.MaxValueBytes+1))}},
			"fresh delete":    {Number: 2, Writes: []persistence.Write{good, {Key: []byte("b"), Fresh: true}}},
			"long and fresh":  {Number: 2, Writes: []persistence.Write{good, {Key: []byte("b"), Fresh: true, Value: make([]byte, persistence.MaxFreshBytes+1)}}},
			"unknown space":   {Number: 2, Writes: []persistence.Write{good, {Space: persistence.SpaceCount, Key: []byte("b")}}},
		} {
			if s.Apply(&c) == nil || s.Last() != 1 {
				t.Errorf("%s was accepted", name)
			}
		}
		expect(t, s, persistence.Range{}, nil)
		largest := put(string(noise(1, persistence.MaxKeyBytes)), noise(2, persistence.MaxValueBytes))
		apply(t, s, largest)
		expect(t, s, persistence.Range{}, modelOf([]persistence.Write{largest}))
	})
}

func TestStoreSharesNoBuffers(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s persistence.Store, _ func(persistence.Store) persistence.Store) {
		for _, size := range []int{10, 10_000} {
			w := put("a", noise(1, size))
			apply(t, s, w)
			clear(w.Key)
			clear(w.Value)
			got, err := s.Get(persistence.Replicated, []byte("a"))
			check(t, err)
			clear(got)
			check(t, s.Scan(persistence.Range{}, func(_, value []byte) bool { clear(value); return true }))
			expect(t, s, persistence.Range{}, model{"a": noise(1, size)})
		}
	})
}

func TestClosedStoreRefuses(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s persistence.Store, _ func(persistence.Store) persistence.Store) {
		check(t, errors.Join(s.Close(), s.Close()))
		_, getErr := s.Get(persistence.Local, []byte("a"))
		for _, err := range []error{getErr, s.Apply(&persistence.Commit{Number: 1}), s.Scan(persistence.Range{}, nil)} {
			if !errors.Is(err, persistence.ErrClosed) {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestPanicInVisitReachesCaller(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s persistence.Store, _ func(persistence.Store) persistence.Store) {
		apply(t, s, puts(0, 1, 1)...)
		defer func() {
			if cause := recover(); cause != "mine" {
				t.Errorf("recovered %v", cause)
			}
		}()
		_ = s.Scan(persistence.Range{}, func(_, _ []byte) bool { panic("mine") })
	})
}

func TestStoreMatchesModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			eachStore(t, func(t *testing.T, s persistence.Store, restart func(persistence.Store) persistence.Store) {
				runModel(t, seed, s, restart)
			})
		})
	}
}

func runModel(t *testing.T, seed uint64, s persistence.Store, restart func(persistence.Store) persistence.Store) {
	random := rand.New(rand.NewPCG(seed, 0))
	key := func() []byte {
		b := make([]byte, 1+random.IntN(4))
		for i := range b {
			b[i] = "\x00a\xff"[random.IntN(3)]
		}
		return b
	}
	sizes := []int{1, 50, inlineBelowBytes - 1, inlineBelowBytes, 30_000}
	models := [persistence.SpaceCount]model{{}, {}, {}}
	for number := uint64(1); number <= 250; number++ {
		writes := make([]persistence.Write, random.IntN(6))
		if random.IntN(30) == 0 {
			writes = make([]persistence.Write, 400)
		}
		for i := range writes {
			writes[i] = persistence.Write{Space: persistence.Space(random.IntN(persistence.SpaceCount)), Key: key()}
			if random.IntN(3) > 0 {
				writes[i].Value = noise(random.Int(), sizes[random.IntN(len(sizes))])
			}
		}
		apply(t, s, writes...)
		for space, m := range models {
			m.apply(persistence.Space(space), writes)
		}
		if random.IntN(80) == 0 {
			s = restart(s)
		}
		if s.Last() != number {
			t.Fatalf("Last is %d, want %d", s.Last(), number)
		}

		space, k := persistence.Space(random.IntN(persistence.SpaceCount)), key()
		got, err := s.Get(space, k)
		if want := models[space][string(k)]; !bytes.Equal(got, want) || errors.Is(err, persistence.ErrNotFound) != (want == nil) {
			t.Fatalf("commit %d: Get(%q) gave %d bytes and %v, want %d bytes", number, k, len(got), err, len(want))
		}
		r := persistence.Range{Space: space, From: key()[1:], To: key()[1:], KeysOnly: random.IntN(4) == 0}
		want := model{}
		for k, value := range models[space] {
			if k >= string(r.From) && (len(r.To) == 0 || k < string(r.To)) {
				want[k] = value
				if r.KeysOnly {
					want[k] = nil
				}
			}
		}
		expect(t, s, r, want)
		visits := 0
		check(t, s.Scan(r, func(_, _ []byte) bool { visits++; return visits < 2 }))
		if visits != min(2, len(want)) {
			t.Fatalf("commit %d: stopped after %d visits of %d keys", number, visits, len(want))
		}
	}
}

// Each commit gives all keys one value, in several parts, while reclaim runs.
func TestReadersSeeWholeCommits(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, s persistence.Store, _ func(persistence.Store) persistence.Store) {
		const keys = 40
		write := func(n int) {
			writes, value := dels(0, keys), noise(n, 40_000)
			for i := range writes {
				writes[i].Value = value
			}
			apply(t, s, writes...)
		}
		write(0)
		var done atomic.Bool
		var readers sync.WaitGroup
		defer readers.Wait()
		defer done.Store(true)
		for range 2 {
			readers.Go(func() {
				for !done.Load() && !t.Failed() {
					got, err := contents(s, persistence.Range{})
					for _, value := range got {
						if value == nil || !bytes.Equal(value, got[name(0)]) {
							t.Error("saw half a commit, or an unreadable value")
						}
					}
					_, getErr := s.Get(persistence.Replicated, []byte(name(7)))
					if err != nil || getErr != nil || len(got) != keys {
						t.Errorf("saw %d keys: %v, %v", len(got), err, getErr)
					}
				}
			})
		}
		for n := range 30 {
			write(n)
		}
		if d, ok := s.(*Disk); ok {
			eventually(t, "space comes back under constant reads", func() bool { return usedBytes(t, d) < 12<<20 })
		}
	})
}

func TestCloneIsIndependent(t *testing.T) {
	m := persistence.NewMemory()
	apply(t, m, puts(0, 100, 5)...)
	clone := m.Clone()
	apply(t, m, dels(0, 50)...)
	apply(t, clone, dels(50, 100)...)
	expect(t, m, persistence.Range{}, modelOf(puts(50, 100, 5)))
	expect(t, clone, persistence.Range{}, modelOf(puts(0, 50, 5)))
}

func sampleCommit(t testing.TB) (persistence.Commit, []byte) {
	c := persistence.Commit{Number: 1 << 40, Writes: []persistence.Write{put("a", noise(1, 300)), del("b"), {Space: persistence.Local, Key: []byte("c"), Value: []byte{0}}}}
	data, err := c.AppendBinary(nil)
	check(t, err)
	return c, data
}

func TestCommitEncoding(t *testing.T) {
	want, data := sampleCommit(t)
	var got persistence.Commit
	for n := range data {
		if got.UnmarshalBinary(data[:n]) == nil {
			t.Fatalf("accepted the first %d bytes", n)
		}
	}
	if got.UnmarshalBinary(append(data, 0)) == nil {
		t.Fatal("accepted a trailing byte")
	}
	check(t, got.UnmarshalBinary(data))
	clear(data)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v", got)
	}
	if _, err := (&persistence.Commit{Number: 1, Writes: []persistence.Write{put("a", []byte{})}}).AppendBinary(nil); err == nil {
		t.Fatal("encoded an empty value as a delete")
	}
}

func FuzzCommitEncoding(f *testing.F) {
	_, data := sampleCommit(f)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second persistence.Commit
		if first.UnmarshalBinary(data) != nil {
			return
		}
		again, err := first.AppendBinary(nil)
		check(t, errors.Join(err, second.UnmarshalBinary(again)))
		if !reflect.DeepEqual(first, second) {
			t.Fatalf("%v became %v", first, second)
		}
	})
}
