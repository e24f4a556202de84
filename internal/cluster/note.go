package cluster

import (
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// note is what each member tells every other at each heartbeat, beside Raft.
// No promise about data rests on one.
type note struct {
	Alarm           string        `json:",omitempty"`
	Leaving         bool          `json:",omitempty"`
	Disk            *diskNote     `json:",omitempty"`
	ElectionTimeout time.Duration `json:",omitempty"` // as it is set
	Uptime          time.Duration `json:",omitempty"`

	// The rest is the leader's.
	Serving bool              `json:",omitempty"`
	Floor   uint64            `json:",omitempty"`
	Lag     map[uint64]uint64 `json:",omitempty"`
}

type peer struct {
	heard time.Duration
	note  note
	// gone says that its port has refused a connection since, so that it need not be waited for.
	gone bool
}

func (c *core) receiveNote(from uint64, n note) {
	c.peers[from] = &peer{heard: c.now(), note: n}
	c.agreeOnTiming()
	if from == c.leader {
		c.floor = n.Floor
	}
}

func (c *core) sendNotes() {
	n := c.ownNote()
	if c.leads() {
		c.floor = n.Floor
	}
	for _, m := range c.roster().Members {
		if m.ID != c.self.ID {
			c.network.sendNote(m.ID, n)
		}
	}
	// A new node has no roster until its snapshot is in.
	if _, known := c.roster().byID(c.leader); !known && c.leader != raft.None {
		c.network.sendNote(c.leader, n)
	}
}

func (c *core) ownNote() note {
	n := note{Alarm: c.alarm, Leaving: c.leaving, ElectionTimeout: c.tuning.electionTimeout, Disk: c.ownDisk(), Uptime: c.now()}
	if !c.leads() {
		return n
	}
	n.Serving, n.Floor, n.Lag = c.serving(), c.applied, map[uint64]uint64{}
	c.raft.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) {
		n.Floor = min(n.Floor, c.floorFor(id, pr))
		n.Lag[id] = c.vote.Commit - min(pr.Match, c.vote.Commit)
	})
	return n
}

func (c *core) serving() bool {
	return c.leadership != nil && c.leadership.serving && !c.leadership.asked
}

func (c *core) running(id uint64) bool {
	p := c.peers[id]
	return id == c.self.ID || p != nil && !c.silent(p.heard)
}

// liveLeader returns the leader, or raft.None. A learner never calls an
// election, so Raft alone would have it follow a dead leader for ever.
func (c *core) liveLeader() uint64 {
	if c.leads() || !c.silent(c.leaderHeard) {
		return c.leader
	}
	return raft.None
}

func (c *core) nameOf(id uint64) string {
	if m, found := c.roster().byID(id); found {
		return m.Name
	}
	return fmt.Sprintf("%x", id)
}
