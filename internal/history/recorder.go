package history

import (
	"slices"
	"sync/atomic"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

const (
	// fullPageBytes ends a page.
	fullPageBytes = 32 << 10
	// openPageBytes is the size under which the next commit adds to a page and writes it
	// again. Otherwise a trickle would leave a key for each event.
	openPageBytes = 2 << 10
	// maxOpenPages is how many of those all histories together keep in memory.
	maxOpenPages = 2048
	// CommitBytes is about what a history adds to each commit that changes it, beyond its events.
	CommitBytes = openPageBytes/2 + 2*commit.KeyBytes
	// reportBytes is how much is recorded between two looks at the budget.
	reportBytes = 64 << 10
)

// Owner is the queue that a history belongs to.
type Owner struct {
	ID          uint64
	VHost, Name string
}

// Recorder takes the events of one queue. Its methods are called inside the gate and
// under that queue's lock, and the holder calls Report before unlocking.
type Recorder struct {
	store *Store
	owner Owner
	log   *log
	rule  atomic.Pointer[Rule]
	// lostSeq is the stored state's, as of the last commit.
	lostSeq atomic.Uint64

	open       *draft // nil between two pages
	closed     []*draft
	nextPage   uint64
	nextOffset int64

	lastAt  clock.Time
	lastSeq uint64
	recent  recent
	gap     gap    // since the last commit
	gapSeq  uint64 // the highest sequence number that came into use in it
	deleted bool
	listed  bool // in the store's withOpenPage

	// Not yet reported.
	bytes, unreserved int64
	events, omitted   int64
	room              room
	touched           bool
}

// room says whether the budget has any for events that nobody has reserved for.
type room uint8

const (
	roomUnknown room = iota
	roomNone
	roomForEvents
	roomForBodies
)

// Rule returns the present settings. It needs no lock.
func (r *Recorder) Rule() *Rule { return r.rule.Load() }

// SetRule replaces the settings. Lower limits apply to what is stored too.
func (r *Recorder) SetRule(rule *Rule) {
	r.rule.Store(rule)
	r.recent = recent{}
	r.touch()
}

// LastSeq returns the highest sequence number that the history has seen. The queue
// numbers its messages past that, although it may have stored none of them.
func (r *Recorder) LastSeq() uint64 { return r.lastSeq }

// Delete drops the history, which takes no event afterwards.
func (r *Recorder) Delete() {
	r.Report()
	r.deleted, r.open, r.closed = true, nil, nil
	r.store.forget(r)
	r.touch()
}

// Arrive records the first event of a message, for which its Rule's Cost is reserved.
func (r *Recorder) Arrive(e *Event, m message.Message, durable bool, detail Detail) {
	body := detail == Whole && r.Rule().keepsBody(m)
	r.add(e, &description{message: m, arrival: true, durable: durable, body: body, noHeaders: detail == NoHeaders})
}

// Note records a later event. entry is nil if the message is not at hand, and must not be
// for one that has Moved.
//
// Nobody has reserved for it, and an ack must not wait. So when the disk is full, or the
// commits are far behind, the event is left out and the history remembers a gap.
func (r *Recorder) Note(e *Event, entry *blocklog.Entry, durable bool) {
	if r.room == roomUnknown {
		r.room = r.store.room()
	}
	if r.room == roomNone {
		r.lastAt = max(r.lastAt, e.At)
		r.gap, r.gapSeq, r.lastSeq = r.gap.join(gap{r.lastAt, r.lastAt}), max(r.gapSeq, e.Next), max(r.lastSeq, e.Next)
		r.omitted++
		return
	}
	// An event is found by way of a description. Should the last one be dropped long
	// before the event, as that of a message which has waited for long is, it gets its own.
	var about description
	if rule := r.Rule(); entry != nil && (e.Kind == Moved || !r.recent.has(e.Seq, e.At, r.offset(), rule)) {
		old := e.Seq <= r.lostSeq.Load() || e.At.Sub(entry.Enqueued) > rule.Age/2
		about = description{message: entry.Message, durable: durable, body: old && r.room == roomForBodies && rule.keepsBody(entry.Message)}
	}
	r.add(e, &about)
}

func (r *Recorder) offset() int64 {
	if r.open != nil {
		return r.open.end()
	}
	return r.nextOffset
}

func (r *Recorder) add(e *Event, about *description) {
	rule, before := r.Rule(), r.offset()
	// Operations read the clock before they get the queue's lock.
	e.At = max(e.At, r.lastAt)
	r.lastAt, r.lastSeq = e.At, max(r.lastSeq, e.Seq, e.Next)
	r.closeIfOld(e.At)
	if r.open == nil {
		r.open = &draft{page: page{number: r.nextPage, offset: r.nextOffset}, firstAt: e.At}
		r.bytes += commit.KeyBytes
	}
	d := r.open
	if cap(d.records)-len(d.records) < 128 {
		d.records = slices.Grow(d.records, max(len(d.records), 256)) // append would grow it in smaller steps
	}
	d.add(e, about, rule)
	grown := d.end() - before
	if !about.message.IsZero() {
		r.recent.add(max(e.Seq, e.Next), e.At, before, rule)
	}
	if d.largeBytes > 0 || int64(len(d.records)) >= min(fullPageBytes, rule.MaxBytes/16) {
		r.closePage()
	}

	r.events++
	r.bytes += grown
	if !about.arrival {
		r.unreserved += grown
	}
	if r.bytes >= reportBytes {
		r.Report()
	}
}

// closeIfOld keeps a page from holding on to old events for the sake of new ones.
func (r *Recorder) closeIfOld(now clock.Time) {
	if r.open != nil && now.Sub(r.open.firstAt) > r.Rule().slack() {
		r.closePage()
	}
}

func (r *Recorder) closePage() {
	d := r.open
	r.open, r.nextPage, r.nextOffset = nil, d.number+1, d.end()
	r.closed = append(r.closed, d)
}

// Report tells the committer and the budget what has been recorded since the last call.
func (r *Recorder) Report() {
	r.room = roomUnknown
	if r.events+r.omitted == 0 {
		return
	}
	s := r.store
	if !r.touched {
		r.bytes += CommitBytes
	}
	r.touch()
	s.committer.Grow(r.bytes)
	s.unreserved.Add(r.unreserved)
	s.events.Add(r.events)
	if r.omitted > 0 {
		s.omitted.Add(r.omitted)
	}
	r.bytes, r.unreserved, r.events, r.omitted = 0, 0, 0, 0
}

func (r *Recorder) touch() {
	if !r.touched {
		r.touched = true
		r.store.touch(r.log)
	}
}

// changes is what one commit takes from a Recorder.
type changes struct {
	pages []draft
	// closed is the number of the first page that may still grow, and closedOffset its offset.
	closed       uint64
	closedOffset int64

	rule            *Rule
	lastAt          clock.Time
	lastSeq, gapSeq uint64
	gap             gap
	deleted         bool
}

// collect runs with the gate held exclusively, so no queue is at work.
func (r *Recorder) collect(now clock.Time) changes {
	r.closeIfOld(now)
	if r.open != nil && len(r.open.records) >= openPageBytes {
		r.closePage()
	}
	c := changes{
		closed: r.nextPage, closedOffset: r.nextOffset,
		rule: r.Rule(), lastAt: r.lastAt, lastSeq: r.lastSeq, gapSeq: r.gapSeq, gap: r.gap, deleted: r.deleted,
	}
	for _, d := range append(r.closed, r.open) {
		if d != nil && d.taken < len(d.records) {
			d.taken = len(d.records)
			c.pages = append(c.pages, *d)
		}
	}
	r.closed, r.gap, r.touched = nil, gap{}, false
	if r.open != nil && !r.listed {
		r.listed, r.store.withOpenPage = true, append(r.store.withOpenPage, r)
	}
	return c
}

// closeOldPages comes after collect, when all that the pages hold is in a commit.
func (s *Store) closeOldPages() {
	for len(s.withOpenPage) > maxOpenPages {
		r := s.withOpenPage[0]
		s.withOpenPage[0], s.withOpenPage = nil, s.withOpenPage[1:]
		if r.open != nil {
			r.closePage()
		}
		r.listed, r.closed = false, nil
	}
}
