package cluster

import (
	"errors"

	"github.com/settmq/settmq/persistence"
)

// A member whose store is damaged beyond single values may have forgotten a vote, or entries
// that it has acknowledged. So it never takes part under its id again. Its files are set
// aside, and it starts empty, as after the loss of its disk: the leader gives it the old
// member's place (membership.go), and it votes once it has caught up.
//
// The files stay until the cluster has enrolled it, which shows that a majority has all that
// was confirmed. While they are there, no new cluster is founded with this node.

// Replaceable reports whether the other peers can make a majority without this node.
func Replaceable(peers map[string]string) bool { return len(peers) >= 3 }

// markDamage has the next start set the store aside, if damage has stopped this one.
func (c *Cluster) markDamage() {
	if err := c.Err(); errors.Is(err, persistence.ErrDamaged) && c.disk != nil && Replaceable(c.config.Peers) {
		_ = c.disk.MarkDamaged(err) // then the damage is found anew
	}
}

func (c *Cluster) hasSetAside() bool { return c.disk != nil && c.disk.HasSetAside() }

// dropSetAside follows the node's enrolment.
func (c *Cluster) dropSetAside() {
	if !c.hasSetAside() {
		return
	}
	if err := c.disk.DropSetAside(); err != nil {
		c.log.Warn().Err(err).Msg("cannot delete the damaged files")
		return
	}
	c.log.Info().Msg("the cluster has taken this node back, and its damaged files are deleted")
}
