package blocklog

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

const (
	defaultSweepKeys = 2048
	// sweepTime ends a step early. Freeing shared bodies takes reads, and every
	// confirm of the commit waits for them.
	sweepTime = 5 * time.Millisecond
)

// allowance is how many more keys one commit may sweep, and until when.
type allowance struct {
	keys  int
	until time.Time
}

func (a *allowance) spend() {
	a.keys = max(a.keys-1, 0)
	if a.keys%16 == 0 && time.Now().After(a.until) {
		a.keys = 0
	}
}

// sweep is a range of keys that no log needs any more. In the durable area a
// marker holds it across a restart.
type sweep struct {
	area     *area // nil for what earlier runs spilled, where no reference counts
	from, to []byte
	next     []byte // only the committer uses it

	// A purge after a restart can begin at the same key as one before it. The
	// marker is then the later sweep's to delete.
	superseded atomic.Bool
}

func (s *sweep) marker() []byte { return append(commit.KindSweep.Key(), s.from...) }

// sweeper deletes purged ranges, a few keys with each commit, so that a purge
// or a delete costs the same whatever the backlog.
type sweeper struct {
	store *Store

	mu      sync.Mutex
	sweeps  []*sweep
	byStart map[string]*sweep // the latest with each from
	touched bool
}

func (w *sweeper) add(a *area, from, to []byte) {
	s := &sweep{area: a, from: from, to: to}
	if a == &w.store.durable {
		w.store.committer.Put(s.marker(), bytes.Clone(to))
	}
	w.resume(s)
}

func (w *sweeper) resume(s *sweep) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.next = s.from
	w.sweeps = append(w.sweeps, s)
	if earlier := w.byStart[string(s.from)]; earlier != nil {
		earlier.superseded.Store(true)
	}
	if w.byStart == nil {
		w.byStart = map[string]*sweep{}
	}
	w.byStart[string(s.from)] = s
	w.touch()
}

func (w *sweeper) touch() {
	if !w.touched && len(w.sweeps) > 0 {
		w.touched = true
		w.store.committer.Touch(w)
	}
}

// Collect implements commit.Writer. It takes only sweeps whose markers are in this
// batch or an earlier one.
func (w *sweeper) Collect(batch *commit.Batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.touched = false
	sweepKeys := cmp.Or(w.store.tuning.SweepKeys, defaultSweepKeys)
	due := slices.Clone(w.sweeps[:min(len(w.sweeps), sweepKeys)])
	batch.Later(func() error {
		finished := 0
		room := allowance{sweepKeys, time.Now().Add(sweepTime)}
		for finished < len(due) && room.keys > 0 && w.step(batch, due[finished], &room) {
			room.spend()
			finished++
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, s := range due[:finished] {
			if !s.superseded.Load() {
				delete(w.byStart, string(s.from))
			}
		}
		w.sweeps = slices.Delete(w.sweeps, 0, finished)
		w.touch()
		if finished < len(due) || len(due) == sweepKeys {
			w.store.committer.Sync()
		}
		return nil
	})
}

// step deletes keys of s while there is room, and reports whether s is finished.
func (w *sweeper) step(batch *commit.Batch, s *sweep, room *allowance) bool {
	r := persistence.Range{Space: persistence.Local, From: s.next, To: s.to, KeysOnly: true}
	if s.area != nil {
		r.Space = s.area.space
	}
	finished := true
	err := w.store.committer.Store().Scan(r, func(key, _ []byte) bool {
		key = bytes.Clone(key)
		switch {
		case room.keys == 0:
			s.next, finished = key, false
		case s.area == nil:
			batch.Delete(r.Space, key)
		default:
			w.store.bodies.deleteKeyNow(batch, s.area, key)
		}
		room.spend()
		return finished
	})
	if err != nil {
		// The marker stays, so these keys are never read as messages.
		w.store.damaged.Add(1)
		w.store.logger.Error().Err(err).Msg("cannot free the space of purged messages; run settmq check")
		return true
	}
	if finished && s.area == &w.store.durable && !s.superseded.Load() {
		batch.Delete(r.Space, s.marker())
	}
	return finished
}
