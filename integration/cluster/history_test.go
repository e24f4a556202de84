//go:build unix

package cluster

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

// sent is one publish. A stream is a run of messages whose order is promised:
// those of one connection, or with resending all of one publisher's. A message
// that is resent has a new attempt.
type sent struct{ stream, seq, attempt int }

type messageID struct{ stream, seq int }

func (s sent) id() messageID { return messageID{s.stream, s.seq} }

func (s sent) body() []byte {
	head := fmt.Sprintf("%d %d %d ", s.stream, s.seq, s.attempt)
	repeats := 1 + s.seq%100
	if s.seq%1009 == 1008 {
		repeats = 100_000 // over a megabyte, and so several entries of the log
	}
	return []byte(strings.Repeat(head, repeats))
}

type delivery struct {
	sent
	whole       bool // the body is the one that was sent
	connection  int
	redelivered bool
}

// history is what the clients of one queue did and saw. It has one consumer at a
// time, so its deliveries have one order.
type history struct {
	mu         sync.Mutex
	published  map[sent]bool
	confirmed  map[messageID]bool
	deliveries []delivery
}

func newHistory() *history {
	return &history{published: map[sent]bool{}, confirmed: map[messageID]bool{}}
}

func (h *history) with(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

// violations checks a history whose queue has been drained.
func (h *history) violations() (found []string, repeats int) {
	report := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	enqueued := map[messageID]int{} // the attempt that got in
	newest := map[int]int{}         // by stream, of first deliveries
	latest := map[[2]int]int{}      // by connection and stream
	for _, d := range h.deliveries {
		if !h.published[d.sent] || !d.whole {
			report("invented: %+v", d)
			continue
		}
		attempt, repeat := enqueued[d.id()]
		switch {
		case !repeat:
			if d.seq <= newest[d.stream] {
				report("out of order: %+v first came after %d", d, newest[d.stream])
			}
			enqueued[d.id()], newest[d.stream] = d.attempt, max(d.seq, newest[d.stream])
		case attempt != d.attempt:
			report("enqueued twice: %+v, and attempt %d", d, attempt)
		case !d.redelivered:
			report("not flagged: %+v is a repeat", d)
		default:
			repeats++
		}
		on := [2]int{d.connection, d.stream}
		if d.seq <= latest[on] && (!repeat || !d.redelivered) { // a new leader goes back to what is unacknowledged
			report("out of order: %+v came after %d on one connection", d, latest[on])
		}
		latest[on] = d.seq
	}
	for id := range h.confirmed {
		if _, ok := enqueued[id]; !ok {
			report("lost: %+v was confirmed", id)
		}
	}
	return found, repeats
}

func TestCheckerFindsEachViolation(t *testing.T) {
	one, two, again := sent{1, 1, 1}, sent{1, 2, 1}, sent{1, 2, 2}
	on := func(connection int, s sent, redelivered bool) delivery {
		return delivery{s, true, connection, redelivered}
	}
	for want, deliveries := range map[string][]delivery{
		"":               {on(1, one, false), on(1, two, false), on(2, two, true)},
		"lost":           {on(1, two, false)},
		"invented":       {on(1, one, false), on(1, two, false), on(1, sent{1, 3, 1}, false)},
		"out of order":   {on(1, two, false), on(2, one, true)},
		"not flagged":    {on(1, one, false), on(1, two, false), on(2, two, false)},
		"enqueued twice": {on(1, one, false), on(1, two, false), on(2, again, true)},
	} {
		h := &history{
			published: map[sent]bool{one: true, two: true, again: true}, confirmed: map[messageID]bool{one.id(): true, two.id(): true},
			deliveries: deliveries,
		}
		found, _ := h.violations()
		if got, _, _ := strings.Cut(strings.Join(found, "\n"), ":"); got != want || len(found) > 1 {
			t.Errorf("got %q, want %q", found, want)
		}
	}
}
