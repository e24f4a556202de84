package node

import (
	"runtime"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/quota"
)

// This file shares out the memory limit and the disk; docs/reliability.md has the
// table. The shares add up to more than the whole, since no broker uses them all at
// once, and the guard is there for when one does.

// budget is the sizes of one instance.
type budget struct {
	commit             commit.Limits
	quota              quota.Limits
	transaction        int64
	incoming, outgoing *commit.Pool
}

func (c *Config) tuning() blocklog.Tuning {
	const refBytes = 128 // of a delivery that is out
	t := blocklog.DefaultTuning()
	if memory := c.MemoryLimit; memory > 0 {
		// Beyond what consumers are about to read, messages are as well off on disk.
		t.Budget = max(min(t.Budget, memory/8), memory/256)
		t.Refs = memory / 8 / refBytes
	}
	return t
}

// pools returns the memory for what clients send and are sent.
func (c *Config) pools() (incoming, outgoing *commit.Pool) {
	if c.MemoryLimit <= 0 {
		return nil, nil
	}
	return commit.NewPool(c.MemoryLimit / 5), commit.NewPool(c.MemoryLimit / 8)
}

func (n *Node) budget() (b budget) {
	// Each core can fill this much while one commit is synced.
	b.commit.CommitBytes = min(4<<20*int64(runtime.GOMAXPROCS(0)), 64<<20)
	if memory := n.config.MemoryLimit; memory > 0 {
		b.commit.CommitBytes = max(min(b.commit.CommitBytes, memory/32), 1<<20)
		b.quota = quota.Limits{Topology: memory / 100 * 36, Total: memory / 2, Source: quota.MemorySource}
		b.transaction = max(96<<20+n.config.MaxMessageSize, memory/8)
	}
	if b.incoming, b.outgoing = n.config.pools(); n.front != nil {
		b.incoming, b.outgoing = n.front.incoming, n.front.outgoing
	}
	if n.disk == nil {
		return b
	}
	usage, err := n.disk.Usage()
	if err != nil {
		return b // the store reports a directory that cannot be measured
	}
	b.commit.DiskRoom, b.commit.DiskMargin = n.disk.Room, min(usage.FreeLimit, usage.Bytes+usage.Free)
	if n.member != nil {
		b.commit.MembersRoom = n.peerRoom
	}
	// Definitions alone must never keep the disk's alarm raised. The least is for a
	// disk that another program has filled for now.
	if share := max((usage.Bytes+usage.Free-usage.FreeLimit)/2, 32<<20); b.quota.Topology == 0 || share < b.quota.Topology {
		b.quota.Topology, b.quota.Source = share, "the size of the disk"
	}
	return b
}

// peerRoom is the Room of the present leadership.
type peerRoom func(marginSixteenths int64) int64
