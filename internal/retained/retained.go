// Package retained owns MQTT's retained messages: the last one of each topic, in memory
// for matching and in the store for a restart.
package retained

import (
	"encoding/binary"
	"errors"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/topic"
	"github.com/settmq/settmq/persistence"
)

const (
	// entryBytes is what a retained message counts for beyond its own size.
	entryBytes = 192
	// partBytes is how much of a message one record holds.
	partBytes = commit.MaxRecordBytes / 2
	// stepEntries is how many messages are looked at under one hold of the lock.
	stepEntries = 2048
)

// Cost returns what it counts for, in memory and in the store, to retain m.
func Cost(m message.Message) int64 { return entryBytes + int64(m.Size()) }

// entry is the message of one topic. It keeps its id when the message is replaced.
type entry struct {
	topic   string // points into message
	message message.Message
	expires clock.Time
	id      uint64
	parts   int // that the store has
	dirty   bool
}

// Config is what a Store is made from.
type Config struct {
	Committer *commit.Committer
	Clock     *clock.Clock
	VHost     uint64
	// NewID is called inside the gate.
	NewID func() uint64
	// Count is told how the cost of all messages changes.
	Count func(bytes int64)
}

// Store is the retained messages of one vhost. It is a commit.Writer, so a topic is
// written once in a commit, however often it has changed. Whoever changes it holds the gate.
type Store struct {
	config Config
	timer  clock.Timer

	mu       sync.Mutex // guards the rest, and the entries
	byTopic  *btree.BTreeG[*entry]
	byExpiry *btree.BTreeG[*entry]
	dirty    []*entry
	armed    clock.Time
	closed   bool
}

// New returns an empty store.
func New(config Config) *Store {
	s := &Store{config: config}
	s.timer.Fire = s.expire
	s.byTopic = btree.NewG(16, func(a, b *entry) bool { return a.topic < b.topic })
	s.byExpiry = btree.NewG(16, func(a, b *entry) bool { return a.expires < b.expires || (a.expires == b.expires && a.id < b.id) })
	return s
}

// Cost returns what the message of a topic counts for, or 0.
func (s *Store) Cost(name string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e, ok := s.byTopic.Get(&entry{topic: name}); ok {
		return Cost(e.message)
	}
	return 0
}

// Put retains a topic.RetainedCopy in the place of its topic's message. One without a body
// only removes that.
func (s *Store) Put(m message.Message) {
	var h topic.Header
	h.Read(m)
	s.mu.Lock()
	defer s.mu.Unlock()
	e, found := s.byTopic.Get(&entry{topic: h.Topic})
	if found {
		s.remove(e)
	}
	if m.BodySize() == 0 || s.closed {
		return
	}
	if !found {
		e = &entry{id: s.config.NewID()}
	}
	s.add(e, m, &h)
	s.touch(e)
	s.config.Committer.Grow(int64(m.Size()))
}

// Delete removes the message of a topic, if there is one.
func (s *Store) Delete(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e, found := s.byTopic.Get(&entry{topic: name}); found {
		s.remove(e)
	}
}

func (s *Store) add(e *entry, m message.Message, h *topic.Header) {
	e.topic, e.message, e.expires = h.Topic, m, clock.Time(h.Expires)
	s.byTopic.ReplaceOrInsert(e)
	s.config.Count(Cost(m))
	if e.expires != 0 {
		s.byExpiry.ReplaceOrInsert(e)
		s.arm(e.expires)
	}
}

func (s *Store) remove(e *entry) {
	s.byTopic.Delete(e)
	if e.expires != 0 {
		s.byExpiry.Delete(e)
	}
	s.config.Count(-Cost(e.message))
	e.topic, e.message = "", message.Message{}
	s.touch(e)
}

func (s *Store) touch(e *entry) {
	if e.dirty {
		return
	}
	e.dirty, s.dirty = true, append(s.dirty, e)
	if len(s.dirty) == 1 {
		s.config.Committer.Touch(s)
	}
	s.config.Committer.Grow(commit.KeyBytes)
}

func (s *Store) arm(at clock.Time) {
	if s.armed == 0 || at < s.armed {
		s.armed = at
		s.config.Clock.Set(&s.timer, at)
	}
}

