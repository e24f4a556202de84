package vhost

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// A session in a cluster sends its messages again to the next leader, if it has not heard that
// they are committed. So that none is enqueued twice, each commit also says how far the
// sessions have got whose messages are in it.

const (
	// progressLifetime is how long the record of a session outlasts its absence. Its node gives
	// up on it sooner, whatever the election timeout.
	progressLifetime = 15 * time.Minute
	// maxOutcomes is more messages than a run has. Only the returns of a longer transaction
	// can go untold.
	maxOutcomes = 256 << 10
)

// Outcomes has a byte for each publication of a run, up to the last that was not simply enqueued.
type Outcomes []byte

const (
	outcomeUnroutable = 1 << iota
	outcomeDuplicate
	outcomeRefused
)

// OutcomesOf returns what has become of a run.
func OutcomesOf(run []Publication) (o Outcomes) {
	for i := range run {
		o = o.with(i, &run[i])
	}
	return o
}

func (o Outcomes) with(i int, p *Publication) Outcomes {
	var b byte
	if p.Unroutable {
		b |= outcomeUnroutable
	}
	if p.Duplicate {
		b |= outcomeDuplicate
	}
	if p.Refused {
		b |= outcomeRefused
	}
	if b == 0 {
		return o
	}
	o = append(o, make(Outcomes, max(i+1-len(o), 0))...)
	o[i] = b
	return o
}

// Apply undoes OutcomesOf, on a run that has no outcomes yet.
func (o Outcomes) Apply(run []Publication) {
	for i, b := range o[:min(len(o), len(run))] {
		p := &run[i]
		p.Unroutable, p.Duplicate, p.Refused = b&outcomeUnroutable != 0, b&outcomeDuplicate != 0, b&outcomeRefused != 0
	}
}

// Progress says that all of a session's runs before Serial are published, and Count
// messages of that one. Its Outcomes are those that the client has to be told.
type Progress struct {
	Serial   uint64
	Count    int
	Outcomes Outcomes
}

// tracker keeps the record of one session. Whoever has the session changes it inside the
// gate, so the committer can read it with no lock.
type tracker struct {
	registry *Registry
	id       uint64
	expiry   clock.Timer

	Progress
	bereft bool // its exclusive queues were deleted while it was away

	stored, touched, deleted bool
	epoch                    commit.Epoch // of the last change

	// The run that is being published, and where in it the next step begins. They are not the committer's to read.
	serial uint64
	at     int
}

// trackers is those of the sessions that are away.
type trackers struct {
	mu   sync.Mutex
	away map[uint64]*tracker
}

func (t *tracker) touch() {
	c := t.registry.Env.Committer
	t.epoch = c.Gathering()
	if !t.touched {
		t.touched, t.stored = true, true
		c.Touch(t)
		c.Grow(commit.KeyBytes)
	}
}

// Collect implements commit.Writer.
func (t *tracker) Collect(batch *commit.Batch) {
	t.touched = false
	key := commit.KindProgress.Key(t.id)
	if t.deleted {
		batch.Delete(persistence.Replicated, key)
		return
	}
	value := make([]byte, progressBytes, progressBytes+len(t.Outcomes)+commit.SealBytes)
	binary.BigEndian.PutUint64(value, t.Serial)
	binary.BigEndian.PutUint32(value[8:], uint32(t.Count))
	if t.bereft {
		value[12] = 1
	}
	batch.Put(persistence.Replicated, key, commit.Seal(key, append(value, t.Outcomes...)))
}

// progressBytes is the size of a record without its outcomes.
const progressBytes = 13

// advance is part of the operation that has published step. A nil tracker does nothing.
func (t *tracker) advance(step []Publication) {
	if t == nil {
		return
	}
	if t.Serial != t.serial {
		t.Serial, t.Outcomes = t.serial, nil
	}
	for i := range step {
		if p := &step[i]; (p.Refused || (p.Unroutable && p.Mandatory)) && t.at+i < maxOutcomes {
			t.Outcomes = t.Outcomes.with(t.at+i, p)
		}
	}
	t.at += len(step)
	t.Count = t.at
	t.touch()
}

// remove needs the gate.
func (t *tracker) remove() {
	if t.stored {
		t.deleted = true
		t.touch()
	}
}

// keep has the record wait for its session's return.
func (t *tracker) keep() {
	r := t.registry
	r.trackers.mu.Lock()
	defer r.trackers.mu.Unlock()
	if r.trackers.away == nil {
		r.trackers.away = map[uint64]*tracker{}
	}
	r.trackers.away[t.id] = t
	r.Env.Clock.Set(&t.expiry, r.Env.Clock.Now().Add(progressLifetime))
}

func (t *tracker) expire() {
	if r := t.registry; r.claimTracker(t.id) == t {
		op := r.begin()
		defer op.End()
		t.remove()
	}
}

func (r *Registry) newTracker(id uint64) *tracker {
	t := &tracker{registry: r, id: id}
	t.expiry.Fire = t.expire
	return t
}

// claimTracker returns that of a session which has been away, or a new one.
func (r *Registry) claimTracker(id uint64) *tracker {
	r.trackers.mu.Lock()
	defer r.trackers.mu.Unlock()
	t := r.trackers.away[id]
	if t == nil {
		return r.newTracker(id)
	}
	delete(r.trackers.away, id)
	r.Env.Clock.Stop(&t.expiry)
	return t
}

func (r *Registry) loadProgress() error {
	return commit.Load(r.Env.Committer.Store(), commit.KindProgress, func(key, value []byte) error {
		if len(key) != len(commit.KindProgress.Key(0)) || len(value) < progressBytes {
			return fmt.Errorf("%w: malformed record", persistence.ErrDamaged)
		}
		t := r.newTracker(binary.BigEndian.Uint64(key[1:]))
		t.Progress = Progress{binary.BigEndian.Uint64(value), int(binary.BigEndian.Uint32(value[8:])), slices.Clone(value[progressBytes:])}
		t.stored, t.bereft = true, value[12] != 0
		if r.config.Replicated {
			t.keep()
		} else {
			t.remove()
		}
		return nil
	}, r.reportDamage)
}

// Track has the next Publish or Commit noted as the session's run of that serial, from
// the message at the given index on. firstTo is 0, or the leader that it was first sent to.
func (a *Access) Track(serial uint64, at int, firstTo uint64) {
	a.tracker.serial, a.tracker.at = serial, at
	a.op.Resent = firstTo != 0 && firstTo <= a.registry.leaders.crashed
}

// Tracked ends Track, and returns the commit that the last of the run is in.
func (a *Access) Tracked() commit.Epoch {
	a.op.Resent = false
	return a.tracker.epoch
}

// Progress returns how far the session has got, under this leader or an earlier one. It
// holds once every change so far is committed.
func (a *Access) Progress() Progress {
	p := a.tracker.Progress
	p.Outcomes = slices.Clone(p.Outcomes)
	return p
}
