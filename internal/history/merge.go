package history

import (
	"math"
	"slices"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// mergeRuns is how many runs of one level become one of the next.
const mergeRuns = 8

// merge is a run in the making, which takes any number of commits. Lookups use its inputs
// until it is whole.
type merge struct {
	out   run
	taken [mergeRuns]uint64 // postings of each input
}

// inputs returns the index in runs of a merge's first input, or -1.
func (s *state) inputs(m *merge) int {
	i := slices.IndexFunc(s.runs, func(r run) bool { return r.first == m.out.first })
	if i+mergeRuns > len(s.runs) {
		return -1
	}
	return i
}

func (s *state) merging(r run) bool {
	return slices.ContainsFunc(s.merges, func(m merge) bool { return m.out.first <= r.first && r.first < m.out.end })
}

// nextMerge returns the runs that are due to be merged, or nil. A run goes only with the
// last of its pages, so none may be a large part of the history.
func (s *state) nextMerge(maxBytes int64) []run {
	for i := 0; i+mergeRuns <= len(s.runs); i++ {
		inputs, level := s.runs[i:i+mergeRuns], s.runs[i].level
		if slices.ContainsFunc(inputs, func(r run) bool { return r.level != level }) ||
			slices.ContainsFunc(s.merges, func(m merge) bool { return m.out.level == level+1 }) {
			continue
		}
		var postings uint64
		for _, r := range inputs {
			postings += r.postings
		}
		if postings*postingBytes <= uint64(maxBytes/8) && inputs[mergeRuns-1].end-inputs[0].first <= math.MaxUint32 {
			return inputs
		}
	}
	return nil
}

func (s *state) beginMerge(inputs []run) {
	s.lastRun++
	s.merges = append(s.merges, merge{out: run{id: s.lastRun, level: inputs[0].level + 1, first: inputs[0].first, end: inputs[mergeRuns-1].end}})
}

// mergeInput reads a run from a posting on.
type mergeInput struct {
	run
	taken *uint64
	rest  chunk
	shift posting // from its own first page to the merged run's
}

// exhausted sorts after every posting, since no run has that many pages.
const exhausted = posting(math.MaxUint64)

func (in *mergeInput) head(store persistence.Store, id uint64) (posting, error) {
	if len(in.rest) == 0 {
		if *in.taken >= in.postings {
			return exhausted, nil
		}
		c, err := in.readChunk(store, id, int(*in.taken/chunkPostings))
		if err != nil {
			return exhausted, err
		}
		in.rest = c[*in.taken%chunkPostings*postingBytes:]
	}
	return in.rest.at(0) + in.shift, nil
}

// step merges at least the given number of postings, and reports whether that was the last of
// them. It leaves out those of pages that have been dropped.
func (m *merge) step(store persistence.Store, batch *commit.Batch, id uint64, s *state, postings int64) (done bool, err error) {
	var inputs [mergeRuns]mergeInput
	var heads [mergeRuns]posting
	for i, r := range s.runs[s.inputs(m):][:mergeRuns] {
		inputs[i] = mergeInput{run: r, taken: &m.taken[i], shift: posting(r.first - m.out.first)}
		if r.end <= s.first {
			m.taken[i] = r.postings
		}
		if heads[i], err = inputs[i].head(store, id); err != nil {
			return false, err
		}
	}
	out := make([]posting, 0, chunkPostings)
	for ; postings > 0 || len(out) > 0; postings-- {
		least, p := 0, heads[0]
		for i := 1; i < mergeRuns; i++ {
			if heads[i] < p {
				least, p = i, heads[i]
			}
		}
		if p == exhausted {
			m.out.extend(batch, id, out)
			return true, nil
		}
		if m.out.first+p.page() >= s.first {
			out = append(out, p)
		}
		if len(out) == chunkPostings {
			m.out.extend(batch, id, out)
			out = out[:0]
		}
		in := &inputs[least]
		in.rest = in.rest[postingBytes:]
		*in.taken++
		if heads[least], err = in.head(store, id); err != nil {
			return false, err
		}
	}
	return false, nil
}

// endMerge puts a merge's run in the place of its inputs.
func (s *state) endMerge(index int) {
	m := s.merges[index]
	i := s.inputs(&m)
	s.garbage = append(s.garbage, s.runs[i:i+mergeRuns]...)
	s.runs = slices.Replace(s.runs, i, i+mergeRuns, m.out)
	s.merges = slices.Delete(s.merges, index, index+1)
}
