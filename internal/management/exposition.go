package management

import (
	"compress/gzip"
	"math/bits"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/definitions"
)

// gzipBytes is about what a gzip writer takes.
const gzipBytes = 1200 << 10

// exposition writes Prometheus's text format. Prometheus's own library gathers
// and sorts every series first, which takes a kilobyte for each.
type exposition struct{ output }

// metric is one series with no labels.
type metric struct {
	name, help string
	value      float64
}

// expose answers with the metrics that write gives.
func (r *request) expose(compress bool, write func(*exposition)) error {
	r.w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	x := &exposition{output{to: r.w}}
	var zipped *gzip.Writer
	if compress {
		r.w.Header().Set("Content-Encoding", "gzip")
		zipped, _ = gzip.NewWriterLevel(r.w, gzip.BestSpeed) // the level is valid
		x.to = zipped
	}
	write(x)
	x.writeRuntime()
	x.finish()
	if zipped != nil {
		_ = zipped.Close() // without its trailer nobody takes the answer for whole
	}
	return nil
}

func acceptsGzip(h http.Header) bool {
	for coding := range strings.SplitSeq(strings.Join(h.Values("Accept-Encoding"), ","), ",") {
		name, quality, _ := strings.Cut(strings.ReplaceAll(coding, " ", ""), ";q=")
		if q, err := strconv.ParseFloat(quality, 64); strings.EqualFold(name, "gzip") {
			return err != nil || q > 0
		}
	}
	return false
}

func (x *exposition) header(name, help, kind string) {
	x.text("# HELP " + name + " " + help + "\n# TYPE " + name + " " + kind + "\n")
}

// family begins the series of a metric. Its name says whether it is a counter.
func (x *exposition) family(name, help string) {
	if strings.HasSuffix(name, "_total") {
		x.header(name, help, "counter")
	} else {
		x.header(name, help, "gauge")
	}
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// series takes labels as pairs of a name and a value.
func (x *exposition) series(name string, value float64, labels ...string) {
	x.text(name)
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
	x.b = append(strconv.AppendFloat(x.b, value, 'f', -1, 64), '\n')
}

// single writes a metric that has one series.
func (x *exposition) single(m metric, labels ...string) {
	x.family(m.name, m.help)
	x.series(m.name, m.value, labels...)
}

func (x *exposition) all(metrics []metric) {
	for _, m := range metrics {
		x.single(m)
	}
}

// The bounds of the buckets of commits double from the first on.
const (
	firstBucket   = 50 * time.Microsecond
	commitBuckets = 18
)

// Commits records how long commits take.
type Commits struct {
	buckets [commitBuckets + 1]atomic.Int64 // the last has no bound
	sum     atomic.Int64                    // a time.Duration
}

// NewCommits returns an empty record.
func NewCommits() *Commits { return new(Commits) }

// Observe records one commit.
func (c *Commits) Observe(d time.Duration) {
	c.buckets[min(bits.Len64(uint64(max(d-1, 0)/firstBucket)), commitBuckets)].Add(1)
	c.sum.Add(int64(d))
}

func (c *Commits) total() (n int64, took time.Duration) {
	for i := range c.buckets {
		n += c.buckets[i].Load()
	}
	return n, time.Duration(c.sum.Load())
}

func (c *Commits) write(x *exposition) {
	const name = "settmq_commit_duration_seconds"
	x.header(name, "Time to write and sync one commit.", "histogram")
	var n int64
	for i := range c.buckets {
		bound := "+Inf"
		if i < commitBuckets {
			bound = strconv.FormatFloat(float64(firstBucket<<i)/float64(time.Second), 'g', -1, 64)
		}
		n += c.buckets[i].Load()
		x.series(name+"_bucket", float64(n), "le", bound)
	}
	x.series(name+"_sum", time.Duration(c.sum.Load()).Seconds())
	x.series(name+"_count", float64(n))
}
