package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// formed reports whether the node has founded or joined a cluster.
func (c *Cluster) formed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.self.Cluster != 0
}

// form runs until the node has a cluster. A cluster is founded only when every
// peer has answered that it has none: a majority would not do, since two wiped
// nodes of three would found a second, empty one.
func (c *Cluster) form() {
	const askEvery = 100 * time.Millisecond
	for began := time.Now(); !c.formed(); {
		members, err := c.canvass()
		switch {
		case members != nil:
			c.foundWith(members)
		case err != nil && time.Since(began) > c.timing().silence() && !c.formed():
			c.complain("this node has no cluster yet", "", err)
		}
		if !sleep(c.ctx, askEvery) {
			return
		}
	}
	c.dropSetAside()
}

// canvass returns the first members if this node is to be the founder: the one
// with data, or else the first by name.
func (c *Cluster) canvass() (members []member, err error) {
	own := c.introduce(hello{})
	var seeded, damaged []string
	for _, name := range own.Peers {
		address, h := c.config.Peers[name], own
		if name != own.Name {
			h, err = c.ask(c.ctx, address)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("waiting for %s at %s: %w", name, address, err)
		case h.Name != name:
			return nil, fmt.Errorf("the node at %s is %s, not %s", address, h.Name, name)
		case h.Cluster != 0 && own.Seeded:
			return nil, fmt.Errorf("%s is in a cluster, and this node holds other data; only an empty data directory can join", name)
		case h.Cluster != 0 && own.Damaged:
			return nil, errors.New("waiting for the leader to take this node back, which needs a majority without it")
		case h.Cluster != 0:
			return nil, fmt.Errorf("%s is in a cluster; waiting for its leader to call, which for a new member takes: settmq cluster add %s %s",
				name, own.Name, own.Address)
		case !slices.Equal(h.Peers, own.Peers):
			return nil, fmt.Errorf("the peers of %s are %s, but here they are %s", name, strings.Join(h.Peers, ","), strings.Join(own.Peers, ","))
		case h.Seeded:
			seeded = append(seeded, name)
		}
		if h.Damaged {
			damaged = append(damaged, name)
		}
		members = append(members, member{ID: h.ID, Name: name, Address: address})
	}
	if len(damaged) > 0 {
		return nil, fmt.Errorf("the data of %s was damaged and set aside, and no peer is in the cluster that it came from; "+
			"to found a new cluster, empty those data directories", strings.Join(damaged, " and "))
	}
	if len(seeded) > 1 {
		return nil, fmt.Errorf("%s each hold data, and only one data directory can seed a cluster", strings.Join(seeded, " and "))
	}
	if founder := append(seeded, own.Peers...); len(members) == 0 || founder[0] != own.Name {
		return nil, nil
	}
	return members, nil
}

func (c *Cluster) foundWith(members []member) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.core == nil && c.open(found(c.config.Store, c.self, members)) == nil {
		c.log.Info().Int("members", len(members)).Bool("with_data", c.seeded).Msg("founded the cluster")
	}
}

// replace acts on finding another data directory under a member's name and
// address. If it is empty, the leader gives it the member's place.
func (c *Cluster) replace(old member, h hello) {
	if h.Seeded {
		c.complain("cannot reach a member", old.Name, fmt.Errorf("the node at %s holds other data", old.Address))
	}
	if h.Cluster != 0 || h.Seeded {
		return
	}
	_ = c.do(func(k *core) error { // the next dial tries again
		k.replace(old.ID, h.ID)
		return nil
	})
}
