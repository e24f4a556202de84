package history

import (
	"bytes"
	"math"
	"slices"
	"sync/atomic"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

const (
	// unindexedBytes is how much a lookup may have to read through before it is indexed.
	unindexedBytes = 16 << 10
	// stepBytes is the least that a step of upkeep gets through, of each kind of work.
	stepBytes = 128 << 10
	// stepKeys is how many keys a step deletes that it does not have to read.
	stepKeys = 2048
	noLimit  = math.MaxInt64
)

// log is the stored side of one history. Only the committer uses it, where nothing else is said.
type log struct {
	store    *Store
	id       uint64
	recorder *Recorder // nil if it was found with no queue; never changes once it is touched
	state
	rule *Rule

	stored, changed bool // of the state
	// The store has the pages before closed as they will stay.
	closed       uint64
	closedOffset int64
	// oldestAt is the time of the first page's last event, or 0 if that has to be read.
	oldestAt clock.Time
	// arrears is what has been written since the last upkeep, which has to keep up with that.
	arrears  int64
	tendedIn commit.Epoch // the last upkeep's
	inLine   bool         // for the next
	// squeezeTo is a limit that the disk has set, until it has been reached.
	squeezeTo int64
	sweepFrom []byte
	timer     clock.Timer
	timerAt   clock.Time

	bytes   atomic.Int64 // its size, for anybody to read
	touched bool         // guarded by the store's mutex
}

func (l *log) disk() persistence.Store { return l.store.committer.Store() }

// end follows all that a commit does to the history, and reports whether upkeep is due.
func (l *log) end(batch *commit.Batch, now clock.Time) (due bool) {
	l.save(batch)
	if l.deleted {
		return l.stored
	}
	l.recorder.lostSeq.Store(l.lostSeq)
	l.setBytes(l.size())
	if at := l.expiresAt(); at > now && (l.timerAt <= now || at < l.timerAt) {
		l.timerAt = at
		l.store.clock.Set(&l.timer, at)
	}
	due = l.due(now)
	if !due {
		l.squeezeTo = noLimit
	}
	return due
}

func (l *log) setBytes(size int64) { l.store.bytes.Add(size - l.bytes.Swap(size)) }

func (l *log) write(batch *commit.Batch, c *changes, now clock.Time) {
	for i := range c.pages {
		d := &c.pages[i]
		putPage(batch, l.id, &d.page, d.large)
		l.arrears += d.end() - l.nextOffset
		l.next, l.nextOffset, l.changed = d.number+1, d.end(), true
	}
	if c.gap != (gap{}) {
		if now.Sub(l.gap.until) > l.rule.Age+2*l.rule.slack() {
			l.gap = gap{}
		}
		l.gap, l.lostSeq, l.changed = l.gap.join(c.gap), max(l.lostSeq, c.gapSeq), true
	}
	l.closed, l.closedOffset, l.lastAt, l.lastSeq = c.closed, c.closedOffset, c.lastAt, c.lastSeq
}

func (l *log) save(batch *commit.Batch) {
	if l.changed {
		key := stateKey(l.id)
		batch.Put(persistence.Replicated, key, commit.Seal(key, l.append(make([]byte, 0, 128+16*len(l.runs)))))
		l.changed, l.stored = false, true
	}
}

// expiresAt returns when the first page is to go, or 0 if that is not known.
func (l *log) expiresAt() clock.Time {
	at := l.oldestAt
	if l.first == l.closed && l.first < l.next {
		at = l.lastAt
	}
	if at == 0 {
		return 0
	}
	return at.Add(l.rule.Age + l.rule.slack())
}

func (l *log) tooLarge() bool { return l.size() > min(l.rule.MaxBytes, l.squeezeTo) }

func (l *log) dropDue(now clock.Time) bool {
	return l.first < l.closed && (l.expiresAt() <= now || l.tooLarge())
}

func (l *log) indexDue() bool {
	return l.indexed < l.closed && l.closedOffset-l.indexedOffset >= unindexedBytes
}

func (l *log) due(now clock.Time) bool {
	return l.dropDue(now) || l.indexDue() || len(l.merges)+len(l.garbage) > 0 || l.nextMerge(l.rule.MaxBytes) != nil
}

// upkeep takes a step of each kind of work, and reports whether any had more to do. A step is
// twice what has been written since the last, so a busy queue pays for its own upkeep.
//
// It can read only what earlier commits have stored, which gives the steps their order.
func (l *log) upkeep(batch *commit.Batch, now clock.Time) (behind bool) {
	l.tendedIn = batch.Epoch()
	if l.deleted {
		l.sweep(batch)
		return l.stored
	}
	step := max(2*l.arrears, stepBytes)
	l.arrears = 0
	l.dropPages(batch, now, step)
	l.mergeSome(batch, step)
	l.dropRuns()
	l.indexPages(batch, step)
	l.deleteGarbage(batch)
	return l.dropDue(now) || l.indexDue() || len(l.merges)+len(l.garbage) > 0
}

func (l *log) dropPages(batch *commit.Batch, now clock.Time, step int64) {
	for step > 0 && l.dropDue(now) {
		p, err := readPage(l.disk(), l.id, l.first)
		if err == nil {
			l.oldestAt = max(p.lastAt, 1)
			if !l.dropDue(now) {
				return
			}
		} else {
			l.store.reportDamage(l, err)
			l.noteDamage()
			bodies := persistence.Range{From: partKey(l.id, partBody, l.first, 0), To: partKey(l.id, partBody, l.first+1, 0)}
			l.deleteRange(batch, bodies)
			p = &page{offset: l.firstOffset} // the next page's offset sets the size right
		}
		if l.expiresAt() > now {
			l.store.droppedEarly.Add(p.size())
		}
		batch.Delete(persistence.Replicated, pageKey(l.id, l.first))
		for i := range p.bodyChunks() {
			batch.Delete(persistence.Replicated, partKey(l.id, partBody, l.first, i))
		}
		l.first, l.firstOffset, l.lostSeq = l.first+1, p.end(), max(l.lostSeq, p.newestSeq)
		if l.first == l.closed {
			l.firstOffset = l.closedOffset
		}
		if l.indexed <= l.first {
			l.indexed, l.indexedOffset = l.first, l.firstOffset
		}
		l.oldestAt, l.changed = 0, true
		l.dropRuns()
		step -= p.size()
	}
}

func (l *log) dropRuns() {
	l.runs = slices.DeleteFunc(l.runs, func(r run) bool {
		dead := r.end <= l.first && !l.merging(r)
		if dead {
			l.garbage, l.changed = append(l.garbage, r), true
		}
		return dead
	})
}

func (l *log) mergeSome(batch *commit.Batch, step int64) {
	for inputs := l.nextMerge(l.rule.MaxBytes); inputs != nil; inputs = l.nextMerge(l.rule.MaxBytes) {
		l.beginMerge(inputs)
	}
	for i := len(l.merges) - 1; i >= 0; i-- {
		l.changed = true
		done, err := l.merges[i].step(l.disk(), batch, l.id, &l.state, step/4) // a posting takes 4 bytes of a page at least
		if err != nil {
			l.store.reportDamage(l, err)
			l.dropIndex()
			return
		}
		if done {
			l.endMerge(i)
		}
	}
}

func (l *log) indexPages(batch *commit.Batch, step int64) {
	if !l.indexDue() {
		return
	}
	l.lastRun++
	r, postings := run{id: l.lastRun, first: l.indexed}, l.store.scratch[:0]
	for ; step > 0 && l.indexed < l.closed; l.indexed++ {
		p, err := readPage(l.disk(), l.id, l.indexed)
		if err == nil {
			postings, err = appendPostings(postings, p, r.first)
			l.indexedOffset, step = p.end(), step-pageOverhead-int64(len(p.records))
		}
		if err != nil {
			l.store.reportDamage(l, err)
			l.noteDamage()
			step -= fullPageBytes
		}
	}
	slices.Sort(postings)
	r.end = l.indexed
	r.extend(batch, l.id, slices.Compact(postings))
	l.runs, l.changed = append(l.runs, r), true
	if cap(postings) <= 16*chunkPostings {
		l.store.scratch = postings
	}
}

// deleteGarbage deletes chunks from the ends of their runs, which are that much shorter afterwards.
func (l *log) deleteGarbage(batch *commit.Batch) {
	for keys := 0; keys < stepKeys && len(l.garbage) > 0; keys++ {
		l.changed = true
		r := &l.garbage[len(l.garbage)-1]
		if r.postings == 0 {
			l.garbage = l.garbage[:len(l.garbage)-1]
			continue
		}
		last := r.chunks() - 1
		batch.Delete(persistence.Replicated, partKey(l.id, partIndex, r.id, last))
		r.postings = uint64(last) * chunkPostings
	}
}

// delete marks the state, in the commit that deletes the queue or ends its history.
func (l *log) delete() {
	if l.sweepFrom == nil {
		l.sweepFrom, l.deleted, l.changed = commit.KindEvents.Key(l.id), true, l.stored
		l.store.clock.Stop(&l.timer)
		l.store.remove(l)
		l.setBytes(0)
	}
}

// sweep removes a deleted history a few keys at a time, and its state last.
func (l *log) sweep(batch *commit.Batch) {
	next := l.deleteRange(batch, persistence.Range{From: l.sweepFrom, To: commit.KindEvents.Key(l.id + 1)})
	if next != nil {
		l.sweepFrom = next
		return
	}
	batch.Delete(persistence.Replicated, stateKey(l.id))
	l.stored, l.changed = false, false
}

// deleteRange returns the key to go on from, or nil after the last.
func (l *log) deleteRange(batch *commit.Batch, r persistence.Range) (next []byte) {
	keys := 0
	r.KeysOnly = true
	err := l.disk().Scan(r, func(key, _ []byte) bool {
		if keys == stepKeys {
			next = bytes.Clone(key)
			return false
		}
		batch.Delete(persistence.Replicated, bytes.Clone(key))
		keys++
		return true
	})
	if err != nil {
		l.store.reportDamage(l, err)
	}
	return next
}
