package history

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// The index says in which pages a term occurs. A key in the store for each message would
// cost more than all the rest of its way, so the index is packed: it is sorted runs, each
// for a range of pages, and eight runs of one level are merged into one of the next. Their
// number grows with the logarithm of the history's size.

// term is the hash of something to look for. Two that are equal only cost a page's reading.
type term uint32

// bucketShift gives 32 consecutive messages one term, since they mostly share their pages.
const bucketShift = 5

func keyTerm(key []byte) term { return term(commit.Checksum(key, nil)) }

func numberTerm(n uint64) term { return term((n + 1) * 0x9E3779B97F4A7C15 >> 32) }

func seqTerm(seq uint64) term { return numberTerm(seq >> bucketShift) }

func kindTerm(k Kind) term { return numberTerm(1<<63 + uint64(k)) }

// posting is a term in its upper half, and a page, counted from its run's first, in the lower.
type posting uint64

const (
	postingBytes  = 8
	chunkPostings = 1024
)

func newPosting(t term, page uint64) posting { return posting(uint64(t)<<32 | page) }

func (p posting) term() term { return term(p >> 32) }

func (p posting) page() uint64 { return uint64(uint32(p)) }

// run is the postings of the pages from first up to end, in order. They lie in numbered
// chunks, all full but the last.
type run struct {
	id, level  uint64
	first, end uint64
	postings   uint64
}

func (r *run) chunks() int { return int((r.postings + chunkPostings - 1) / chunkPostings) }

// chunk is postings as they are stored.
type chunk []byte

func (c chunk) len() int { return len(c) / postingBytes }

func (c chunk) at(i int) posting { return posting(binary.BigEndian.Uint64(c[i*postingBytes:])) }

func (r *run) readChunk(store persistence.Store, id uint64, i int) (chunk, error) {
	value, err := read(store, partKey(id, partIndex, r.id, i))
	if err == nil && uint64(len(value)) != postingBytes*min(r.postings-uint64(i)*chunkPostings, chunkPostings) {
		err = errMalformed
	}
	return value, err
}

// extend stores more postings. The run's last chunk is full.
func (r *run) extend(batch *commit.Batch, id uint64, postings []posting) {
	for some := range slices.Chunk(postings, chunkPostings) {
		key, value := partKey(id, partIndex, r.id, r.chunks()), batch.Buffer(len(some)*postingBytes+commit.SealBytes)
		for _, p := range some {
			value = binary.BigEndian.AppendUint64(value, uint64(p))
		}
		batch.Put(persistence.Replicated, key, commit.Seal(key, value))
		r.postings += uint64(len(some))
	}
}

// appendPostings adds those of a page to a run that begins with the page first.
func appendPostings(postings []posting, p *page, first uint64) ([]posting, error) {
	// The same few terms come again and again, and are best left out before sorting.
	var seen [64]posting
	add := func(t term) {
		next, slot := newPosting(t, p.number-first), &seen[t%term(len(seen))]
		if *slot != next+1 {
			*slot, postings = next+1, append(postings, next)
		}
	}
	addKey := func(_ int, _, value []byte) { add(keyTerm(value)) }
	err := p.each(func(r *record) bool {
		if r.kind == QueuePurged || r.kind == Restarted {
			add(kindTerm(r.kind))
			return true
		}
		add(seqTerm(r.seq))
		if r.next != 0 {
			add(seqTerm(r.next))
		}
		r.eachKey(addKey)
		return true
	})
	return postings, err
}

// search appends the pages that the run has for a term, in order.
func (r *run) search(store persistence.Store, id uint64, t term, pages []uint64) ([]uint64, error) {
	i, c, err := r.locate(store, id, t)
	for err == nil && c != nil {
		k := sort.Search(c.len(), func(k int) bool { return c.at(k).term() >= t })
		for ; k < c.len() && c.at(k).term() == t; k++ {
			pages = append(pages, r.first+c.at(k).page())
		}
		i++
		if k < c.len() || i == r.chunks() {
			break
		}
		c, err = r.readChunk(store, id, i)
	}
	return pages, err
}

// locate returns the first chunk that does not end before a term, or nil. Terms are spread
// evenly, so that is nearly always the one that the term's value suggests, or its neighbour.
func (r *run) locate(store persistence.Store, id uint64, t term) (index int, found chunk, err error) {
	const neighbours = 3
	low, high := 0, r.chunks()
	i := int(float64(t) / (1 << 32) * float64(r.postings) / chunkPostings)
	for probes := 0; low < high; probes++ {
		if probes > neighbours {
			i = (low + high) / 2
		}
		i = min(max(i, low), high-1)
		c, err := r.readChunk(store, id, i)
		switch {
		case err != nil:
			return 0, nil, err
		case c.at(c.len()-1).term() < t:
			low = i + 1
		case c.at(0).term() < t:
			return i, c, nil
		default:
			high, found = i, c
		}
	}
	return high, found, nil
}