// expire removes some of the messages whose time is up.
func (s *Store) expire() {
	s.config.Committer.Enter()
	defer s.config.Committer.Leave()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.armed = 0
	now := s.config.Clock.Now()
	for n := 0; s.byExpiry.Len() > 0; n++ {
		first, _ := s.byExpiry.Min()
		if first.expires > now || n == stepEntries {
			s.arm(first.expires)
			return
		}
		s.remove(first)
	}
}

// Match returns some of the messages whose topics match a filter, of about so many bytes
// at most, from a topic on. It returns the topic to go on from, or "" at the end.
func (s *Store) Match(filter, from string, bytes int64) (matches []message.Message, next string) {
	prefix, looked := topic.Prefix(filter), 0
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byTopic.AscendGreaterOrEqual(&entry{topic: max(from, prefix)}, func(e *entry) bool {
		if !strings.HasPrefix(e.topic, prefix) || (prefix == filter && e.topic != filter) {
			return false
		}
		if looked >= stepEntries || bytes <= 0 {
			next = e.topic
			return false
		}
		looked += 1 + len(e.topic)/256
		if topic.Match(filter, e.topic) {
			matches, bytes = append(matches, e.message), bytes-Cost(e.message)
		}
		return true
	})
	return matches, next
}

// Remove removes some messages, for a vhost that is about to go, and reports whether any are left.
func (s *Store) Remove() (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range min(stepEntries, s.byTopic.Len()) {
		first, _ := s.byTopic.Min()
		s.remove(first)
	}
	return s.byTopic.Len() > 0
}

// Close removes every message, and has the store take no more.
func (s *Store) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for s.Remove() {
	}
	s.config.Clock.Stop(&s.timer)
}

// A message is stored in parts, each of which begins with the size of the whole.
const sizeBytes = 4

// Collect implements commit.Writer.
func (s *Store) Collect(batch *commit.Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.dirty {
		id, whole, had := e.id, e.message.Bytes(), e.parts
		parts := (len(whole) + partBytes - 1) / partBytes
		e.parts, e.dirty = parts, false
		batch.Later(func() error {
			for i := range max(parts, had) {
				key := commit.KindRetained.Key(s.config.VHost, id, uint64(i))
				if i >= parts {
					batch.Delete(persistence.Replicated, key)
					continue
				}
				part := whole[i*partBytes : min((i+1)*partBytes, len(whole))]
				value := binary.BigEndian.AppendUint32(batch.Buffer(sizeBytes+len(part)+commit.SealBytes), uint32(len(whole)))
				batch.Put(persistence.Replicated, key, commit.Seal(key, append(value, part...)))
			}
			return nil
		})
	}
	s.dirty = nil
}

// Load fills the stores from what is stored. storeOf returns nil for a vhost that is
// missing. Each record of a message that cannot be put together goes to damaged.
func Load(store persistence.Store, storeOf func(vhost uint64) *Store, damaged func(key []byte, err error)) error {
	var keys [][]byte // of the parts that whole is made of so far
	var whole []byte
	giveUp := func(err error) {
		for _, key := range keys {
			damaged(key, err)
		}
		keys, whole = nil, nil
	}
	errPart := errors.New("a part of the message is missing")
	err := commit.Load(store, commit.KindRetained, func(key, value []byte) error {
		if len(key) != len(commit.KindRetained.Key(0, 0, 0)) || len(value) < sizeBytes {
			return message.ErrDamaged
		}
		vhost, id := binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(key[9:])
		if len(keys) > 0 && string(keys[0][:17]) != string(key[:17]) {
			giveUp(errPart)
		}
		keys, whole = append(keys, key), append(whole, value[sizeBytes:]...)
		if len(whole) < int(binary.BigEndian.Uint32(value)) {
			return nil
		}
		var h topic.Header
		m, err := message.FromBytes(whole)
		switch s := storeOf(vhost); {
		case err != nil || !h.Read(m) || h.Topic == "":
			giveUp(message.ErrDamaged)
		case s == nil:
			giveUp(errors.New("its vhost is missing"))
		default:
			s.load(&entry{id: id, parts: len(keys)}, m, &h)
			keys, whole = nil, nil
		}
		return nil
	}, damaged)
	giveUp(errPart)
	return err
}

// load is called inside the gate. A topic is stored twice only if it was set anew while its
// first record could not be read, and then the later one holds.
func (s *Store) load(e *entry, m message.Message, h *topic.Header) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier, ok := s.byTopic.Get(&entry{topic: h.Topic}); ok {
		s.remove(earlier)
	}
	s.add(e, m, h)
}
