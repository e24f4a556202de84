package cluster

import (
	"testing"
	"time"
)

func (tr *trio) term(i int) (term uint64) {
	check(tr.t, tr.nodes[i].do(func(k *core) error {
		term = k.vote.Term
		return nil
	}))
	return term
}

// Work is whatever holds the core: the leader's, or both followers' at once.
func TestWorkDeposesNoLeader(t *testing.T) {
	t.Parallel()
	tr := newTrio(t)
	tr.start(0, 1, 2)
	tr.put("key", "before")
	leadership, leader := tr.lead()
	term := tr.term(leader)
	for _, busy := range [][]int{{leader}, {(leader + 1) % 3, (leader + 2) % 3}} {
		time.Sleep(DefaultElectionTimeout) // for some heartbeats to pass
		for _, i := range busy {
			tr.nodes[i].mu.Lock()
		}
		time.Sleep(3 * DefaultElectionTimeout)
		for _, i := range busy {
			tr.nodes[i].mu.Unlock()
		}
		for i, node := range tr.nodes {
			for _, m := range node.Status().Members {
				if !m.Running {
					t.Errorf("after work on %v, node %d takes %s for down", busy, i, m.Name)
				}
			}
		}
		check(t, write(leadership, record("any", busy)))
	}
	if got := tr.term(leader); got != term {
		t.Errorf("the term went from %d to %d", term, got)
	}
	check(t, leadership.Close())
}

func TestALeaderThatHangsIsReplaced(t *testing.T) {
	t.Parallel()
	tr := newTrio(t)
	tr.start(0, 1, 2)
	tr.put("key", "before")
	leadership, leader := tr.lead()
	check(t, leadership.Close())
	term := tr.term(leader)
	tr.nodes[leader].mu.Lock()
	defer tr.nodes[leader].mu.Unlock()
	tr.eventually("the others hold an election", func() bool { return tr.term((leader+1)%3) > term })
}

func TestMembersGoByTheShortestTimeout(t *testing.T) {
	t.Parallel()
	const longer = 800 * time.Millisecond
	tr := newTrio(t)
	tr.start(0, 1, 2)
	for i, want := range []time.Duration{DefaultElectionTimeout, DefaultElectionTimeout, longer} {
		tr.put("key", want.String())
		tr.stop(i)
		tr.configs[i].ElectionTimeout = longer
		tr.start(i)
		for _, node := range tr.nodes {
			tr.eventually("all go by "+want.String(), func() bool { return node.timing() == timing(want) })
		}
	}
	tr.put("key", "after")
}
