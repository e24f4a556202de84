// Package durable starts a node that can have a data directory and be in a cluster.
// Package brokertest does not import it, and so is built without Badger and Raft.
package durable

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/commit"
	_ "github.com/settmq/settmq/internal/defaultmux" // for programs that embed a broker
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore"
)

// Start is node.Start for any configuration.
func Start(c node.Config) (*node.Node, error) {
	c.Durable = parts{}
	n, err := node.Start(c)
	if !errors.Is(err, persistence.ErrDamaged) || c.Store != nil || !cluster.Replaceable(c.Peers) {
		return n, err
	}
	if failure := diskstore.SetAside(cmp.Or(c.DataDir, node.DefaultDataDir)); failure != nil {
		return nil, errors.Join(err, failure)
	}
	c.Logger.Error().Err(err).Str("kept_in", diskstore.SetAsideName).Msg("this member's data is damaged, and is set aside; it starts empty, and will be sent a copy")
	return node.Start(c)
}

// parts implements node.Durable.
type parts struct{}

func (parts) Open(c *node.Config, onAlarm func(reason string)) (node.Disk, error) {
	disk, err := diskstore.Open(c.DataDir, diskstore.Options{
		Logger: c.Logger, FreeLimit: c.DiskFreeLimit, Definitions: commit.Definitions, OnAlarm: onAlarm,
		CheckReads: c.NodeID != "",
	})
	if errors.Is(err, persistence.ErrDamaged) && !cluster.Replaceable(c.Peers) {
		return nil, fmt.Errorf("%w; nothing was changed, and settmq check says more", err)
	}
	if err != nil {
		return nil, err
	}
	if c.NodeID == "" {
		if err := checkSingle(c.DataDir, disk); err != nil {
			_ = disk.Close() // the first error is the one to tell
			return nil, err
		}
	}
	return disk, nil
}

// checkSingle refuses a member's store, which is behind its log and would part
// from the other members' for good.
func checkSingle(dir string, store persistence.Store) error {
	name, err := cluster.MemberName(store)
	if err != nil || name == "" {
		return err
	}
	return fmt.Errorf("data directory %s belongs to cluster member %s; start it with its cluster settings, or see settmq cluster recover --help",
		dir, name)
}
