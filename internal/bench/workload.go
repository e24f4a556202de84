// Package bench owns the load generator. It drives any AMQP 0-9-1 broker through
// package wire, because a client library would saturate long before the broker,
// and it fails a run in which a message is lost, repeated, reordered, damaged or
// not confirmed.
package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Route is the way messages take from a publisher to the queues.
type Route string

const (
	// RouteDefault sends to each queue in turn through the default exchange.
	RouteDefault Route = "default"
	// RouteFanout sends every message to all queues.
	RouteFanout Route = "fanout"
	// RouteTopic sends to each queue in turn through a topic exchange.
	RouteTopic Route = "topic"
	// RouteHeaders sends to each queue in turn through a headers exchange.
	RouteHeaders Route = "headers"
)

// Phase is the part of a run that a workload reports.
type Phase string

const (
	// PhaseFlow publishes and consumes at once, and counts deliveries.
	PhaseFlow Phase = ""
	// PhaseFill counts confirms while no consumer is there. The backlog is
	// drained afterwards all the same, to check it.
	PhaseFill Phase = "fill"
	// PhaseDrain counts the deliveries of that backlog.
	PhaseDrain Phase = "drain"
)

// Workload describes a load. Its queues are durable, and each has one consumer.
// Each publisher has its own connection.
type Workload struct {
	Name    string `json:"name"`
	Summary string `json:"summary,omitempty"`
	Phase   Phase  `json:"phase,omitempty"`

	BodySize   int  `json:"body_size"`
	Persistent bool `json:"persistent"`
	Publishers int  `json:"publishers"`
	// Unconfirmed bounds each publisher's confirms in flight; 0 turns confirms off.
	Unconfirmed int `json:"unconfirmed"`
	// Rate paces all publishers together, in messages a second; 0 is unpaced.
	Rate int `json:"rate,omitempty"`
	// Count is the number of messages to publish; 0 runs for a duration instead.
	Count int `json:"count,omitempty"`

	Route Route `json:"route"`
	// OtherBindings is the number of topic or headers bindings that never match.
	OtherBindings int `json:"other_bindings,omitempty"`
	// UniqueKeys gives every message a topic key never seen before.
	UniqueKeys bool `json:"unique_keys,omitempty"`

	Queues int  `json:"queues"`
	Quorum bool `json:"quorum,omitempty"`
	// Without AutoAck, each delivery is acknowledged by a frame of its own.
	AutoAck  bool `json:"auto_ack"`
	Prefetch int  `json:"prefetch"`

	// Stream declares streams, which are read from the start.
	Stream bool `json:"stream,omitempty"`
	// A workload has at most one of the rest, and then one publisher and queue.
	// Deduplicate gives each message a deduplication key of its own.
	Deduplicate bool `json:"deduplicate,omitempty"`
	// Keys is the number of keys by which the queue keeps messages in order.
	Keys int `json:"keys,omitempty"`
	// DueRate has a delayed exchange keep all Count messages, of which so many
	// then fall due in each second. A delivery's latency is how late it is.
	DueRate int `json:"due_rate,omitempty"`
}

// Workloads returns the named workloads. "Safe" means persistent messages,
// confirms, prefetch 1,000 and an ack for each message.
func Workloads() []Workload {
	transient := Workload{BodySize: 16, Publishers: 1, Route: RouteDefault, Queues: 1, AutoAck: true}
	safe := Workload{BodySize: 1024, Persistent: true, Publishers: 1, Unconfirmed: 1000, Route: RouteDefault, Queues: 1, Prefetch: 1000}
	var all []Workload
	add := func(name, summary string, w Workload, change func(*Workload)) {
		w.Name, w.Summary = name, summary
		change(&w)
		all = append(all, w)
	}
	add("transient", "16 B transient, auto-ack", transient, func(*Workload) {})
	add("topic", "16 B transient, auto-ack, topic exchange with 10,000 other wildcard bindings", transient,
		func(w *Workload) { w.Route, w.OtherBindings = RouteTopic, 10_000 })
	add("topic-unique", "as topic, with keys that never repeat", transient,
		func(w *Workload) { w.Route, w.OtherBindings, w.UniqueKeys = RouteTopic, 10_000, true })
	add("safe-16b", "16 B safe, 1,000 unconfirmed", safe, func(w *Workload) { w.BodySize = 16 })
	add("safe-1k", "1 KiB safe, 1,000 unconfirmed", safe, func(*Workload) {})
	add("quorum", "1 KiB safe, 1,000 unconfirmed, quorum queue", safe, func(w *Workload) { w.Quorum = true })
	add("confirm-each", "1 KiB safe, one publisher waiting for each confirm", safe,
		func(w *Workload) { w.Unconfirmed = 1 })
	add("confirm-each-100", "1 KiB safe, 100 publishers each waiting for each confirm", safe,
		func(w *Workload) { w.Unconfirmed, w.Publishers = 1, 100 })
	add("fanout", "1 KiB safe, 1,000 unconfirmed, fanout to 10 queues", safe,
		func(w *Workload) { w.Route, w.Queues = RouteFanout, 10 })
	add("fill", "fill a queue with 1 million safe 1 KiB messages, no consumer", safe,
		func(w *Workload) { w.Phase, w.Count = PhaseFill, 1_000_000 })
	add("drain", "drain a queue of 1 million safe 1 KiB messages", safe,
		func(w *Workload) { w.Phase, w.Count = PhaseDrain, 1_000_000 })
	add("latency", "p99 latency, 1 KiB transient, auto-ack, at 10,000 a second", transient,
		func(w *Workload) { w.BodySize, w.Rate = 1024, 10_000 })
	add("queues-1000", "1 KiB safe, 1,000 unconfirmed, spread over 1,000 queues", safe,
		func(w *Workload) { w.Queues = 1000 })
	add("safe-1m", "1 MiB safe, 100 unconfirmed", safe,
		func(w *Workload) { w.BodySize, w.Unconfirmed = 1<<20, 100 })
	add("headers", "16 B transient, auto-ack, headers exchange with 1,000 bindings of which one matches", transient,
		func(w *Workload) { w.Route, w.OtherBindings = RouteHeaders, 999 })
	add("dedup", "as safe-1k, deduplicated by a new key on each message; a peer runs safe-1k", safe,
		func(w *Workload) { w.Deduplicate = true })
	add("ordered", "as safe-1k, in order by 10,000 random keys; a peer runs safe-1k", safe,
		func(w *Workload) { w.Keys = 10_000 })
	add("stream", "read a stream of 1 million safe 1 KiB messages from the start", safe,
		func(w *Workload) { w.Stream, w.Phase, w.Count = true, PhaseDrain, 1_000_000 })
	add("delayed", "memory for 5 million safe 256 B delayed messages, and lateness at 10,000 due a second; no peer", safe,
		func(w *Workload) { w.BodySize, w.Route, w.Count, w.DueRate = 256, RouteFanout, 5_000_000, 10_000 })
	return all
}

