package exchange

import (
	"slices"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/internal/message"
)

// Router is one goroutine's working memory for routing. The zero value is ready
// to use, with any number of tables.
type Router[Q comparable] struct {
	queues    visited[Q]
	exchanges visited[*Exchange[Q]]
	keys      []string
	scratch   binding.Scratch[*Binding[Q]]
	narrowing narrowing[Q]
	last      lastRoute[Q]
	passes    func(cache Q) bool // set during Sift
	onward    bool               // set during Onward
}

// lastRoute says for which messages Router.queues is still the answer.
type lastRoute[Q comparable] struct {
	exchange *Exchange[Q] // nil for none
	version  uint64
	anyKey   bool
	key      []byte // a copy, since the message's own would keep its body alive
}

// Route returns the queues that m reaches when published to x, each once. The
// result is read-only and valid until the next call.
//
// If m brings a key to a deduplicating exchange, the result has that exchange's Cache,
// and the queues that m reaches both if it is a duplicate and if it is not. Sift decides.
//
// Route allocates nothing once the Router has grown to fit, except to decode
// CC and BCC keys, a hashed property, or a table or array that is matched on, and
// to index long headers for many selectors.
func (r *Router[Q]) Route(t *Table[Q], x *Exchange[Q], m message.Message) []Q {
	key, oneKey := m.RoutingKey(), !m.HasExtraKeys()
	last := &r.last
	if last.exchange == x && last.version == t.version && (last.anyKey || oneKey && string(last.key) == key) {
		return r.queues.items
	}
	last.exchange = nil

	// Queues come and go without the table's knowing, so a route through the
	// default exchange is never remembered.
	if x.index == nil && oneKey {
		r.queues.reset()
		if q, ok := t.lookup(key); ok {
			r.queues.items = append(r.queues.items, q)
		}
		return r.queues.items
	}
	read := r.walk(t, x, m, nil)
	if read == readsNothing || read == readsKeys && oneKey {
		last.exchange, last.version, last.anyKey = x, t.version, read == readsNothing
		last.key = append(last.key[:0], key...)
	}
	return r.queues.items
}

// Sift is Route for a caller that knows the caches. It asks passes once for each that m
// brings a key to. Where the answer is no, m matches no binding.
func (r *Router[Q]) Sift(t *Table[Q], x *Exchange[Q], m message.Message, passes func(cache Q) bool) []Q {
	r.last.exchange, r.passes = nil, passes
	r.walk(t, x, m, nil)
	r.passes = nil
	return r.queues.items
}

// bringsKey leaves out a dead letter, which has been through with its key before.
func bringsKey(m message.Message) bool {
	_, ok := m.Header(message.DeduplicationHeader)
	return ok && !m.DeadLettered()
}

// walk puts the queues that m reaches from start in r.queues, and returns how
// much of m decided that. It reports each exchange to explanation, if not nil.
func (r *Router[Q]) walk(t *Table[Q], start *Exchange[Q], m message.Message, explanation *Explanation[Q]) reads {
	r.queues.reset()
	r.keys = append(r.keys[:0], m.RoutingKey())
	if m.HasExtraKeys() {
		envelope := m.Envelope()
		r.keys = append(append(r.keys, envelope.CC...), envelope.BCC...)
	}
	read := readsProperties
	if start.index == nil {
		r.lookUp(t)
		explanation.recordEnd(start)
	} else {
		read = r.follow(t, start, m, explanation)
		r.narrowing.end()
	}
	for i := range r.keys {
		r.keys[i] = "" // they alias the message
	}
	return read
}

// lookUp routes through the default exchange.
func (r *Router[Q]) lookUp(t *Table[Q]) {
	reached := make(map[Q]bool)
	for _, key := range r.keys {
		if q, ok := t.lookup(key); ok && !reached[q] {
			reached[q] = true
			r.queues.items = append(r.queues.items, q)
		}
	}
}

// follow visits each exchange that m reaches once, so a cycle ends by itself.
func (r *Router[Q]) follow(t *Table[Q], start *Exchange[Q], m message.Message, explanation *Explanation[Q]) (read reads) {
	r.exchanges.reset()
	r.exchanges.add(start.serial, start)
	for i := 0; i < len(r.exchanges.items); i++ {
		x := r.exchanges.items[i]
		read = max(read, x.reads)
		if x.Holds() && (i > 0 || !r.onward) {
			read = readsProperties
			if intercepted, kept := x.intercepts(m, i == 0 && !m.DeadLettered()); intercepted {
				if kept {
					r.queues.add(x.serial, x.Delay)
				}
				explanation.recordEnd(x)
				continue
			}
		}
		matches := x.index.Match(r.keys, m, &r.scratch)
		var refused []*Binding[Q]
		if x.selecting > 0 && slices.ContainsFunc(matches, (*Binding[Q]).selects) {
			read = readsProperties
			matches, refused = r.narrowing.narrow(t, matches, m)
		}
		undecided := false
		if x.sifts && bringsKey(m) {
			undecided = r.passes == nil
			if undecided {
				r.queues.add(x.serial, x.Cache)
			} else if !r.passes(x.Cache) {
				matches = nil
			}
		}
		for _, b := range matches {
			if next := b.Destination.Exchange; next != nil {
				r.exchanges.add(next.serial, next)
			} else {
				r.queues.add(b.destinationSerial, b.Destination.Queue)
			}
		}
		// As in RabbitMQ, any match rules out the alternate, even one that leads
		// to no queue, and the default exchange cannot serve as an alternate.
		var alternate *Exchange[Q]
		if (len(matches) == 0 || undecided) && x.hasAlternate && x.alternate != "" {
			alternate = t.exchanges[x.alternate]
			if alternate != nil {
				r.exchanges.add(alternate.serial, alternate)
			}
		}
		if explanation != nil {
			explanation.record(x, matches, alternate)
			explanation.Steps[len(explanation.Steps)-1].Refused = distinct(refused)
		}
	}
	return read
}
