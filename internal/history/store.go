package history

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/reply"
)

// Store is what the histories of one broker share.
type Store struct {
	committer *commit.Committer
	clock     *clock.Clock
	logger    zerolog.Logger

	bytes      atomic.Int64 // of all histories
	unreserved atomic.Int64 // bytes of events that wait for a commit, and that nobody has reserved for
	polling    atomic.Bool

	events, omitted, droppedEarly, damaged atomic.Int64

	// The committer's own.
	line         []*log // whose upkeep is due, longest first
	scratch      []posting
	withOpenPage []*Recorder // longest first; some have closed theirs since

	mu        sync.Mutex      // guards the rest; taken after a queue's
	unclaimed map[uint64]*log // by queue, until Start
	logs      map[*log]struct{}
	byVHost   map[string]map[string]*Recorder
	touched   []*log
}

// Recover reads the state of each stored history. Each queue that is opened then calls Open
// or Discard, and Start comes after the last.
func Recover(committer *commit.Committer, c *clock.Clock, logger zerolog.Logger) (*Store, error) {
	s := &Store{
		committer: committer, clock: c, logger: logger,
		unclaimed: map[uint64]*log{}, logs: map[*log]struct{}{}, byVHost: map[string]map[string]*Recorder{},
	}
	var deleted []*log
	err := commit.Load(committer.Store(), commit.KindHistory, func(key, value []byte) error {
		st, err := decodeState(value)
		if err != nil || len(key) != len(stateKey(0)) {
			return errMalformed
		}
		l := s.newLog(binary.BigEndian.Uint64(key[1:]), *st)
		l.stored = true
		if l.deleted {
			deleted = append(deleted, l)
		} else {
			s.unclaimed[st.queue] = l
		}
		return nil
	}, func(_ []byte, err error) { s.reportDamage(nil, err) })
	if err != nil {
		return nil, fmt.Errorf("reading the state of the histories: %w", err)
	}
	for _, l := range deleted {
		s.touch(l)
	}
	return s, nil
}

func (s *Store) newLog(id uint64, st state) *log {
	l := &log{store: s, id: id, state: st, closed: st.next, closedOffset: st.nextOffset, squeezeTo: noLimit}
	l.timer.Fire = func() { s.touch(l) }
	return l
}

// Open returns the recorder of a queue whose newest message has the given sequence number,
// with whatever history is stored for it. It is called inside the gate.
func (s *Store) Open(owner Owner, rule *Rule, lastSeq uint64, newID func() uint64) *Recorder {
	l := s.claim(owner.ID)
	if l == nil {
		l = s.newLog(newID(), state{queue: owner.ID, lastSeq: lastSeq, lostSeq: lastSeq})
	}
	r := &Recorder{store: s, owner: owner, log: l, nextPage: l.next, nextOffset: l.nextOffset, lastAt: l.lastAt, lastSeq: l.lastSeq}
	l.recorder = r
	r.lostSeq.Store(l.lostSeq)
	r.SetRule(rule)
	if l.first < l.next {
		r.Note(&Event{Kind: Restarted, At: s.clock.Now()}, nil, false)
		r.Report()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[l] = struct{}{}
	if s.byVHost[owner.VHost] == nil {
		s.byVHost[owner.VHost] = map[string]*Recorder{}
	}
	s.byVHost[owner.VHost][owner.Name] = r
	return r
}

func (s *Store) claim(queue uint64) *log {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.unclaimed[queue]
	delete(s.unclaimed, queue)
	return l
}

// Discard deletes what is stored for a queue that is opened with no history.
func (s *Store) Discard(queue uint64) {
	if l := s.claim(queue); l != nil {
		l.deleted = true
		s.touch(l)
	}
}

// Start deletes the histories whose queues a restart does not keep. After damage a queue's
// definition may only be unreadable, and they stay.
func (s *Store) Start(damage bool) {
	s.mu.Lock()
	queues := slices.Sorted(maps.Keys(s.unclaimed))
	s.mu.Unlock()
	for _, queue := range queues {
		if damage {
			s.claim(queue)
		} else {
			s.Discard(queue)
		}
	}
}

// forget hides a deleted history from lookups.
func (s *Store) forget(r *Recorder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queues := s.byVHost[r.owner.VHost]
	if queues[r.owner.Name] == r {
		delete(queues, r.owner.Name)
	}
	if len(queues) == 0 {
		delete(s.byVHost, r.owner.VHost)
	}
}

func (s *Store) remove(l *log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, l)
}

// touch has the next commit look at l. With nil it only does upkeep, and looks at the disk's room.
func (s *Store) touch(l *log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l != nil && l.touched {
		return
	}
	if s.touched == nil {
		s.touched = make([]*log, 0, 1)
		s.committer.Touch(s)
	}
	if l != nil {
		l.touched, s.touched = true, append(s.touched, l)
	}
}

// reportDamage is given nil for a history that is not known.
func (s *Store) reportDamage(l *log, err error) {
	s.damaged.Add(1)
	event := s.logger.Error().Err(err)
	if l != nil && l.recorder != nil {
		event = event.Stringer("queue", reply.Queue(l.recorder.owner.VHost, l.recorder.owner.Name))
	}
	event.Msg("stored history is damaged, so lookups may miss events; run settmq check")
}

// Damaged returns how many times stored history was found damaged.
func (s *Store) Damaged() int64 { return s.damaged.Load() }

// Stats counts for all histories since the start.
type Stats struct {
	// Bytes is what they take now.
	Bytes int64
	// Omitted events found no room.
	Events, Omitted int64
	// DroppedEarly is the bytes that a size limit dropped before their age.
	DroppedEarly int64
}

// Stats returns the counts.
func (s *Store) Stats() Stats {
	return Stats{s.bytes.Load(), s.events.Load(), s.omitted.Load(), s.droppedEarly.Load()}
}

// Size is what one history takes.
type Size struct {
	Owner
	Bytes int64
}

// Sizes returns that of each history, by vhost and queue.
func (s *Store) Sizes() (all []Size) {
	s.mu.Lock()
	for _, queues := range s.byVHost {
		for _, r := range queues {
			all = append(all, Size{r.owner, r.Bytes()})
		}
	}
	s.mu.Unlock()
	slices.SortFunc(all, func(a, b Size) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) })
	return all
}

// Bytes returns what the history takes in the store. It needs no lock.
func (r *Recorder) Bytes() int64 { return r.log.bytes.Load() }
