package history

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/persistence"
)

var hour = Rule{Age: time.Hour, MaxBytes: defaultMaxBytes}

// fill records lives in commits of a thousand.
func (f *fixture) fill(r *Recorder, first, n int) {
	for i := 0; i < n; i += 1000 {
		f.lives(r, first+i, min(1000, n-i), 0)
		f.flush()
	}
}

func (f *fixture) stateOf(r *Recorder) *state {
	st, err := readState(f.disk, r.log.id)
	check(f.t, err)
	return st
}

func TestKeys(t *testing.T) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	long := strings.Repeat("é", 200)
	rule := &Rule{Headers: []string{"order"}}
	for _, c := range []struct {
		header string
		value  field.Value
		key    string
		want   bool
	}{
		{"order", field.Int(7), "7", true},
		{"order", field.String("7"), "7", true},
		{"order", field.Bytes([]byte("7")), "7", true},
		{"order", field.Float(7), "7", true},
		{"order", field.Float(7.5), "7.5", true},
		{"order", field.Float(math.NaN()), "NaN", false},
		{"order", field.Int(7), "07", false},
		{"order", field.Bool(true), "true", true},
		{"order", field.Void(), "", false},
		{"order", field.String(long + "a"), long + "a", true},
		{"order", field.String(long + "a"), long + "b", false},
		{"other", field.Int(7), "7", false},
		{"traceparent", field.String("00-" + trace + "-00f067aa0ba902b7-01"), trace, true},
		{"traceparent", field.String("00-" + strings.ToUpper(trace) + "-00f067aa0ba902b7-01"), trace, true},
		{"traceparent", field.String("00-" + trace + "-00f067aa0ba902b7-01"), "00f067aa0ba902b7", false},
		{"traceparent", field.String("00-" + strings.Repeat("0", 32) + "-00f067aa0ba902b7-01"), strings.Repeat("0", 32), false},
		{"traceparent", field.String("00-" + trace), trace, false},
	} {
		if got := rule.Matcher(c.key)(newMessage("", "", 0, field.Field{Name: c.header, Value: c.value})); got != c.want {
			t.Errorf("%s = %v has the key %q: %v", c.header, c.value, c.key, got)
		}
	}
}

// countingStore counts the reads.
type countingStore struct {
	persistence.Store
	reads atomic.Int64
}

func (s *countingStore) Get(space persistence.Space, key []byte) ([]byte, error) {
	s.reads.Add(1)
	return s.Store.Get(space, key)
}

func TestALookupReadsLittleOfALargeHistory(t *testing.T) {
	disk := &countingStore{Store: persistence.NewMemory()}
	f := newFixture(t, disk, start, commit.Limits{})
	r := f.open(1, hour)
	const n = 80_000
	f.fill(r, 0, n)
	f.settle()
	if st := f.stateOf(r); st.runs[0].level < 2 || len(st.runs) > 3*mergeRuns {
		t.Fatalf("the runs are %+v", st.runs)
	}
	for i := 0; i < n; i += 997 {
		before := disk.reads.Load()
		f.expect(fmt.Sprint("order-", i), plainLife)
		if reads := disk.reads.Load() - before; reads > 100 {
			t.Fatalf("a lookup took %d reads", reads)
		}
	}
	f.expect(fmt.Sprint("order-", n))
}

func TestLookupsBesideMergesAndDropsMissNothing(t *testing.T) {
	f := inMemory(t)
	r := f.open(1, Rule{Age: time.Hour, MaxBytes: 1 << 20})
	var recorded atomic.Int64
	var writing sync.WaitGroup
	const n = 50_000
	f.fill(r, 0, 1000)
	recorded.Store(1000)
	writing.Go(func() {
		for i := 1000; i < n; i += 500 {
			f.lives(r, i, 500, 0)
			_ = f.committer.Flush() // the lookups report a failure
			recorded.Add(500)
		}
	})
	defer writing.Wait()
	for last := recorded.Load(); last < n; last = recorded.Load() {
		found := f.find(Query{Key: fmt.Sprint("order-", last-900)})
		if recorded.Load()-last < 10_000 && (len(found) != 1 || kinds(found[0]) != plainLife) {
			t.Fatalf("got %+v", found)
		}
	}
	if f.Damaged() > 0 {
		t.Fatal(f.log.String())
	}
}