// Select returns the workloads of those names; "all" stands for every one. A
// count above 0 replaces their own count or duration.
func Select(names []string, count int) ([]Workload, error) {
	known := Workloads()
	for i := range known {
		if w := &known[i]; count != 0 {
			w.Count, w.Summary = count, fmt.Sprintf("%s (count changed to %d)", w.Summary, count)
		}
	}
	var selected []Workload
	for _, name := range names {
		i := slices.IndexFunc(known, func(w Workload) bool { return w.Name == name })
		switch {
		case name == "all":
			selected = append(selected, known...)
		case i >= 0:
			selected = append(selected, known[i])
		default:
			var choices []string
			for _, w := range known {
				choices = append(choices, w.Name)
			}
			return nil, fmt.Errorf("unknown workload %q: choose from %s or all", name, strings.Join(choices, ", "))
		}
	}
	return selected, nil
}

func (w Workload) validate() error {
	for _, limit := range []struct {
		name            string
		value, min, max int
	}{
		{"body size", w.BodySize, stampSize, 512 << 20},
		{"publishers", w.Publishers, 1, 10_000},
		{"confirms in flight", w.Unconfirmed, 0, 1_000_000},
		{"rate", w.Rate, 0, 1_000_000_000},
		{"count", w.Count, 0, 2_000_000_000},
		{"bindings", w.OtherBindings, 0, 1_000_000},
		{"queues", w.Queues, 1, 100_000},
		{"prefetch", w.Prefetch, 0, 65_535},
	} {
		if limit.value < limit.min || limit.value > limit.max {
			return fmt.Errorf("%s must be from %d to %d, not %d", limit.name, limit.min, limit.max, limit.value)
		}
	}
	switch {
	case int64(w.Publishers)*int64(w.Queues) > 10_000_000:
		return errors.New("publishers times queues must be at most 10000000")
	case !slices.Contains([]Route{RouteDefault, RouteFanout, RouteTopic, RouteHeaders}, w.Route):
		return fmt.Errorf("unknown exchange %q: choose from default, fanout, topic or headers", w.Route)
	case w.OtherBindings > 0 && w.Route != RouteTopic && w.Route != RouteHeaders:
		return errors.New("other bindings need a topic or headers exchange")
	case w.UniqueKeys && w.Route != RouteTopic:
		return errors.New("unique keys need a topic exchange")
	case w.ownHeader() != nil && (w.Publishers != 1 || w.Queues != 1 || !w.Persistent):
		return errors.New("keys and delays need persistent messages, one publisher and one queue")
	case w.DueRate > 0 && (w.Count == 0 || w.Route != RouteFanout):
		return errors.New("delays need a count and a fanout exchange")
	case w.Phase != PhaseFlow && (w.Count == 0 || w.Unconfirmed == 0):
		return errors.New("filling a queue needs a count and confirms")
	}
	return nil
}

// sharesRunWith reports whether w and other are the two phases of one backlog.
func (w Workload) sharesRunWith(other Workload) bool {
	backlog := w.Phase == PhaseFill && other.Phase == PhaseDrain
	w.Name, w.Summary, w.Phase = other.Name, other.Summary, other.Phase
	return backlog && w == other
}

// copies is the number of queues that each message reaches.
func (w Workload) copies() int {
	if w.Route == RouteFanout {
		return w.Queues
	}
	return 1
}

// targets is the number of destinations that a publisher takes in turn.
func (w Workload) targets() int { return w.Queues / w.copies() }

// window bounds the messages published but not yet delivered when no confirms
// do. It grows with the messages delivered so far, so that a fast broker soon
// has all of it, and a slow one builds no backlog that outlasts the run.
func (w Workload) window(delivered int64) int64 {
	return min(2000+delivered/4, 50_000, int64(max(2, 64<<20/w.BodySize)))
}
