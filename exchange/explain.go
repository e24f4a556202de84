package exchange

import "github.com/settmq/settmq/internal/message"

// Explanation tells how a message is routed.
type Explanation[Q comparable] struct {
	// Steps has each exchange that the message reaches, once, starting with the
	// one it is published to.
	Steps []Step[Q]
	// Queues is what Route returns.
	Queues []Q
}

// Step is what happens to a message at one exchange.
type Step[Q comparable] struct {
	Exchange *Exchange[Q]
	// Matched holds the bindings that match, each once. It is empty for the
	// default exchange, which has none.
	Matched []*Binding[Q]
	// Refused holds those that would match but for their selectors.
	Refused []*Binding[Q]
	// TriedAlternate says that nothing matched and that the exchange names an
	// alternate, AlternateName. Alternate is that exchange, or nil if missing.
	TriedAlternate bool
	AlternateName  string
	Alternate      *Exchange[Q]
}

// Explain takes the same walk as Route and reports its steps. It takes m for no duplicate.
func (t *Table[Q]) Explain(x *Exchange[Q], m message.Message) Explanation[Q] {
	r := Router[Q]{passes: func(Q) bool { return true }}
	var e Explanation[Q]
	r.walk(t, x, m, &e)
	e.Queues = r.queues.items
	return e
}

func (e *Explanation[Q]) record(x *Exchange[Q], matches []*Binding[Q], alternate *Exchange[Q]) {
	if e == nil {
		return
	}
	step := Step[Q]{Exchange: x, Matched: distinct(matches)}
	if len(matches) == 0 && x.hasAlternate {
		step.TriedAlternate, step.AlternateName, step.Alternate = true, x.alternate, alternate
	}
	e.Steps = append(e.Steps, step)
}

// recordEnd is for an exchange that tries neither bindings nor an alternate exchange.
func (e *Explanation[Q]) recordEnd(x *Exchange[Q]) {
	if e != nil {
		e.Steps = append(e.Steps, Step[Q]{Exchange: x})
	}
}

func distinct[Q comparable](bindings []*Binding[Q]) (each []*Binding[Q]) {
	listed := make(map[*Binding[Q]]bool)
	for _, b := range bindings {
		if !listed[b] {
			listed[b], each = true, append(each, b)
		}
	}
	return each
}
