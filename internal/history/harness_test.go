package history

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/persistence"
)

const start clock.Time = 1_700_000_000_000_000

// fixture stands in for a broker's queues.
type fixture struct {
	*Store
	t    testing.TB
	disk persistence.Store
	log  bytes.Buffer
	ids  uint64
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t testing.TB, disk persistence.Store, now clock.Time, limits commit.Limits) *fixture {
	f := &fixture{t: t, disk: disk, ids: disk.Last() << 20}
	committer := commit.New(disk, nil)
	committer.SetLimits(limits)
	t.Cleanup(func() { check(t, committer.Close()) })
	var err error
	f.Store, err = Recover(committer, clock.Frozen(now), zerolog.New(zerolog.SyncWriter(&f.log)))
	check(t, err)
	return f
}

func inMemory(t testing.TB) *fixture {
	return newFixture(t, persistence.NewMemory(), start, commit.Limits{})
}

// crash returns a fixture on what is stored now.
func (f *fixture) crash() *fixture {
	return newFixture(f.t, f.disk.(*persistence.Memory).Clone(), f.clock.Now(), commit.Limits{})
}

func (f *fixture) open(queue uint64, rule Rule) *Recorder {
	f.committer.Enter()
	defer f.committer.Leave()
	return f.Open(Owner{queue, "/", fmt.Sprint("q", queue)}, &rule, 0, func() uint64 {
		f.ids++
		return f.ids
	})
}

// do is one operation.
func (f *fixture) do(r *Recorder, change func()) {
	f.committer.Enter()
	defer f.committer.Leave()
	change()
	r.Report()
}

func (f *fixture) flush() { check(f.t, f.committer.Flush()) }

// settle commits until no upkeep is left.
func (f *fixture) settle() {
	for quiet := 0; quiet < 3; quiet++ {
		last := f.disk.Last()
		f.flush()
		if f.disk.Last() != last {
			quiet = 0
		}
	}
}

func (f *fixture) advance(d time.Duration) {
	f.flush()
	f.clock.Advance(d)
}

func newMessage(id, correlation string, bodySize int, headers ...field.Field) message.Message {
	p := message.Properties{MessageID: message.Some(id), CorrelationID: message.Some(correlation)}
	if len(headers) > 0 {
		p.Headers.Set(headers)
	}
	m, err := message.New(message.Envelope{Exchange: "x", RoutingKey: "key-" + correlation}, p.Append(nil), bytes.Repeat([]byte(id+" "), bodySize)[:bodySize])
	if err != nil {
		panic(err)
	}
	return m
}

var publisher, worker = &Actor{User: "shop", Connection: "a -> b"}, &Actor{User: "billing", Connection: "c -> b", Consumer: "tag"}

// arrive and note are called within do.
func (f *fixture) arrive(r *Recorder, m message.Message) *blocklog.Entry {
	entry := &blocklog.Entry{Message: m, Seq: r.LastSeq() + 1, Enqueued: f.clock.Now()}
	r.Arrive(&Event{Kind: Enqueued, Seq: entry.Seq, At: entry.Enqueued, By: publisher}, m, true, Whole)
	return entry
}

func (f *fixture) note(r *Recorder, entry *blocklog.Entry, kind Kind) {
	r.Note(&Event{Kind: kind, Final: kind == Acked, Seq: entry.Seq, At: f.clock.Now(), By: worker}, entry, true)
}

// lives records n messages that are delivered and acknowledged, with ids from first on.
func (f *fixture) lives(r *Recorder, first, n, bodySize int) {
	f.do(r, func() {
		entries := make([]*blocklog.Entry, n)
		for i := range entries {
			entries[i] = f.arrive(r, newMessage(fmt.Sprint("order-", first+i), "", bodySize))
		}
		for _, kind := range []Kind{Delivered, Acked} {
			for _, entry := range entries {
				f.note(r, entry, kind)
			}
		}
	})
}

// find goes through all pages.
func (f *fixture) find(q Query) (all []*Story) {
	f.t.Helper()
	if q.Count == 0 {
		q.Count = 1000
	}
	for {
		page, next, err := f.Find(f.t.Context(), f.Recorders("/"), q)
		check(f.t, err)
		all = append(all, page...)
		if next == nil {
			return all
		}
		q.After, err = ParseCursor(next.String())
		check(f.t, err)
	}
}

func kinds(s *Story) string {
	var all []string
	for _, e := range s.Events {
		all = append(all, e.Kind.String())
	}
	if s.Incomplete {
		return fmt.Sprint(all, " incomplete")
	}
	return fmt.Sprint(all)
}

const plainLife = "[enqueued delivered acked]"

// expect checks the stories of a key.
func (f *fixture) expect(key string, want ...string) {
	f.t.Helper()
	var got []string
	for _, s := range f.find(Query{Key: key}) {
		got = append(got, kinds(s))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Fatalf("%s: got %v, want %v", key, got, want)
	}
}

func (f *fixture) audit() []blocklog.Finding {
	findings, err := Audit(f.disk.(*persistence.Memory).Clone(), func(uint64) string { return "a queue" })
	check(f.t, err)
	return findings
}

func (f *fixture) checkSound() {
	f.t.Helper()
	if findings := f.audit(); len(findings) > 0 || f.Damaged() > 0 {
		f.t.Fatalf("the audit finds %+v, and the log has %s", findings, &f.log)
	}
}

// stored returns the number of keys in the store, and the size of their values.
func (f *fixture) stored() (keys int, size int64) {
	check(f.t, f.disk.Scan(persistence.Range{}, func(_, value []byte) bool {
		keys, size = keys+1, size+int64(len(value))
		return true
	}))
	return keys, size
}
