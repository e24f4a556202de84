package history

import (
	"context"
	"errors"
	"slices"

	"github.com/settmq/settmq/persistence"
)

// cacheBytes is how much of pages and of the index one lookup keeps at hand.
const cacheBytes = 2 << 20

// lookup is what the readers of one request share. An error ends all their reading.
type lookup struct {
	ctx   context.Context
	store *Store
	disk  persistence.Store
	err   error

	pages  map[cacheKey]*page
	terms  map[cacheKey][]uint64
	cached int
}

type cacheKey struct{ history, number uint64 }

// newLookup waits for a commit, so that all events so far are in the store.
func (s *Store) newLookup(ctx context.Context) *lookup {
	return &lookup{
		ctx: ctx, store: s, disk: s.committer.Store(), err: s.committer.Flush(),
		pages: map[cacheKey]*page{}, terms: map[cacheKey][]uint64{},
	}
}

func (k *lookup) makeRoom(bytes int) {
	if k.cached+bytes > cacheBytes {
		clear(k.pages)
		clear(k.terms)
		k.cached = 0
	}
	k.cached += bytes + 64
}

func (k *lookup) going() bool {
	if k.err == nil {
		k.err = k.ctx.Err()
	}
	return k.err == nil
}

// reader reads one history while commits change it. Pages and runs never change, apart from
// the last page growing. So whatever is not found has gone, which the state then confirms.
type reader struct {
	*lookup
	recorder *Recorder
	id       uint64
	state    *state
	end      uint64 // pages from here on came after the lookup began
	damaged  bool
}

// newReader returns nil for a history with nothing in it.
func (k *lookup) newReader(r *Recorder) *reader {
	rd := &reader{lookup: k, recorder: r, id: r.log.id}
	rd.refresh()
	rd.end = rd.state.next
	if rd.state.first >= rd.end {
		return nil
	}
	return rd
}

// refresh reads the state again. That of a history which has gone has no pages.
func (r *reader) refresh() {
	st, err := readState(r.disk, r.id)
	if err != nil && !errors.Is(err, persistence.ErrNotFound) {
		r.failed(err)
	}
	if err != nil || st.deleted {
		st = &state{first: r.end, indexed: r.end, next: r.end}
	}
	r.state = st
}

func (r *reader) failed(err error) {
	if errors.Is(err, persistence.ErrClosed) {
		r.err = err
	} else if !r.damaged {
		r.damaged = true
		r.store.reportDamage(r.recorder.log, err)
	}
}

// failedIn is failed for a part of a page, unless that has been dropped meanwhile.
func (r *reader) failedIn(page uint64, err error) {
	r.refresh()
	if page >= r.state.first {
		r.failed(err)
	}
}

// page returns nil for one that has gone or cannot be read.
func (r *reader) page(number uint64) *page {
	if !r.going() || number < r.state.first {
		return nil
	}
	key := cacheKey{r.id, number}
	if p := r.pages[key]; p != nil {
		return p
	}
	p, err := readPage(r.disk, r.id, number)
	if err != nil {
		r.failedIn(number, err)
		return nil
	}
	r.makeRoom(len(p.records))
	r.pages[key] = p
	return p
}

// scan visits the records of some pages from a position on, until visit returns false.
func (r *reader) scan(pages []uint64, from position, visit func(*page, *record) bool) {
	start, _ := slices.BinarySearch(pages, from.page)
	going := true
	for i := start; going && i < len(pages); i++ {
		p := r.page(pages[i])
		if p == nil {
			continue
		}
		err := p.each(func(rec *record) bool {
			going = rec.before(from) || visit(p, rec)
			return going
		})
		if err != nil {
			r.failed(err)
		}
	}
}

// pagesWith returns the pages that may have a term, in order.
func (r *reader) pagesWith(t term) []uint64 {
	key := cacheKey{r.id, uint64(t)}
	pages, known := r.terms[key]
	for !known && r.going() {
		pages, known = r.search(t)
		if known {
			r.makeRoom(8 * len(pages))
			r.terms[key] = pages
		}
	}
	return pages
}

// search fails if a run has been merged or dropped meanwhile.
func (r *reader) search(t term) (pages []uint64, ok bool) {
	st := r.state
	for _, run := range st.runs {
		found, err := run.search(r.disk, r.id, t, pages)
		if err != nil {
			r.refresh()
			if !slices.Contains(r.state.runs, run) {
				return nil, false
			}
			// Without its index a page can still be read through.
			r.store.reportDamage(r.recorder.log, err)
			found = appendRange(pages, run.first, run.end)
		}
		pages = found
	}
	pages = appendRange(pages, st.indexed, r.end)
	return slices.DeleteFunc(pages, func(page uint64) bool { return page < st.first || page >= r.end }), true
}

func appendRange(pages []uint64, first, end uint64) []uint64 {
	for page := first; page < end; page++ {
		pages = append(pages, page)
	}
	return pages
}
