// Package metrics names the broker's metrics, and writes them in Prometheus's text format.
package metrics

import (
	"bufio"
	"io"
	"math/bits"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/definitions"
)

// ContentType is that of what a Writer writes.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Writer writes Prometheus's text format in constant memory. Prometheus's own library
// gathers and sorts every series first, which takes a kilobyte for each.
type Writer struct {
	to  *bufio.Writer
	err error // the first; nothing is written after it
	// infix, if set, goes after the first word of each name.
	infix string
}

// NewWriter returns a Writer, which has to be flushed.
func NewWriter(to io.Writer) *Writer { return &Writer{to: bufio.NewWriterSize(to, 32<<10)} }

// Flush writes what is left, and returns the first error of any write.
func (x *Writer) Flush() error { return x.to.Flush() }

func (x *Writer) text(s string) { _, x.err = x.to.WriteString(s) }

// metric is one series with no labels.
type metric struct {
	name, help string
	value      float64
}

func (x *Writer) header(name, help, kind string) {
	x.text("# HELP ")
	x.name(name)
	x.text(" " + help + "\n# TYPE ")
	x.name(name)
	x.text(" " + kind + "\n")
}

func (x *Writer) name(name string) {
	if x.infix != "" {
		first := strings.IndexByte(name, '_') + 1
		x.text(name[:first])
		x.text(x.infix)
		name = name[first:]
	}
	x.text(name)
}

// family begins the series of a metric. Its name says whether it is a counter.
func (x *Writer) family(name, help string) {
	if strings.HasSuffix(name, "_total") {
		x.header(name, help, "counter")
	} else {
		x.header(name, help, "gauge")
	}
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// series takes labels as pairs of a name and a value.
func (x *Writer) series(name string, value float64, labels ...string) {
	x.name(name)
	separator := "{"
	for i := 0; i < len(labels); i += 2 {
		x.text(separator)
		x.text(labels[i])
		x.text(`="`)
		x.text(labelEscapes.Replace(definitions.Text(labels[i+1])))
		x.text(`"`)
		separator = ","
	}
	if len(labels) > 0 {
		x.text("}")
	}
	x.text(" ")
	_, x.err = x.to.Write(append(strconv.AppendFloat(x.to.AvailableBuffer(), value, 'f', -1, 64), '\n'))
}

// single writes a metric that has one series.
func (x *Writer) single(m metric, labels ...string) {
	x.family(m.name, m.help)
	x.series(m.name, m.value, labels...)
}

// untyped is single for a metric that RabbitMQ gives no type.
func (x *Writer) untyped(m metric, labels ...string) {
	x.header(m.name, m.help, "untyped")
	x.series(m.name, m.value, labels...)
}

func (x *Writer) all(metrics []metric) {
	for _, m := range metrics {
		x.single(m)
	}
}

// The bounds of the buckets of commits double from the first on.
const (
	FirstBucket   = 50 * time.Microsecond
	CommitBuckets = 18
)

// Commits records how long commits take.
type Commits struct {
	buckets [CommitBuckets + 1]atomic.Int64 // the last has no bound
	sum     atomic.Int64                    // a time.Duration
}

// NewCommits returns an empty record.
func NewCommits() *Commits { return new(Commits) }

// Observe records one commit.
func (c *Commits) Observe(d time.Duration) {
	c.buckets[min(bits.Len64(uint64(max(d-1, 0)/FirstBucket)), CommitBuckets)].Add(1)
	c.sum.Add(int64(d))
}

// Total returns how many commits there have been, and how long they took together.
func (c *Commits) Total() (n int64, took time.Duration) {
	for i := range c.buckets {
		n += c.buckets[i].Load()
	}
	return n, time.Duration(c.sum.Load())
}

func (c *Commits) write(x *Writer) {
	const name = "settmq_commit_duration_seconds"
	x.header(name, "Time to write and sync one commit.", "histogram")
	var n int64
	for i := range c.buckets {
		bound := "+Inf"
		if i < CommitBuckets {
			bound = strconv.FormatFloat(float64(FirstBucket<<i)/float64(time.Second), 'g', -1, 64)
		}
		n += c.buckets[i].Load()
		x.series(name+"_bucket", float64(n), "le", bound)
	}
	x.series(name+"_sum", time.Duration(c.sum.Load()).Seconds())
	x.series(name+"_count", float64(n))
}