func TestATrickleSharesItsPages(t *testing.T) {
	f := inMemory(t)
	r := f.open(1, hour)
	for i := range 500 {
		f.lives(r, i, 1, 0)
		f.flush()
	}
	if keys, _ := f.stored(); keys > 15 {
		t.Errorf("500 commits have left %d keys", keys)
	}
	f.expect("order-250", plainLife)
}

func TestManyHistoriesKeepFewPagesInMemory(t *testing.T) {
	f := inMemory(t)
	var all []*Recorder
	for i := range 2 * maxOpenPages {
		all = append(all, f.open(uint64(i+1), hour))
	}
	for round := range 2 {
		for i, r := range all {
			f.lives(r, 2*i+round, 1, 0)
		}
		f.flush()
	}
	f.committer.Enter()
	open := len(slices.DeleteFunc(all, func(r *Recorder) bool { return r.open == nil }))
	f.committer.Leave()
	if open > maxOpenPages {
		t.Errorf("%d pages are open", open)
	}
	for _, key := range []string{"order-0", "order-1", "order-8191"} {
		f.expect(key, plainLife)
	}
	f.advance(2 * time.Hour)
	for f.Stats().Bytes > 0 {
		f.flush()
	}
	f.checkSound()
}

func TestTheSizeLimitDropsTheOldest(t *testing.T) {
	f := inMemory(t)
	const limit = 256 << 10
	r := f.open(1, Rule{Age: time.Hour, MaxBytes: limit})
	for i := 0; i < 20_000; i += 1000 {
		f.fill(r, i, 1000)
		if _, size := f.stored(); size > limit*3/2 {
			t.Fatalf("%d bytes are stored", size)
		}
	}
	f.settle()
	f.expect("order-0")
	f.expect("order-19000", plainLife)
	if stats := f.Stats(); stats.Bytes > limit || stats.Bytes < limit*3/4 || stats.DroppedEarly == 0 {
		t.Errorf("got %+v", stats)
	}
}

func TestALongStoryShowsBothEnds(t *testing.T) {
	f := inMemory(t)
	r := f.open(1, hour)
	f.do(r, func() {
		entry := f.arrive(r, newMessage("poison", "", 0))
		for range 10_000 {
			f.note(r, entry, Delivered)
			f.note(r, entry, Requeued)
			r.Note(&Event{Kind: Moved, Seq: entry.Seq, Next: entry.Seq + 1, At: start}, entry, true)
			entry.Seq++
		}
		f.note(r, entry, Acked)
	})
	s := f.find(Query{Key: "poison"})[0]
	if len(s.Events) != maxEvents || s.Omitted != 20_002-maxEvents || s.Events[0].Kind != Enqueued || s.Events[maxEvents-1].Kind != Acked {
		t.Errorf("got %s with %d omitted", kinds(s), s.Omitted)
	}
}

func TestPagesGoThroughAllQueuesInOrder(t *testing.T) {
	f := inMemory(t)
	recorders := []*Recorder{f.open(1, hour), f.open(2, hour), f.open(3, hour)}
	for i := range 300 {
		r := recorders[i*i%7%3]
		f.do(r, func() { f.arrive(r, newMessage(fmt.Sprint(i), "same", 0)) })
		if i%3 == 2 {
			f.advance(time.Second)
		}
	}
	for _, count := range []int{1, 7, 1000} {
		found, seen := f.find(Query{Key: "same", Count: count, Since: start.Add(10 * time.Second), Until: start.Add(89 * time.Second)}), map[string]bool{}
		for i, s := range found {
			seen[s.Key(MessageID)] = true
			if want := start.Add(time.Duration(10+i/3) * time.Second); s.Events[0].At != want {
				t.Fatalf("story %d began at %d, want %d", i, s.Events[0].At, want)
			}
		}
		if len(found) != 240 || len(seen) != 240 {
			t.Errorf("pages of %d have %d stories, of %d messages", count, len(found), len(seen))
		}
	}
}

