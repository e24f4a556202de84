package cluster

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// maxMembers bounds the roster. Every member stores everything, so more would
// only be slower.
const maxMembers = 9

// change is the one change of members that is in the log and not yet applied.
type change struct{ done func(error) }

// mayChange reports why the roster cannot be changed at this moment.
func (c *core) mayChange() error {
	switch {
	case !c.established():
		return ErrDeposed
	case c.change != nil || c.handOver != nil || c.unproposed() != nil:
		return errBusy
	}
	return nil
}

// proposeChange follows a successful mayChange. The entry carries the whole new
// roster, which is right because no other change can come between.
func (c *core) proposeChange(kind pb.ConfChangeType, m member, what string, done func(error)) {
	c.change = &change{done: func(err error) {
		if err == nil {
			c.logger.Info().Str("member", m.Name).Msg(what)
		}
		if done != nil {
			done(err)
		}
	}}
	if c.raft.ProposeConfChange(&pb.ConfChange{Type: kind.Enum(), NodeId: &m.ID, Context: encode(c.roster().after(kind, m))}) != nil {
		c.finishChange(errBusy)
	}
}

func (c *core) finishChange(err error) {
	if ch := c.change; ch != nil {
		c.change = nil
		ch.done(err)
	}
}

// add makes an empty node a learner. If a member has its name and address, the
// node is that member wiped, and takes its place.
func (c *core) add(m member, done func(error)) {
	err := c.mayChange()
	old, taken := c.roster().byName(m.Name)
	_, present := c.roster().byID(m.ID)
	switch {
	case err != nil, present:
		done(err)
	case slices.Contains(c.roster().Removed, m.ID):
		done(removedMember(m.Name))
	case taken && (old.Address != m.Address || c.running(old.ID)):
		done(refusal("%s is a member already; remove it first", m.Name))
	case !taken && len(c.roster().Members) >= maxMembers:
		done(refusal("a cluster has at most %d members", maxMembers))
	default:
		c.proposeChange(pb.ConfChangeAddLearnerNode, m, "added a member, which votes once it has caught up", done)
	}
}

// replace gives a member's place to the empty data directory that answers at its
// address, if this node leads and can do so now.
func (c *core) replace(old, fresh uint64) {
	m, _ := c.roster().byID(old)
	if newest, found := c.roster().byName(m.Name); found && newest.ID == old {
		m.ID = fresh
		c.add(m, func(error) {})
	}
}

func (c *core) remove(name string, done func(error)) {
	err := c.mayChange()
	m, found := c.roster().byName(name)
	switch {
	case err != nil:
		done(err)
	case !found:
		done(unknownMember(name))
	case m.ID == c.self.ID:
		done(refusal("%s is the leader; transfer leadership first", name))
	case !c.majorityWithout(m.ID):
		done(refusal("without %s, too few members are running to make a majority", name))
	default:
		c.proposeChange(pb.ConfChangeRemoveNode, m, "removed a member", done)
	}
}

func (c *core) majorityWithout(id uint64) bool {
	margin := 0
	for _, m := range c.roster().Members {
		switch {
		case m.ID == id || m.Learner:
		case c.running(m.ID):
			margin++
		default:
			margin--
		}
	}
	return margin > 0
}

// tendRoster takes the next step of a change that has several: it removes a
// member whose place was taken, or gives a vote to a learner that has caught up.
func (c *core) tendRoster() {
	const caughtUp = 64 // entries behind
	if c.mayChange() != nil {
		return
	}
	for _, m := range c.roster().Members {
		if newest, _ := c.roster().byName(m.Name); newest.ID != m.ID && m.ID != c.self.ID {
			c.proposeChange(pb.ConfChangeRemoveNode, m, "removed a member's lost data directory", nil)
			return
		}
	}
	var ready uint64
	c.raft.WithProgress(func(id uint64, _ raft.ProgressType, pr tracker.Progress) {
		if pr.IsLearner && pr.State == tracker.StateReplicate && pr.Match+caughtUp >= c.vote.Commit && c.running(id) {
			ready = id
		}
	})
	if m, found := c.roster().byID(ready); found {
		c.proposeChange(pb.ConfChangeAddNode, m, "a member has caught up, and now votes", nil)
	}
}
