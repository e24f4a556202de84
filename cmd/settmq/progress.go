package main

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
)

// progress tells how a long job is going: a line a second at most, and none for
// a job that is over sooner.
type progress struct {
	to   io.Writer
	last time.Time
}

func (c *call) progress() *progress { return &progress{to: c.App.ErrWriter, last: time.Now()} }

func (p *progress) tell(format string, values ...any) {
	if time.Since(p.last) >= time.Second {
		p.last = time.Now()
		_, _ = fmt.Fprintln(p.to, printable(fmt.Sprintf(format, values...))) // the job matters more than its report
	}
}

// progressReader tells how much has been read.
type progressReader struct {
	from     io.Reader
	progress *progress
	verb     string
	bytes    uint64
}

func (r *progressReader) Read(b []byte) (int, error) {
	n, err := r.from.Read(b)
	r.bytes += uint64(n)
	r.progress.tell("%s %s", r.verb, humanize.IBytes(r.bytes))
	return n, err
}

// while tells how long a request has been running, until stop is called.
func (p *progress) while(doing string) (stop func()) {
	start, ticker := time.Now(), time.NewTicker(2*time.Second)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-ticker.C:
				p.tell("%s, %s so far", doing, time.Since(start).Round(time.Second))
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
