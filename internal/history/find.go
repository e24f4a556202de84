package history

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/settmq/settmq/internal/clock"
)

const (
	// AnswerBytes is what the stories of one answer hold before the last.
	AnswerBytes = 4 << 20
	// eventBytes is about what an event takes beyond its texts.
	eventBytes = 256
	// maxCandidates is how many descriptions one answer looks into.
	maxCandidates = 10_000
)

// Query says which stories to find. They come in the order in which they began.
type Query struct {
	// Key is "" for every message.
	Key string
	// Since and Until, if not 0, bound the time of a story's first event. Both are inclusive.
	Since, Until clock.Time
	After        Cursor
	Count        int
}

// Cursor is a place among the stories of a vhost. The zero Cursor is the start.
type Cursor struct {
	at      clock.Time
	history uint64
	position
}

func (c Cursor) compare(d Cursor) int {
	return cmp.Or(cmp.Compare(c.at, d.at), cmp.Compare(c.history, d.history), cmp.Compare(c.page, d.page), cmp.Compare(c.index, d.index))
}

// String returns the text that ParseCursor reads.
func (c Cursor) String() string {
	return base64.RawURLEncoding.EncodeToString(appendNumbers(nil, uint64(c.at), c.history, c.page, uint64(c.index)))
}

// ParseCursor reads a cursor. The empty text is the start.
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return Cursor{}, nil
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	d := decoder{rest: b}
	c := Cursor{clock.Time(d.number()), d.number(), position{d.number(), int(min(d.number(), math.MaxInt32))}}
	if err != nil || d.bad || len(d.rest) > 0 {
		return Cursor{}, errors.New("the cursor is not one that an earlier page gave")
	}
	return c, nil
}

// Recorders returns those of a vhost, in no order.
func (s *Store) Recorders(vhost string) []*Recorder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.byVHost[vhost]))
}

// Recorder returns that of a queue, or nil.
func (s *Store) Recorder(vhost, queue string) *Recorder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byVHost[vhost][queue]
}

// Owner returns the history's queue. It needs no lock.
func (r *Recorder) Owner() Owner { return r.owner }

// Find returns a page of stories from some histories, with all that has happened before the
// call. next is nil if no more can follow. It is called outside the gate.
func (s *Store) Find(ctx context.Context, among []*Recorder, q Query) (stories []*Story, next *Cursor, err error) {
	k, now := s.newLookup(ctx), s.clock.Now()
	q.Key, q.Until = shortKey(q.Key), cmp.Or(q.Until, math.MaxInt64)
	var line []*finder // by their next candidates, the first last
	join := func(f *finder) {
		if f.advance() {
			i, _ := slices.BinarySearchFunc(line, f, func(a, b *finder) int { return b.head.compare(a.head.Cursor) })
			line = slices.Insert(line, i, f)
		}
	}
	for _, recorder := range among {
		if r := k.newReader(recorder); r != nil {
			join(newFinder(r, &q))
		}
	}
	var last Cursor
	var bytes int64
	for looked := 0; len(line) > 0 && k.going(); looked++ {
		f := line[len(line)-1]
		line = line[:len(line)-1]
		if looked == maxCandidates || bytes >= AnswerBytes {
			return stories, &last, nil
		}
		if f.beginsStory() {
			if len(stories) == q.Count {
				return stories, &last, k.err
			}
			if story := f.story(f.head.seq, now); story != nil {
				stories, bytes = append(stories, story), bytes+story.Size()
			}
		}
		last = f.head.Cursor
		join(f)
	}
	return stories, nil, k.err
}

// Story returns that of the message with a sequence number, or nil. It is called outside the gate.
func (r *Recorder) Story(ctx context.Context, seq uint64) (story *Story, err error) {
	k := r.store.newLookup(ctx)
	if rd := k.newReader(r); rd != nil {
		story = rd.story(seq, r.store.clock.Now())
	}
	return story, k.err
}

// Size returns about how much memory the story holds.
func (s *Story) Size() int64 {
	size := 4*eventBytes + s.Message.Size() + len(s.Keys)*2*maxKeyBytes
	for i := range s.Events {
		e := &s.Events[i]
		size += eventBytes
		if e.By != nil {
			size += len(e.By.User) + len(e.By.Connection) + len(e.By.Consumer)
		}
		for _, name := range e.Queues {
			size += len(name)
		}
	}
	return int64(size)
}

// finder goes through the descriptions in one history that may begin a story with the key.
type finder struct {
	*reader
	query *Query
	// The pages to read are those of the list, or with no key all from next on.
	listed []uint64
	next   uint64

	head  candidate
	ahead []candidate
}

type candidate struct {
	Cursor
	seq     uint64
	arrival bool
}

func newFinder(r *reader, q *Query) *finder {
	f := &finder{reader: r, query: q}
	first, pages := r.state.first, int(r.end-r.state.first)
	number := func(i int) uint64 { return first + uint64(i) }
	if q.Key != "" {
		f.listed = r.pagesWith(keyTerm([]byte(q.Key)))
		pages, number = len(f.listed), func(i int) uint64 { return f.listed[i] }
	}
	start := 0
	if since := max(q.Since, q.After.at); since > 0 {
		start = sort.Search(pages, func(i int) bool {
			p := r.page(number(i))
			return p == nil || p.lastAt >= since // to start early does no harm
		})
	}
	if q.Key != "" {
		f.listed, f.next = f.listed[start:], r.end
	} else {
		f.next = number(start)
	}
	return f
}

// advance moves head to the next candidate, and reports whether there is one.
func (f *finder) advance() bool {
	const aheadCandidates = 64
	q, from := f.query, position{f.head.page, f.head.index + 1}
	if f.head.at == 0 {
		from = position{}
	}
	for len(f.ahead) == 0 && f.going() && (len(f.listed) > 0 || f.next < f.end) {
		number := f.next
		if len(f.listed) > 0 {
			number = f.listed[0]
		}
		f.scan([]uint64{number}, from, func(_ *page, rec *record) bool {
			if rec.at > q.Until {
				f.listed, f.next = nil, f.end
				return false
			}
			c := candidate{Cursor{rec.at, f.id, rec.position}, rec.seq, rec.has(flagArrival)}
			if (c.arrival || c.seq <= f.state.lostSeq) && rec.describes(q.Key) && rec.at >= q.Since && c.compare(q.After) > 0 {
				f.ahead = append(f.ahead, c)
			}
			return len(f.ahead) < aheadCandidates
		})
		switch {
		case len(f.ahead) == aheadCandidates: // the page has more
		case len(f.listed) > 0:
			f.listed = f.listed[1:]
		default:
			f.next++
		}
	}
	if len(f.ahead) == 0 {
		return false
	}
	f.head, f.ahead = f.ahead[0], f.ahead[1:]
	return true
}

// beginsStory reports whether head is the first description of its message that is left.
func (f *finder) beginsStory() bool {
	if f.head.arrival {
		return true
	}
	first := true
	f.scan(f.pagesWith(seqTerm(f.head.seq)), position{}, func(_ *page, rec *record) bool {
		if !rec.before(f.head.position) {
			return false
		}
		first = (rec.seq != f.head.seq && rec.next != f.head.seq) || !rec.describes(f.query.Key)
		return first
	})
	return first
}
