package blocklog

import (
	"bytes"
	"encoding/binary"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/persistence"
)

// rig is one log over a store in memory. It runs in a synctest bubble.
type rig struct {
	t         *testing.T
	tuning    Tuning
	disk      *watchedStore
	committer *commit.Committer
	store     *Store
	mu        sync.Mutex
	group     *Group
	log       *Log
}

// watchedStore keeps what a crash would leave after each commit.
type watchedStore struct {
	*persistence.Memory
	images []*persistence.Memory
	during func() // runs inside the next commit
	fault  error  // of every read of a value, if it is set
}

func (s *watchedStore) Get(space persistence.Space, key []byte) ([]byte, error) {
	if s.fault != nil {
		return nil, s.fault
	}
	return s.Memory.Get(space, key)
}

func (s *watchedStore) Apply(c *persistence.Commit) error {
	if during := s.during; during != nil {
		s.during = nil
		during()
	}
	err := s.Memory.Apply(c)
	s.images = append(s.images, s.Clone())
	return err
}

// newRig starts from a copy of from. first runs during the first commit.
func newRig(t *testing.T, from *persistence.Memory, tuning Tuning, durable bool, first func(*rig)) *rig {
	r := &rig{t: t, tuning: tuning, disk: &watchedStore{Memory: from.Clone()}}
	r.committer = commit.New(r.disk, nil)
	t.Cleanup(func() { r.must(r.committer.Close()) })
	var err error
	r.store, err = Recover(r.committer, zerolog.Nop(), tuning)
	r.must(err)
	r.group = r.store.Open(1, &r.mu, func() string { return "q" })
	if len(r.group.Logs()) == 0 {
		r.group.NewLog(0, durable)
	}
	r.log = r.group.Logs()[0]
	if first != nil {
		r.disk.during = func() { first(r) }
	}
	r.must(r.store.Start())
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) do(change func()) {
	r.committer.Enter()
	defer r.committer.Leave()
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.group.Report()
}

// flush commits, and waits for any sweep.
func (r *rig) flush() {
	r.must(r.committer.Flush())
	synctest.Wait()
}

func (r *rig) append(id, size int) { r.log.Append(Item{Message: r.message(id, size)}, 1, 0, 0, 0) }

func (r *rig) message(id, size int) message.Message {
	m, err := message.New(message.Envelope{}, nil, bodyOf(id, size))
	r.must(err)
	return m
}

// peek, peekPassed and load read what they lack, as a queue's operation would.
func (r *rig) peek() *Entry {
	for {
		if e := r.log.Peek(); e != nil || !r.group.ReadMissed() {
			return e
		}
	}
}

func (r *rig) peekPassed(from uint64) *Entry {
	for {
		if e, known := r.log.PeekPassed(from); known || !r.group.ReadMissed() {
			return e
		}
	}
}

func (r *rig) load(ref Ref) *Entry {
	for {
		if e, gone := ref.Load(); e != nil || gone || !r.group.ReadMissed() {
			return e
		}
	}
}

func bodyOf(id, size int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint32(nil, uint32(id)), size/4)
}

func (r *rig) idOf(e *Entry) int {
	r.t.Helper()
	if e == nil {
		r.t.Fatal("a message is missing")
	}
	body := e.Message.Body()
	id := int(binary.BigEndian.Uint32(body))
	if !bytes.Equal(body, bodyOf(id, len(body))) {
		r.t.Fatalf("message %d has changed", id)
	}
	return id
}

func (r *rig) takeAll() (ids []int) {
	r.do(func() {
		for e := r.peek(); e != nil; e = r.peek() {
			ids = append(ids, r.idOf(e))
			r.log.Take().Settle()
		}
	})
	return ids
}