func TestHistoryGivesWayOnAFullDisk(t *testing.T) {
	var room atomic.Int64
	room.Store(1 << 30)
	f := newFixture(t, persistence.NewMemory(), start, commit.Limits{DiskRoom: room.Load})
	large, small := f.open(1, hour), f.open(2, hour)
	f.fill(large, 0, 30_000)
	f.fill(small, 30_000, 1000)
	var waiting *blocklog.Entry
	f.do(small, func() { waiting = f.arrive(small, newMessage("waiting", "", 0)) })

	room.Store(400 << 10)
	for f.Stats().Bytes > room.Load() { // nothing is recorded, so it has to look by itself
		time.Sleep(10 * time.Millisecond)
	}
	f.expect("order-0")
	f.expect("order-29999", plainLife)
	f.expect("order-30000", plainLife)

	f.settle()
	f.advance(time.Second)
	_, before := f.stored()
	f.do(small, func() {
		room.Store(0)
		defer room.Store(1 << 30)
		for range 100_000 {
			f.note(small, waiting, Delivered)
		}
	})
	f.settle()
	if _, size := f.stored(); size > before+100 || f.Stats().Omitted != 100_000 {
		t.Errorf("with no room the store grew from %d to %d bytes, and %d events were omitted", before, size, f.Stats().Omitted)
	}
	f.expect("waiting", "[enqueued] incomplete")
	f.expect("order-30000", plainLife)
}

// stalledStore lets no commit end until it is told to.
type stalledStore struct {
	persistence.Store
	resume chan struct{}
}

func (s stalledStore) Apply(c *persistence.Commit) error {
	<-s.resume
	return s.Store.Apply(c)
}

func TestEventsDoNotPileUpBehindAStalledDisk(t *testing.T) {
	const commitBytes = 128 << 10
	disk := stalledStore{persistence.NewMemory(), make(chan struct{})}
	f := newFixture(t, disk, start, commit.Limits{CommitBytes: commitBytes})
	r := f.open(1, hour)
	var entry *blocklog.Entry
	f.do(r, func() { entry = f.arrive(r, newMessage("busy", "", 0)) })
	for range 10 {
		f.do(r, func() {
			for range 100_000 {
				f.note(r, entry, Delivered)
			}
		})
	}
	pending := f.committer.Pending()
	close(disk.resume)
	if pending > 6*commitBytes || f.Stats().Omitted == 0 {
		t.Errorf("%d bytes wait for the disk, and %d events were omitted", pending, f.Stats().Omitted)
	}
	if found := f.find(Query{Key: "busy"}); len(found) != 1 || !found[0].Incomplete {
		t.Errorf("got %+v, want one story that owns up to its gap", found)
	}
}

func TestADeleteGoesOnAfterACrash(t *testing.T) {
	f := inMemory(t)
	r := f.open(1, Rule{Age: time.Hour, MaxBytes: defaultMaxBytes, Bodies: true})
	for i := range stepKeys {
		f.do(r, func() { f.arrive(r, newMessage("m", "", inlineBytes)) })
		if i%256 == 0 {
			f.flush()
		}
	}
	f.settle()
	var after *fixture
	f.do(r, func() {
		r.Delete()
		f.committer.Notify(f.committer.Gathering(), func() { after = f.crash() })
	})
	f.settle()
	after.checkSound()
	after.Start(false)
	after.settle()
	for _, f := range []*fixture{f, after} {
		if keys, _ := f.stored(); keys != 0 {
			t.Errorf("%d keys are left", keys)
		}
	}
}

func TestAHistoryWithNoQueueStaysOnlyAfterDamage(t *testing.T) {
	f := inMemory(t)
	f.fill(f.open(1, hour), 0, 10)
	for _, damage := range []bool{false, true} {
		after := f.crash()
		after.Start(damage)
		after.settle()
		if keys, _ := after.stored(); (keys > 0) != damage {
			t.Errorf("with damage %v, %d keys are left", damage, keys)
		}
	}
}

