package metrics

import (
	"iter"
	"math"
	"slices"
	"unsafe"
)

// column is a metric that each thing of a kind has. A value of absent leaves out the series.
type column[T any] struct {
	name, help string
	value      func(*T) float64
}

var absent = math.NaN()

// labelValues has a value for each of a family's labels.
type labelValues [4]string

// maxColumns is the most that a family has.
const maxColumns = 16

// RowBytes is what a scrape that lists objects holds for each of those of the largest kind.
const RowBytes = int64(unsafe.Sizeof(labelValues{})) + 8*maxColumns + 64

// family is metrics that are read together, and that /metrics/detailed is asked for by name.
type family[T any] struct {
	name    string
	labels  []string
	rows    func(*Scrape) iter.Seq2[labelValues, *T]
	columns []column[T]

	// These say what an aggregated scrape has in place of the sums of the rows.

	// total gives one row for all. Unlike a sum, its counters do not fall when an object goes.
	total func(*Scrape) *T
	// few has the rows as they are, and unsummed has nothing.
	few, unsummed bool
}

// anyFamily is a family of any kind of thing.
type anyFamily interface {
	named() string
	write(*Writer, *Scrape)
}

func (f *family[T]) named() string { return f.name }

func (f *family[T]) write(x *Writer, s *Scrape) {
	switch {
	case x.err != nil:
	case s.Endpoint != Aggregated || f.few:
		f.writeRows(x, s)
	case !f.unsummed:
		f.writeSums(x, s)
	}
}

// writeRows reads all rows before it writes any, since the format wants the series of a
// metric together. The families of a scrape use the same memory in turn.
func (f *family[T]) writeRows(x *Writer, s *Scrape) {
	s.labels, s.values = s.labels[:0], s.values[:0]
	for labels, row := range f.rows(s) {
		s.labels = append(s.labels, labels)
		for _, c := range f.columns {
			s.values = append(s.values, c.value(row))
		}
	}
	pairs := make([]string, 2*len(f.labels))
	for k, c := range f.columns {
		begun := false
		for i := 0; i < len(s.labels) && x.err == nil; i++ {
			value := s.values[i*len(f.columns)+k]
			if math.IsNaN(value) {
				continue
			}
			if !begun {
				x.family(c.name, c.help)
				begun = true
			}
			for j, label := range f.labels {
				pairs[2*j], pairs[2*j+1] = label, s.labels[i][j]
			}
			x.series(c.name, value, pairs...)
		}
	}
}

func (f *family[T]) writeSums(x *Writer, s *Scrape) {
	sums := make([]float64, len(f.columns))
	add := func(row *T) {
		for k, c := range f.columns {
			if value := c.value(row); !math.IsNaN(value) {
				sums[k] += value
			}
		}
	}
	if f.total != nil {
		add(f.total(s))
	} else {
		for _, row := range f.rows(s) {
			add(row)
		}
	}
	for k, c := range f.columns {
		x.single(metric{c.name, c.help, sums[k]})
	}
}

// with returns a copy of f that has a name and columns.
func (f family[T]) with(name string, columns ...column[T]) *family[T] {
	f.name, f.columns = name, slices.Clip(columns)
	return &f
}
