package queue_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// deadLetter returns a message that died in the named queue. Its body starts
// with its number.
func deadLetter(n, padding int, diedIn string, persistent bool, priority uint8) []vhost.Publication {
	p := message.Properties{Priority: message.Some(priority), Headers: message.Some(field.Table{
		{Name: "x-death", Value: field.Array(field.Nested(field.Table{{Name: "queue", Value: field.String(diedIn)}}))},
	})}
	if persistent {
		p.DeliveryMode.Set(2)
	}
	m, _ := message.New(message.Envelope{RoutingKey: "dead", DeadLettered: true}, p.Append(nil), fmt.Appendf(nil, "%d %*s", n, padding, ""))
	return []vhost.Publication{{Message: m}}
}

func letterNumber(m message.Message) int {
	text, _, _ := strings.Cut(string(m.Body()), " ")
	n, _ := strconv.Atoi(text)
	return n
}

func (c *core) peekAll(name string, pageSize int) (all []backlog.Peeked) {
	for after := ""; ; {
		cursor, err := backlog.ParseCursor(after)
		c.must(err)
		page, next, err := c.session.Peek(context.Background(), name, backlog.Search{After: cursor, Count: pageSize})
		c.must(err)
		all = append(all, page...)
		if next == nil {
			return all
		}
		after = next.String()
	}
}

func (c *core) getAll(name string) (numbers []int) {
	for {
		d, _, err := c.session.Get(name, true)
		c.must(err)
		if d.Message.IsZero() {
			return numbers
		}
		numbers = append(numbers, letterNumber(d.Message))
	}
}

func letterNumbers(all []backlog.Peeked) (numbers []int) {
	for _, m := range all {
		numbers = append(numbers, letterNumber(m.Message))
	}
	return numbers
}

// Whatever the queue's type and however its messages are paged, a peek shows
// what gets would, and a replay takes what was selected and disturbs no other.
func TestPeekAndReplayKeepOrder(t *testing.T) {
	kinds := []field.Table{nil, {{Name: "x-max-priority", Value: field.Int(9)}}, {{Name: "x-queue-type", Value: field.String("quorum")}}}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			tuning := blocklog.DefaultTuning()
			if seed%4 != 0 {
				tuning.BlockMessages, tuning.DurableWindow, tuning.SpillWindow = 1+random.IntN(8), 2000, 2000
			}
			c := newCore(t, persistence.NewMemory(), tuning)
			c.declare("dead", kinds[seed%3])
			c.declare("a", nil)
			c.declare("b", nil)
			same := func(what string, got, want []int) {
				t.Helper()
				if !slices.Equal(got, want) {
					t.Fatalf("%s: got %v, want %v", what, got, want)
				}
			}
			allPersistent, diedIn := seed%5 < 2, []string{}
			for range 6 {
				for range random.IntN(40) {
					diedIn = append(diedIn, []string{"a", "b", "gone"}[random.IntN(3)])
					n, padding := len(diedIn)-1, (40<<10)*(random.IntN(30)/29)
					c.session.Publish(deadLetter(n, padding, diedIn[n], allPersistent || random.IntN(2) == 0, uint8(random.IntN(3)*4)))
					if random.IntN(8) == 0 {
						c.must(c.committer.Flush())
					}
				}
				var held []queue.Receipt
				for range random.IntN(4) {
					if d, _, _ := c.session.Get("dead", false); !d.Message.IsZero() {
						held = append(held, d.Receipt)
					}
				}
				c.session.Op().SettleInSteps(held, queue.Requeue)

				before := c.peekAll("dead", 1+random.IntN(9))
				selection := backlog.Selection{Queue: []string{"", "a"}[random.IntN(2)]}
				for _, m := range before {
					if seed%2 == 0 && random.IntN(3) == 0 {
						selection.Seqs = append(selection.Seqs, m.Seq)
					}
				}
				want := map[string][]int{}
				for _, m := range before {
					n, to := letterNumber(m.Message), "dead"
					if (selection.Seqs == nil || slices.Contains(selection.Seqs, m.Seq)) && diedIn[n] != "gone" && (selection.Queue == "" || diedIn[n] == "a") {
						to = diedIn[n]
					}
					want[to] = append(want[to], n)
				}
				result, err := c.session.Replay(t.Context(), "dead", selection)
				c.must(err)
				same("the count", []int{result.Count}, []int{len(want["a"]) + len(want["b"])})
				if allPersistent && random.IntN(2) == 0 {
					c.restart(false)
				}
				for name, got := range map[string][]int{"a": c.getAll("a"), "b": c.getAll("b"), "dead": letterNumbers(c.peekAll("dead", 7))} {
					// Among priorities, what was returned or whose turn it is may differ.
					if seed%3 != 0 {
						slices.Sort(got)
						slices.Sort(want[name])
					}
					same(name, got, want[name])
				}
			}
			peeked := letterNumbers(c.peekAll("dead", 5))
			same("gets after a peek", c.getAll("dead"), peeked)
			same("damage", []int{int(c.registry.Damaged())}, []int{0})
		})
	}
}

// everyCommit keeps a copy of the store after each commit.
type everyCommit struct {
	*persistence.Memory
	copies []*persistence.Memory
}

func (s *everyCommit) Apply(c *persistence.Commit) error {
	err := s.Memory.Apply(c)
	s.copies = append(s.copies, s.Clone())
	return err
}

func TestReplayIsAtomicAtEveryCommit(t *testing.T) {
	const letters = 7000
	store := &everyCommit{Memory: persistence.NewMemory()}
	c := newCore(t, store, blocklog.DefaultTuning())
	c.declare("dead", nil)
	c.declare("a", nil)
	for n := range letters {
		c.session.Publish(deadLetter(n, 0, []string{"a", "a", "gone"}[n%3], true, 0))
	}
	c.must(c.committer.Flush())
	store.copies = nil
	_, err := c.session.Replay(t.Context(), "dead", backlog.Selection{})
	c.must(err)
	c.must(c.committer.Close())
	if len(store.copies) < 3 {
		t.Fatalf("the replay took %d commits, so its steps are not bounded", len(store.copies))
	}
	for i, crashed := range store.copies {
		c := newCore(t, crashed, blocklog.DefaultTuning())
		dead, back := c.getAll("dead"), c.getAll("a")
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(dead, back))))
		if len(all) != letters || len(dead)+len(back) != letters || !slices.IsSorted(dead) || !slices.IsSorted(back) {
			t.Errorf("after commit %d: %d dead, %d replayed, %d distinct", i, len(dead), len(back), len(all))
		}
	}
}

func TestReplayLeavesAFullQueueAlone(t *testing.T) {
	c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
	c.declare("dead", nil)
	c.declare("a", field.Table{{Name: "x-max-length", Value: field.Int(2)}})
	for n := range 4 {
		c.session.Publish(deadLetter(n, 0, "a", true, 0))
	}
	result, err := c.session.Replay(t.Context(), "dead", backlog.Selection{})
	c.must(err)
	if got := fmt.Sprint(result.SkippedCount, c.getAll("a"), c.getAll("dead")); got != "2 [0 1] [2 3]" {
		t.Errorf("got %s", got)
	}
}
