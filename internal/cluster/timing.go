package cluster

import (
	"cmp"
	"fmt"
	"time"
)

// The default election timeout, and the bounds of one that is set.
const (
	DefaultElectionTimeout = 500 * time.Millisecond
	leastElectionTimeout   = 100 * time.Millisecond
	mostElectionTimeout    = time.Minute
)

const (
	heartbeatTicks = 2
	electionTicks  = 10 // Raft waits between this and twice as many
	// retryEvery is the pause between two tries at something that will soon be possible.
	retryEvery = 50 * time.Millisecond
)

// CheckElectionTimeout reports what is wrong with a setting, where 0 is the default.
func CheckElectionTimeout(d time.Duration) error {
	if d != 0 && (d < leastElectionTimeout || d > mostElectionTimeout) {
		return fmt.Errorf("the cluster's election timeout is %v, but must be between %v and %v", d, leastElectionTimeout, mostElectionTimeout)
	}
	return nil
}

// timing is the election timeout, from which the cluster's other times follow.
type timing time.Duration

func (t timing) tick() time.Duration      { return time.Duration(t) / electionTicks }
func (t timing) heartbeat() time.Duration { return heartbeatTicks * t.tick() }

// silence is the longest that Raft waits for a leader. A node unheard for so long is down.
func (t timing) silence() time.Duration { return 2 * time.Duration(t) }

// lease is how long a follower's answer shows that it votes for nobody else. It falls
// short of the election timeout by what ticks can be early.
func (t timing) lease() time.Duration { return (electionTicks - 2) * t.tick() }

// patience is how long a leader's disk or core may stand still before another takes over.
func (t timing) patience() time.Duration { return t.scale(5 * time.Second) }

// scale returns a wait that suits the default timeout, made longer for a longer one.
func (t timing) scale(d time.Duration) time.Duration {
	return max(d, d/DefaultElectionTimeout*time.Duration(t))
}

// timing needs no lock.
func (c *Cluster) timing() timing { return timing(c.timeout.Load()) }

// agreeOnTiming goes by the shortest timeout that any member is set to. With a longer
// one, that member would depose every leader, and vote during its lease. So the setting
// can be changed node by node.
func (c *core) agreeOnTiming() {
	shortest := c.tuning.electionTimeout
	for _, m := range c.roster().Members {
		if p := c.peers[m.ID]; p != nil {
			shortest = min(shortest, cmp.Or(p.note.ElectionTimeout, shortest))
		}
	}
	if timing(shortest) < c.timing && c.leadership != nil {
		c.leadership.extend(0)
	}
	c.timing = timing(shortest)
}

// listening returns the time up to which the core is known to have taken messages.
func (c *core) listening() time.Duration { return min(c.now(), c.ticked+c.timing.heartbeat()) }

// silent reports whether a member that was last heard at some time counts as down.
func (c *core) silent(heard time.Duration) bool { return c.listening()-heard >= c.timing.silence() }

// discountStall keeps the time for which this node was busy or frozen from counting as
// the silence of others, whose messages are waiting to be read.
func (c *core) discountStall() {
	now := c.now()
	stall := now - c.listening()
	c.ticked = now
	if stall <= 0 {
		return
	}
	c.leaderHeard = min(c.leaderHeard+stall, now)
	for _, p := range c.peers {
		p.heard = min(p.heard+stall, now)
	}
}
