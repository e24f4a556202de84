package blocklog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

type seqRange struct{ from, to uint64 }

func (l *stored) holeAt(seq uint64) (seqRange, bool) {
	for _, h := range l.holes {
		if h.from <= seq && seq <= h.to {
			return h, true
		}
	}
	return seqRange{}, false
}

// recovery holds what a start read, until each queue has claimed its part. It
// reads one record for each log and none for a message.
type recovery struct {
	clean  bool
	logs   map[uint64][]storedLog
	holes  map[string][]seqRange // by log prefix
	sweeps []*sweep
}

type storedLog struct {
	class   uint16
	state   state
	damaged bool
}

// cleanKey is present only while a broker is stopped in good order.
func cleanKey() []byte { return commit.KindNode.Named("clean") }

// Recover reads what an earlier run stored. The caller then opens the group of
// each durable queue, and calls Start before any delivery.
func Recover(j *commit.Committer, logger zerolog.Logger, tuning Tuning) (*Store, error) {
	s := &Store{committer: j, logger: logger, tuning: tuning}
	s.bodies.store, s.sweeper.store = s, s
	s.budget.Store(tuning.Budget)
	s.durable = area{space: persistence.Replicated}
	// Start commits, so no two runs that spill get the same number.
	s.spill = area{index: 1, space: persistence.Local, prefix: commit.KindSpill.Key(j.Store().Last() + 1)}

	r := &s.recovery
	r.logs, r.holes = map[uint64][]storedLog{}, map[string][]seqRange{}
	_, err := commit.Read(j.Store(), persistence.Replicated, cleanKey())
	r.clean = err == nil

	addLog := func(key []byte, st state, damaged bool) {
		if len(key) == len(stateKey(0, 0)) {
			id := binary.BigEndian.Uint64(key[1:])
			r.logs[id] = append(r.logs[id], storedLog{binary.BigEndian.Uint16(key[9:]), st, damaged})
		}
	}
	err = commit.Load(j.Store(), commit.KindLog, func(key, value []byte) error {
		st, err := decodeState(value)
		if err == nil {
			addLog(key, st, false)
		}
		return err
	}, func(key []byte, _ error) { addLog(key, state{}, true) })

	err = errors.Join(err, commit.Load(j.Store(), commit.KindSweep, func(key, to []byte) error {
		r.addSweep(&sweep{area: &s.durable, from: key[1:], to: to})
		return nil
	}, func(_ []byte, err error) {
		s.damaged.Add(1)
		logger.Error().Err(err).Msg("the record of a purge is damaged, so purged messages may return; run settmq check")
	}))
	if err != nil {
		return nil, fmt.Errorf("reading the state of the queues: %w", err)
	}
	return s, nil
}

func (r *recovery) addSweep(s *sweep) {
	r.sweeps = append(r.sweeps, s)
	// A purge covers a part of one log; a delete covers a whole group.
	if prefix := len(stateKey(0, 0)); len(s.from) == prefix+9 && len(s.to) == prefix+9 {
		from, _ := splitKey(s.from)
		to, _ := splitKey(s.to)
		r.holes[string(s.from[:prefix])] = append(r.holes[string(s.from[:prefix])], seqRange{from, to - 1})
	}
}

func (r *recovery) restore(g *Group) {
	for _, stored := range r.logs[g.id] {
		l := g.NewLog(stored.class, true)
		l.written, l.holes = true, r.holes[string(l.prefix)]
		st := stored.state
		if stored.damaged {
			g.reportDamage(errors.New("its summary fails its checksum and is being rebuilt"))
			st = l.recount(0, nil)
			l.stale, g.changed = true, true
		}
		l.lastSeq, l.expiring = st.last, st.expiring
		g.lastSeq = max(g.lastSeq, st.last)
		l.savedTakenTo, l.takenTo = st.takenTo, st.takenTo
		if !r.clean {
			l.takenTo = st.last
		}
		l.flagTo = l.takenTo
		if st.live > 0 {
			span := &segment{first: st.first, last: st.last, span: true, written: true}
			l.insertBefore(span, nil)
			l.count(span, int(st.live), int64(st.liveBytes))
		}
	}
}

// recount works out a log's state from its blocks, from a sequence number on.
// It hands those that are damaged to bad, if that is not nil.
func (l *Log) recount(from uint64, bad func(block, error)) state {
	st := state{first: from}
	for _, h := range l.holes {
		st.last = max(st.last, h.to)
	}
	for {
		b, found, err := l.nextBlock(from, math.MaxUint64-1)
		if err != nil {
			l.group.reportDamage(err)
		}
		if !found {
			st.takenTo = st.last
			return st
		}
		from, st.last = b.last+1, max(st.last, b.last)
		s, err := l.segmentOf(b)
		if err != nil {
			if bad != nil {
				bad(b, err)
			}
			continue
		}
		n, size := s.measure()
		st.live, st.liveBytes = st.live+uint64(n), st.liveBytes+uint64(size)
		for i := range s.entries {
			st.expiring = st.expiring || s.entries[i].Expires != 0
		}
	}
}

// Start ends recovery. It withdraws the mark of a clean stop, and returns once
// that is synced: from then on a crash flags every message as redelivered.
func (s *Store) Start() error {
	sweeps := append(s.recovery.sweeps, &sweep{from: commit.KindSpill.Key(), to: bytes.Clone(s.spill.prefix)})
	s.recovery = recovery{clean: s.recovery.clean}
	s.committer.Enter()
	s.committer.Delete(cleanKey())
	for _, sw := range sweeps {
		s.sweeper.resume(sw)
	}
	s.committer.Leave()
	return s.committer.Flush()
}

// CountAsTaken has all that is in the group now flagged as redelivered, even after a clean stop.
func (g *Group) CountAsTaken() {
	for _, l := range g.logs {
		l.takenTo = max(l.takenTo, l.lastSeq)
	}
}

// FoundClean reports whether the last run had stopped in good order.
func (s *Store) FoundClean() bool { return s.recovery.clean }

// MarkClean records that the broker stopped in good order. The caller holds the
// gate, has called SaveDelivered on every group, and delivers nothing more.
func (s *Store) MarkClean() { s.committer.Put(cleanKey(), nil) }
