package bench

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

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
	add("fanout-idle", "100 MB of 1 KiB safe messages to 1,000 queues with no consumer, for at most a minute", safe,
		func(w *Workload) {
			w.Route, w.Queues, w.Phase, w.Count = RouteFanout, 1000, PhaseIdle, 100_000_000/1024
		})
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
	add("history", "as safe-1k, with history on and a new message_id on each message; a peer runs safe-1k", safe,
		func(w *Workload) { w.History = true })
	add("ordered", "as safe-1k, in order by 10,000 random keys; a peer runs safe-1k", safe,
		func(w *Workload) { w.Keys = 10_000 })
	add("stream", "read a stream of 1 million safe 1 KiB messages from the start", safe,
		func(w *Workload) { w.Stream, w.Phase, w.Count = true, PhaseDrain, 1_000_000 })
	add("delayed", "memory for 5 million safe 256 B delayed messages, and lateness at 10,000 due a second; no peer", safe,
		func(w *Workload) { w.BodySize, w.Route, w.Count, w.DueRate = 256, RouteFanout, 5_000_000, 10_000 })
	add("amqp10-transient", "as transient, over AMQP 1.0", transient, func(w *Workload) { w.AMQP10 = true })
	add("amqp10-safe-1k", "as safe-1k, over AMQP 1.0", safe, func(w *Workload) { w.AMQP10 = true })
	add("amqp10-quorum", "as quorum, over AMQP 1.0", safe, func(w *Workload) { w.AMQP10, w.Quorum = true, true })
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

// WriteList writes the names and summaries of the named workloads.
func WriteList(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	text := ""
	for _, workload := range Workloads() {
		text += workload.Name + "\t" + workload.Summary + "\n"
	}
	text += "\nSafe means persistent messages, confirms, prefetch 1,000 and an ack for each message.\n"
	if _, err := io.WriteString(table, text); err != nil {
		return err
	}
	return table.Flush()
}
