// Package bench owns the load generator. It drives any AMQP 0-9-1 broker through
// package wire, because a client library would saturate long before the broker,
// and it fails a run in which a message is lost, repeated, reordered, damaged or
// not confirmed.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// Broker names a broker to drive.
type Broker struct {
	URL string
	// PID is its process, if on this machine, to measure CPU and disk; or 0.
	PID int
}

// Config says what to measure.
type Config struct {
	// Peer, if it has a URL, takes turns with Broker at each workload.
	Broker, Peer Broker
	Workloads    []Workload
	// Runs is how often each broker runs each workload.
	Runs int
	// WarmUp and Duration time the workloads that have no count.
	WarmUp, Duration time.Duration
	// Timeout is how long a broker may go without an answer, confirm or delivery.
	Timeout time.Duration
	// Progress, if not nil, gets a line about every second.
	Progress io.Writer
}

func (c Config) progress(format string, args ...any) {
	if c.Progress != nil {
		_, _ = fmt.Fprintf(c.Progress, format+"\n", args...)
	}
}

func (c Config) validate() error {
	switch {
	case c.Runs < 1:
		return fmt.Errorf("runs must be at least 1, not %d", c.Runs)
	case c.Duration <= 0 || c.Timeout <= 0:
		return errors.New("duration and timeout must be above 0")
	case c.WarmUp < 0:
		return errors.New("warm-up must not be negative")
	case c.Peer.URL == "" && c.Peer.PID != 0:
		return errors.New("a peer's process id needs a peer's URL")
	}
	for _, w := range c.Workloads {
		if err := w.validate(); err != nil {
			return err
		}
	}
	return nil
}

// subject is a broker under test.
type subject struct {
	endpoint endpoint
	process  *process
}

// Run measures each workload in turn, and removes what it declared. It stops at
// the first failure, and then still reports the workloads that had finished.
func Run(ctx context.Context, config Config) (Report, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	brokers := []Broker{config.Broker}
	if config.Peer.URL != "" {
		brokers = append(brokers, config.Peer)
	}
	var subjects []subject
	for _, b := range brokers {
		e, err := parseEndpoint(b.URL, config.Timeout)
		if err != nil {
			return nil, err
		}
		p, err := findProcess(b.PID)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, subject{e, p})
	}

	var report Report
	var runs []map[Phase][]Result // by subject
	for i, w := range config.Workloads {
		if i == 0 || !config.Workloads[i-1].sharesRunWith(w) {
			var err error
			if runs, err = takeTurns(ctx, config, subjects, w); err != nil {
				return report, err
			}
		}
		row := Row{Workload: w, Broker: summarize(w, subjects[0], runs[0][w.Phase])}
		if len(subjects) > 1 && len(runs[1]) > 0 {
			row.Peer = summarize(w, subjects[1], runs[1][w.Phase])
			if mine, theirs := w.score(row.Broker.Median), w.score(row.Peer.Median); theirs > 0 {
				row.Ratio = mine / theirs
			}
		}
		report = append(report, row)
	}
	return report, nil
}

// takeTurns alternates between the brokers, so that a drift in the machine's
// speed affects them alike.
func takeTurns(ctx context.Context, config Config, subjects []subject, w Workload) ([]map[Phase][]Result, error) {
	runs := make([]map[Phase][]Result, len(subjects))
	for i := range runs {
		runs[i] = map[Phase][]Result{}
	}
	for n := range config.Runs {
		for i, s := range subjects {
			w, applies := w, true
			if i > 0 {
				w, applies = w.forPeer()
			}
			if !applies {
				continue
			}
			config.progress("%s on %s: run %d of %d", w.Name, s.endpoint.address(), n+1, config.Runs)
			results, err := runOnce(ctx, config, s, w)
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", w.Name, s.endpoint.address(), err)
			}
			for phase, result := range results {
				runs[i][phase] = append(runs[i][phase], result)
			}
			config.progress("  %s messages a second", grouped(int64(results[w.Phase].Rate)))
		}
	}
	return runs, nil
}

// runOnce uses new queues. Old ones might not be empty: RabbitMQ's quorum queues
// can requeue messages that were acknowledged just before a connection closed.
func runOnce(ctx context.Context, config Config, s subject, w Workload) (results map[Phase]Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.endpoint.mqtt {
		return measureMQTT(ctx, config, s, w)
	}
	if s.endpoint.stomp {
		return measureSTOMP(ctx, config, s, w)
	}
	c, err := s.endpoint.dial(ctx, frameMin)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	t := newTopology(s.endpoint, w)
	if err = t.declare(c); err == nil {
		results, err = measure(ctx, config, t, s.process)
	}
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err) // an interrupt shows as a closed socket
	}
	return results, errors.Join(err, t.remove())
}

// score is higher for a better run. A paced workload's rate is a given, so it
// is judged by its p99 latency.
func (w Workload) score(r Result) float64 {
	if w.Rate == 0 && w.DueRate == 0 {
		return r.Rate
	}
	if r.Latency == nil || r.Latency.P99 <= 0 {
		return 0
	}
	return 1 / r.Latency.P99
}

// summarize picks a whole run, so that the figures of a row belong together. Of
// two in the middle it takes the worse.
func summarize(w Workload, s subject, runs []Result) *Outcome {
	ranked := slices.SortedFunc(slices.Values(runs), func(a, b Result) int { return cmp.Compare(w.score(a), w.score(b)) })
	return &Outcome{Address: s.endpoint.address(), Median: ranked[(len(ranked)-1)/2], Runs: runs}
}
