package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
)

// This file is what a commit does for all histories, and their share of the budget.

const (
	// upkeepTime is how long a commit is held up for the upkeep of histories that can wait.
	upkeepTime = 2 * time.Millisecond
	// diskPoll is how often the disk's room is looked at while nothing is recorded.
	diskPoll = time.Second
	// memoryBytes is what all histories together may take in a store that has no disk.
	memoryBytes = 128 << 20
)

// Collect implements commit.Writer.
func (s *Store) Collect(batch *commit.Batch) {
	s.mu.Lock()
	logs := s.touched
	s.touched = nil
	for _, l := range logs {
		l.touched = false
	}
	s.mu.Unlock()

	now, all := s.clock.Now(), make([]changes, len(logs))
	for i, l := range logs {
		if l.recorder != nil {
			all[i] = l.recorder.collect(now)
		}
	}
	s.closeOldPages()
	s.unreserved.Store(0)
	batch.Later(func() error {
		s.commit(batch, logs, all, now)
		return nil
	})
}

// commit adds what has changed in some histories to a batch. Upkeep comes first, since it can
// read only what earlier commits have stored.
func (s *Store) commit(batch *commit.Batch, logs []*log, all []changes, now clock.Time) {
	for i, l := range logs {
		l.rule = all[i].rule
		if l.deleted || all[i].deleted {
			l.delete()
		}
	}
	tended, behind := s.tendLine(batch, now)
	for i, l := range logs {
		if l.deleted {
			continue
		}
		if l.arrears > stepBytes && l.tendedIn != batch.Epoch() {
			l.upkeep(batch, now)
		}
		l.write(batch, &all[i], now)
	}
	for _, l := range append(tended, logs...) {
		if l.end(batch, now) {
			s.lineUp(l)
		}
	}
	s.shareRoom()
	if len(s.line) > 0 {
		s.touch(nil)
	}
	if behind {
		s.committer.Sync()
	}
}

func (s *Store) lineUp(l *log) {
	if !l.inLine {
		l.inLine, s.line = true, append(s.line, l)
	}
}

// tendLine gives a step of upkeep to those that have waited longest, for as long as a commit
// can be held up. It reports whether that leaves work which need not wait.
func (s *Store) tendLine(batch *commit.Batch, now clock.Time) (tended []*log, behind bool) {
	for until := time.Now().Add(upkeepTime); len(s.line) > 0 && (tended == nil || time.Now().Before(until)); {
		l := s.line[0]
		s.line[0], s.line, l.inLine = nil, s.line[1:], false
		behind = l.upkeep(batch, now) || behind
		tended = append(tended, l)
	}
	return tended, behind || len(s.line) > 0
}

// room says what the budget has for events that nobody has reserved for.
func (s *Store) room() room {
	switch waiting, full := s.unreserved.Load(), s.committer.CommitBytes(); {
	case waiting >= 2*full || s.committer.Room(commit.Move) <= 0:
		return roomNone
	case waiting >= full:
		return roomForEvents
	}
	return roomForBodies
}

// allowance returns what all histories together may take: as much as is still free for
// messages. So history alone fills half of the disk at most, and gives way to a backlog.
func (s *Store) allowance() (bytes int64, onDisk bool) {
	room := s.committer.Room(commit.Move)
	if room > math.MaxInt64/2 {
		return memoryBytes, false
	}
	return max(room, 0), true
}

// shareRoom cuts the largest histories down to one size, if all are too much together.
func (s *Store) shareRoom() {
	allowance, onDisk := s.allowance()
	if onDisk && s.bytes.Load() > 0 && !s.polling.Swap(true) {
		time.AfterFunc(diskPoll, s.pollDisk)
	}
	if s.bytes.Load() <= allowance {
		return
	}
	s.mu.Lock()
	logs := slices.Collect(maps.Keys(s.logs))
	s.mu.Unlock()
	slices.SortFunc(logs, func(a, b *log) int { return cmp.Compare(a.bytes.Load(), b.bytes.Load()) })
	left := allowance / 8 * 7
	for i, l := range logs {
		share, size := left/int64(len(logs)-i), l.bytes.Load()
		left -= min(share, size)
		if size > share && l.first < l.closed {
			l.squeezeTo = share
			s.lineUp(l)
		}
	}
}

// pollDisk goes by real time, as the disk does.
func (s *Store) pollDisk() {
	s.polling.Store(false)
	if s.committer.Err() == nil {
		s.touch(nil)
	}
}
