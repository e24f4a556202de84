package bench

import (
	"errors"
	"fmt"
	"slices"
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
	// PhaseIdle is PhaseFill for a backlog that is too large to drain. The queues'
	// counts are checked instead.
	PhaseIdle Phase = "idle"
)

// Workload describes a load. Its queues are durable, and each has one consumer.
// Each publisher has its own connection.
type Workload struct {
	Name    string `json:"name"`
	Summary string `json:"summary,omitempty"`
	Phase   Phase  `json:"phase,omitempty"`

	// AMQP10 publishes and consumes over AMQP 1.0.
	AMQP10 bool `json:"amqp10,omitempty"`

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
	// History has the queue record each message, under a message_id of its own.
	History bool `json:"history,omitempty"`
	// Keys is the number of keys by which the queue keeps messages in order.
	Keys int `json:"keys,omitempty"`
	// DueRate has a delayed exchange keep all Count messages, of which so many
	// then fall due in each second. A delivery's latency is how late it is.
	DueRate int `json:"due_rate,omitempty"`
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
	case (w.ownHeader() != nil || w.History) && (w.Publishers != 1 || w.Queues != 1 || !w.Persistent):
		return errors.New("keys and delays need persistent messages, one publisher and one queue")
	case w.DueRate > 0 && (w.Count == 0 || w.Route != RouteFanout):
		return errors.New("delays need a count and a fanout exchange")
	case w.Phase != PhaseFlow && (w.Count == 0 || w.Unconfirmed == 0):
		return errors.New("filling a queue needs a count and confirms")
	}
	return w.validate10()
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
