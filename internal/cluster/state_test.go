package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/settmq/settmq/persistence"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lateStore runs something between a scan's call and its view.
type lateStore struct {
	persistence.Store
	beforeScan func()
}

func (s *lateStore) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	if before := s.beforeScan; before != nil {
		s.beforeScan = nil
		before()
	}
	return s.Store.Scan(r, visit)
}

// A scan shows one commit's state, wherever the writes are and whatever is
// applied and flushed while it starts.
func TestScanSeesOneCommit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	store := &lateStore{Store: persistence.NewMemory()}
	s, models := newState(store, position{}), []contents{{}}
	key := func() []byte { return fmt.Append(nil, random.IntN(30)) }
	var flushing *round
	step := func() {
		next, writes := maps.Clone(models[len(models)-1]), make([]persistence.Write, random.IntN(4))
		for i := range writes {
			w := &writes[i]
			w.Key = key()
			if random.IntN(3) > 0 {
				w.Value = fmt.Append(nil, len(models))
				next[string(w.Key)] = string(w.Value)
			} else {
				delete(next, string(w.Key))
			}
		}
		s.advance(position{Number: uint64(len(models))}, writes)
		models = append(models, next)
		switch {
		case random.IntN(3) > 0:
		case flushing == nil:
			flushing = new(round)
			s.beginFlush(flushing)
		case flushing.commit.Number == 0:
			check(t, flushing.write(store))
		default:
			s.finish(flushing)
			flushing = nil
		}
	}
	for range 3000 {
		step()
		store.beforeScan = func() {
			for range random.IntN(12) {
				step()
			}
		}
		r, limit := persistence.Range{From: key()[1:], To: key()[random.IntN(2):]}, 1+random.IntN(30)
		var got, want []string
		at, err := s.scan(r, func(key, value []byte) bool {
			got = append(got, string(key)+"="+string(value))
			return len(got) < limit
		})
		check(t, err)
		for _, k := range slices.Sorted(maps.Keys(models[at.Number])) {
			if k >= string(r.From) && (len(r.To) == 0 || k < string(r.To)) && len(want) < limit {
				want = append(want, k+"="+models[at.Number][k])
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("from %q to %q at commit %d: got %q, want %q", r.From, r.To, at.Number, got, want)
		}
	}
}

func TestLogReadsBackOrReportsDamage(t *testing.T) {
	store, r := persistence.NewMemory(), new(round)
	l, err := loadLog(store)
	check(t, err)
	// The last is a part with the largest key and value that a commit may have.
	data := [][]byte{nil, []byte("small"), bytes.Repeat([]byte("0123456789"), 110_000)}
	for i, d := range data {
		l.append(r, []*pb.Entry{{Index: new(uint64(i + 1)), Term: new(uint64(1)), Data: d}})
	}
	check(t, r.write(store))
	l, err = loadLog(store)
	check(t, err)
	entries, err := l.Entries(1, 4, 1<<30)
	check(t, err)
	if !slices.EqualFunc(entries, data, func(e *pb.Entry, d []byte) bool { return bytes.Equal(e.GetData(), d) }) {
		t.Fatal("the entries changed in the store")
	}

	key := l.at(2).key(2, 0)
	check(t, write(store, persistence.Write{Space: persistence.Local, Key: key, Value: []byte("smell")}))
	if _, err := l.Entries(1, 4, 1<<30); !errors.Is(err, persistence.ErrDamaged) {
		t.Errorf("a changed entry gives %v", err)
	}
	check(t, write(store, persistence.Write{Space: persistence.Local, Key: key}))
	if _, err := loadLog(store); !errors.Is(err, persistence.ErrDamaged) {
		t.Errorf("a missing entry gives %v", err)
	}
}
