package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.etcd.io/raft/v3"

	"github.com/settmq/settmq/persistence"
)

// Member is one node as this node sees it.
type Member struct {
	Name, Address string
	ID            uint64
	// Role is leader, follower or learner.
	Role    string
	Running bool
	// Lag is how many committed entries it lacks, as the leader last said.
	Lag uint64
	// Alarm is why its disk blocks publishers, if it does.
	Alarm string
}

// Status is the cluster as this node sees it.
type Status struct {
	Members []Member // by name
	// Trouble is why this node cannot serve clients, or nil.
	Trouble error
}

// Status returns at once, on any node.
func (c *Cluster) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.core
	if k == nil {
		return Status{Trouble: errUnformed}
	}
	var s Status
	leader, own := k.liveLeader(), k.ownNote()
	noteOf := func(id uint64) note {
		if id == k.self.ID {
			return own
		}
		if k.running(id) {
			return k.peers[id].note
		}
		return note{}
	}
	if leader == raft.None {
		s.Trouble = errNoLeader
	} else if !noteOf(leader).Serving {
		s.Trouble = errNotServing
	}
	for _, m := range k.roster().Members {
		shown := Member{
			Name: m.Name, Address: c.addressOf(m), ID: m.ID, Role: "follower",
			Running: k.running(m.ID), Lag: noteOf(leader).Lag[m.ID], Alarm: noteOf(m.ID).Alarm,
		}
		if m.ID == leader {
			shown.Role = "leader"
		} else if m.Learner {
			shown.Role = "learner"
		}
		if newest, _ := k.roster().byName(m.Name); newest.ID == m.ID {
			s.Members = append(s.Members, shown)
		}
	}
	slices.SortFunc(s.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return s
}

// Get reads a replicated key as this node has it, which may be out of date.
func (c *Cluster) Get(key []byte) ([]byte, error) {
	c.mu.Lock()
	k := c.core
	c.mu.Unlock()
	if k == nil {
		return nil, persistence.ErrNotFound
	}
	value, err := k.state.get(persistence.Replicated, key)
	if errors.Is(err, persistence.ErrDamaged) {
		c.noteDamage(key)
	}
	return value, err
}

// SetAlarm tells the other members why this node's disk should block
// publishers, or with "" that it need not.
func (c *Cluster) SetAlarm(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.core != nil {
		c.core.alarm = reason
	}
}

// Add makes the empty node at address a member. It returns when the node is a
// learner; the vote follows once it has caught up.
func (c *Cluster) Add(ctx context.Context, name, address string) error {
	if err := checkMember(name, address); err != nil {
		return err
	}
	h, err := c.ask(ctx, address)
	switch {
	case err != nil:
		return refusal("cannot add the node at %s, which must be running: %v", address, err)
	case h.Name != name:
		return refusal("the node at %s is %s, not %s", address, h.Name, name)
	case h.Seeded:
		return refusal("%s holds data of its own; only an empty data directory can join", name)
	}
	return c.changeRoster(ctx, func(k *core, done func(error)) {
		if _, present := k.roster().byID(h.ID); h.Cluster != 0 && !present {
			done(removedMember(name))
		} else {
			k.add(member{ID: h.ID, Name: name, Address: address, Added: true}, done)
		}
	})
}

// Remove takes a member other than the leader out of the cluster.
func (c *Cluster) Remove(ctx context.Context, name string) error {
	return c.changeRoster(ctx, func(k *core, done func(error)) { k.remove(name, done) })
}

// changeRoster waits for its turn, and then for the change to be applied.
func (c *Cluster) changeRoster(ctx context.Context, begin func(*core, func(error))) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*c.timing().patience(), errors.New("a majority has not yet taken the change; it may still take effect"))
	defer cancel()
	for {
		done := make(chan error, 1)
		err := c.do(func(k *core) error {
			begin(k, func(err error) { done <- err })
			return nil
		})
		if err != nil {
			return err
		}
		select {
		case err = <-done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if !errors.Is(err, errBusy) || !sleep(ctx, retryEvery) {
			return err
		}
	}
}

// Successor returns the name of the member that Transfer would hand over to:
// the one named, if it can lead, or with no name the best.
func (c *Cluster) Successor(name string) (chosen string, err error) {
	err = c.do(func(k *core) error {
		m, err := k.chooseSuccessor(name)
		chosen = m.Name
		return err
	})
	return chosen, err
}

// Transfer ends this node's leadership, and hands it to the named member.
func (c *Cluster) Transfer(name string) error {
	return c.do(func(k *core) error {
		m, err := k.chooseSuccessor(name)
		if err == nil && m.ID != k.self.ID {
			k.beginHandOver(m.ID)
		}
		return err
	})
}
