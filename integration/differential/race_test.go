package differential

import (
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// hasRace reports whether one step might send messages into a queue by two
// independent paths, say directly and as another queue's overflow. They would
// arrive in either order, so two correct brokers could disagree.
//
// It assumes that everything ever declared or bound exists throughout and that
// every binding matches. So leaving out a step or an argument never adds a race.
func hasRace(steps []step) bool {
	g, sources := flowsOf(steps)
	for _, s := range steps {
		// The messages of a burst race each other's dead letters too.
		var all []string
		for _, p := range s.publishes {
			all = append(all, publishedTo(p)...)
		}
		sources = append(sources, all)
		if slices.ContainsFunc(g.queues(all), g.feedsItself) {
			return true
		}
	}
	for _, source := range sources {
		reached := map[string]bool{}
		for _, first := range g.queues(source) {
			for _, queue := range g.downstream(first) {
				if reached[queue] {
					return true
				}
				reached[queue] = true
			}
		}
	}
	return false
}

// flowsOf also returns where each publish and each dead letter sets out.
func flowsOf(steps []step) (g flows, sources [][]string) {
	g = flows{next: map[string][]string{}, deadLetters: map[string][]string{}, sheds: map[string]bool{}}
	for _, s := range flatten(steps) {
		switch s.method {
		case declareExchange:
			if alternate, ok := s.table["alternate-exchange"].(string); ok {
				g.next[s.exchange] = append(g.next[s.exchange], alternate)
			}
		case bindQueue, bindExchange:
			g.next[s.exchange] = append(g.next[s.exchange], s.queue+s.destination)
		case declareQueue, setPolicy:
			if target, ok := s.table["x-dead-letter-exchange"].(string); ok {
				if target == "" {
					target, _ = s.table["x-dead-letter-routing-key"].(string)
				}
				g.deadLetters[s.queue] = append(g.deadLetters[s.queue], target)
				sources = append(sources, []string{target})
			}
			for _, name := range []string{"x-max-length", "x-max-length-bytes", "x-message-ttl"} {
				g.sheds[s.queue] = g.sheds[s.queue] || s.table[name] != nil
			}
		case publish:
			g.allShed = g.allShed || s.expiration == "0"
			sources = append(sources, publishedTo(s))
		}
	}
	return g, sources
}

// publishedTo returns a step's exchange or, for the default one, its queues.
func publishedTo(s step) []string {
	if s.exchange != "" {
		return []string{s.exchange}
	}
	names := []string{s.key}
	for _, header := range []string{"CC", "BCC"} {
		keys, _ := s.table[header].([]any)
		for _, key := range keys {
			names = append(names, key.(string))
		}
	}
	return names
}

// flows says where messages may go, by the names of exchanges and queues.
type flows struct {
	next        map[string][]string // from an exchange
	deadLetters map[string][]string // from a queue
	sheds       map[string]bool     // whether an arrival can make a queue dead-letter
	allShed     bool
}

// queues returns the queues among the names and those they route to.
func (g flows) queues(names []string) []string {
	all := closure(names, func(name string) []string { return g.next[name] })
	return slices.DeleteFunc(all, func(name string) bool { return !slices.Contains(queueNames, name) })
}

// downstream returns a queue and those that an arrival there may spill into.
func (g flows) downstream(queue string) []string {
	return closure([]string{queue}, func(name string) []string {
		if g.allShed || g.sheds[name] {
			return g.queues(g.deadLetters[name])
		}
		return nil
	})
}

// feedsItself reports whether a dead letter of the queue may come back to it.
func (g flows) feedsItself(queue string) bool { return slices.Contains(g.onward(queue), queue) }

// onward returns the queues that the dead letters of a queue may reach in the end.
func (g flows) onward(queue string) []string {
	next := func(name string) []string { return g.queues(g.deadLetters[name]) }
	return closure(next(queue), next)
}

func closure(pending []string, next func(string) []string) (all []string) {
	pending = slices.Clone(pending)
	for i := 0; i < len(pending); i++ {
		if !slices.Contains(all, pending[i]) {
			all = append(all, pending[i])
			pending = append(pending, next(pending[i])...)
		}
	}
	return all
}

func TestHasRace(t *testing.T) {
	spill := step{method: declareQueue, queue: "@q0", table: amqp.Table{
		"x-max-length": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "@q1",
	}}
	copyTo := func(queue string) step {
		return step{method: publish, key: "@q0", table: amqp.Table{"CC": []any{queue}}}
	}
	if !hasRace([]step{spill, copyTo("@q1")}) {
		t.Error("a copy and an overflow into one queue should race")
	}
	if hasRace([]step{spill, copyTo("@q2")}) {
		t.Error("a copy and an overflow into different queues should not race")
	}
}