// Whichever value is damaged, no lookup gives a wrong story, and the audit finds and repairs it.
func TestDamageToEachValue(t *testing.T) {
	whole := inMemory(t)
	rule := Rule{Age: time.Hour, MaxBytes: defaultMaxBytes, Bodies: true}
	r := whole.open(1, rule)
	whole.lives(r, 0, 1, 2*inlineBytes)
	whole.fill(r, 1, 2000)
	whole.settle()
	apply := func(disk persistence.Store, writes ...persistence.Write) {
		check(t, disk.Apply(&persistence.Commit{Number: disk.Last() + 1, Writes: writes}))
	}
	intact := func(disk *persistence.Memory) (n int) {
		f := newFixture(t, disk.Clone(), start, commit.Limits{})
		r := f.open(1, rule)
		for i := 0; i <= 2000; i += 100 {
			for _, s := range f.find(Query{Key: fmt.Sprint("order-", i)}) {
				if !s.Incomplete && kinds(s) != plainLife {
					t.Fatalf("got %s", kinds(s))
				}
				n++
			}
		}
		f.fill(r, 5000, 8000) // past a merge
		f.advance(2 * time.Hour)
		f.settle()
		if f.Stats().Bytes != 0 {
			t.Fatalf("%d bytes are left past their age", f.Stats().Bytes)
		}
		return n
	}
	check(t, whole.disk.Scan(persistence.Range{}, func(key, value []byte) bool {
		disk := whole.disk.(*persistence.Memory).Clone()
		value[len(value)/2] ^= 1
		apply(disk, persistence.Write{Key: key, Value: value})
		before := intact(disk)
		findings, err := Audit(disk, func(uint64) string { return "" })
		check(t, err)
		for _, f := range findings {
			apply(disk, f.Writes...)
		}
		again, err := Audit(disk, func(uint64) string { return "" })
		if len(findings) == 0 || len(again) > 0 || err != nil {
			t.Fatalf("key %x: found %+v, and after the repair %+v, %v", key, findings, again, err)
		}
		if after := intact(disk); len(key) == partKeyBytes && part(key[9]) == partIndex && (before != 21 || after != 21) {
			t.Errorf("a damaged index has left %d stories of 21, and its repair %d", before, after)
		}
		return true
	}))
}

func FuzzDecode(f *testing.F) {
	seed := inMemory(f)
	seed.lives(seed.open(1, Rule{Age: time.Hour, MaxBytes: defaultMaxBytes, Bodies: true}), 0, 3, 5)
	seed.flush()
	check(f, seed.disk.Scan(persistence.Range{}, func(_, value []byte) bool {
		f.Add(value[:len(value)-commit.SealBytes])
		return true
	}))
	f.Fuzz(func(t *testing.T, value []byte) {
		if st, err := decodeState(value); err == nil {
			if again, err := decodeState(st.append(nil)); err != nil || fmt.Sprint(again) != fmt.Sprint(st) {
				t.Fatalf("%+v comes back as %+v, %v", st, again, err)
			}
		}
		if c, err := ParseCursor(string(value)); err == nil {
			if again, err := ParseCursor(c.String()); err != nil || again != c {
				t.Fatalf("%+v comes back as %+v, %v", c, again, err)
			}
		}
		if id := traceID(string(value)); id != "" && len(id) != 32 {
			t.Fatalf("the trace id is %q", id)
		}
		if p, err := decodePage(0, value); err == nil {
			_, indexErr := appendPostings(nil, p, 0)
			err = p.each(func(r *record) bool { return r.event().Seq == r.seq })
			if (err == nil) != (indexErr == nil) {
				t.Fatalf("reading gives %v, and indexing %v", err, indexErr)
			}
		}
	})
}

func BenchmarkRecord(b *testing.B) {
	f := inMemory(b)
	r := f.open(1, Rule{Age: time.Hour, MaxBytes: 64 << 20})
	b.ReportAllocs()
	f.fill(r, 0, b.N)
}
