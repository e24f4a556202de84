package cluster

import (
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// handOverTime is how long a successor has to catch up and call its election.
const handOverTime = 3 * time.Second

// handOver is the passing of leadership to a chosen member. The broker stops
// first, so its successor finds the mark of a clean stop.
type handOver struct {
	to    uint64
	asked time.Duration // when Raft was first asked to transfer, or 0
}

func (c *core) beginHandOver(to uint64) {
	if c.handOver == nil {
		c.logger.Info().Str("to", c.nameOf(to)).Msg("handing over leadership")
		c.handOver = &handOver{to: to}
	}
	if c.leadership != nil {
		c.leadership.askToEnd()
	}
}

// leave prepares for the node's stop.
func (c *core) leave() {
	c.leaving = true
	if to := c.successor(); c.leads() && to != raft.None {
		c.handedOver = true
		c.beginHandOver(to)
	} else if c.leadership != nil {
		c.leadership.askToEnd()
	}
}

func (c *core) continueHandOver() {
	switch h := c.handOver; {
	case h == nil:
	case h.asked == 0 && (c.leadership == nil || c.leadership.err != nil):
		h.asked = max(c.now(), 1)
		c.raft.TransferLeader(h.to)
	case h.asked == 0:
	case c.now()-h.asked > c.timing.scale(handOverTime):
		c.logger.Warn().Str("to", c.nameOf(h.to)).Msg("the hand-over failed; this node still leads")
		c.handOver = nil
	case c.raft.BasicStatus().LeadTransferee == raft.None && c.now()-h.asked < c.timing.scale(handOverTime)-c.timing.silence()/2:
		// Raft gives up after one election timeout, which a busy successor can miss.
		c.raft.TransferLeader(h.to)
	}
}

// successor returns a running voter that has nearly as much of the log as any, or raft.None.
// Among those it is the one that was started last: in a rolling restart that has had its
// turn, and so does not have to hand over again.
func (c *core) successor() (best uint64) {
	const nearEntries = 64
	matches := map[uint64]uint64{}
	var most uint64
	c.raft.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) {
		if id != c.self.ID && !pr.IsLearner && c.running(id) && !c.peers[id].note.Leaving && pr.Match > 0 {
			matches[id], most = pr.Match, max(most, pr.Match)
		}
	})
	started := func(id uint64) time.Duration { return c.peers[id].heard - c.peers[id].note.Uptime }
	for _, id := range slices.Sorted(maps.Keys(matches)) {
		if matches[id]+nearEntries >= most && (best == raft.None || started(id) > started(best)) {
			best = id
		}
	}
	return best
}

// chooseSuccessor returns the member called name, or the best one if name is empty.
func (c *core) chooseSuccessor(name string) (member, error) {
	if !c.established() {
		return member{}, ErrDeposed
	}
	m, found := c.roster().byName(name)
	if name == "" {
		m, found = c.roster().byID(c.successor())
		if !found {
			return m, refusal("no other voting member is running")
		}
	}
	switch {
	case !found:
		return m, unknownMember(name)
	case m.Learner:
		return m, refusal("%s is still catching up", name)
	case !c.running(m.ID):
		return m, refusal("%s is not running", name)
	}
	return m, nil
}

// resignIfStalled gives up leadership when the disk has stopped answering,
// which heartbeats alone would hide from the others for ever.
func (c *core) resignIfStalled() {
	const slowestBytesPerSecond = 16 << 20
	r := c.writing
	if r == nil || c.handOver != nil || c.now()-r.begun < c.timing.patience()+time.Duration(c.writingBytes/slowestBytesPerSecond)*time.Second {
		return
	}
	if to := c.successor(); to != raft.None {
		c.logger.Error().Dur("waited", c.now()-r.begun).Msg("the disk has stalled; resigning")
		c.revoke(ErrDeposed)
		c.beginHandOver(to)
	}
}
