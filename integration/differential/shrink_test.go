package differential

import (
	"maps"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// shrink returns a shorter and plainer sequence that still fails.
func shrink(steps []step, fails func([]step) bool) []step {
	steps = dropSteps(steps, fails)
	for i := range steps {
		for n := 0; n < len(plainer(steps[i])); {
			candidate := slices.Clone(steps)
			candidate[i] = plainer(steps[i])[n]
			if fails(candidate) {
				steps = candidate
			} else {
				n++
			}
		}
	}
	return dropSteps(steps, fails)
}

func dropSteps(steps []step, fails func([]step) bool) []step {
	for size := max(1, len(steps)/4); size > 0; size /= 2 {
		for end := len(steps); end >= size; {
			if candidate := slices.Concat(steps[:end-size], steps[end:]); fails(candidate) {
				steps = candidate
			}
			end -= size
		}
	}
	return steps
}

// plainer returns each way to take one detail out of a step.
func plainer(s step) (variants []step) {
	vary := func(change func(*step)) {
		v := s
		v.table, v.options = maps.Clone(s.table), slices.Clone(s.options)
		change(&v)
		variants = append(variants, v)
	}
	for _, name := range slices.Sorted(maps.Keys(s.table)) {
		switch {
		case name == "x-queue-type" && s.table["x-delivery-limit"] != nil:
			// Only settmq takes a delivery limit on a classic queue.
		case name == "x-priority":
			// Which of two equal consumers gets a message is for the broker to choose.
		case name == "x-dead-letter-routing-key" && s.table["x-dead-letter-exchange"] == "":
			// hasRace needs the key to know where dead letters go.
		case name == "x-dead-letter-exchange":
			vary(func(v *step) { delete(v.table, name); delete(v.table, "x-dead-letter-routing-key") })
		default:
			vary(func(v *step) { delete(v.table, name) })
		}
	}
	for i := range s.options {
		vary(func(v *step) { v.options = slices.Delete(v.options, i, i+1) })
	}
	for i := range s.publishes {
		vary(func(v *step) { v.publishes = slices.Delete(slices.Clone(v.publishes), i, i+1) })
	}
	if s.priority != 0 {
		vary(func(v *step) { v.priority = 0 })
	}
	if s.expiration != "" {
		vary(func(v *step) { v.expiration = "" })
	}
	return variants
}

func TestShrinkKeepsOnlyTheCause(t *testing.T) {
	cause := step{method: purge, queue: "@cause", options: []option{internal, multiple}, table: amqp.Table{"a": 1, "b": 2}}
	got := shrink(slices.Insert(generate(1), 10, cause), func(steps []step) bool {
		return slices.ContainsFunc(steps, func(s step) bool { return s.queue == "@cause" && s.table["b"] != nil })
	})
	if want := "queue.purge queue=@cause {\"b\":2}"; len(got) != 1 || got[0].String() != want {
		t.Errorf("got %v, want only %s", got, want)
	}
}
