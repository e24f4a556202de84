package cluster

import (
	"math"

	"go.etcd.io/raft/v3/tracker"
)

// Every member stores every commit, so the leader's broker has the room of the member with
// the least. Each member tells its room in its notes, and how much of the log that accounts
// for. The leader takes off what the later entries will cost, so a note that is late, or a
// member that is behind, makes the figure no larger than it is.

// diskRoom is a member's disk, in bytes.
type diskRoom struct {
	Room   int64 // above its alarm
	Margin int64 // what is free when Room is 0
}

// diskNote is a member's room once the entries up to Logged are in its log, and those up to
// Stored in its store.
type diskNote struct {
	diskRoom
	Logged, Stored uint64
}

func (c *core) ownDisk() *diskNote {
	if c.measure == nil {
		return nil
	}
	return &diskNote{c.measure(), c.logged, c.stored}
}

// roomOf returns what a member has left once it has all that is applied here. It reports
// false if the member is down, or has no limit.
func (c *core) roomOf(id uint64) (diskRoom, bool) {
	var d *diskNote
	if id == c.self.ID {
		d = c.ownDisk()
	} else if c.running(id) {
		d = c.peers[id].note.Disk
	}
	if d == nil {
		return diskRoom{}, false
	}
	return diskRoom{d.Room - c.log.weight(d.Logged, c.applied) - c.log.weight(d.Stored, c.applied), d.Margin}, true
}

// shareRoom brings the figures up to date that the broker reserves from.
func (c *core) shareRoom() {
	if c.leadership == nil {
		return
	}
	var rooms []diskRoom
	for _, m := range c.roster().Members {
		if d, limited := c.roomOf(m.ID); limited {
			rooms = append(rooms, d)
		}
	}
	c.leadership.rooms.Store(&rooms)
}

// Room returns how many bytes of commits every running member has room for, if each uses so
// many sixteenths of its margin. It counts every commit that is done, and is cheap.
func (t *Leadership) Room(marginSixteenths int64) int64 {
	const copies = 2 // in the log and in the store
	least := int64(math.MaxInt64)
	for _, d := range *t.leadership.rooms.Load() {
		least = min(least, (d.Room+d.Margin/16*marginSixteenths)/copies)
	}
	return least
}

// floorFor returns the last entry that is not kept for a member. The log gives way when
// another member's disk is full, since only cutting it may give that one room.
func (c *core) floorFor(id uint64, pr tracker.Progress) uint64 {
	tight := false
	for _, m := range c.roster().Members {
		d, limited := c.roomOf(m.ID)
		tight = tight || m.ID != id && limited && d.Room <= 0
	}
	limit := c.tuning.awayLogBytes
	if running := c.running(id); running && !tight {
		limit = c.tuning.behindLogBytes
	} else if !running && tight {
		limit = 0
	}
	return max(pr.Match, c.log.within(limit))
}

// outOfRoom reports whether only the half of the margin is left that is kept for acks.
func (c *core) outOfRoom() bool {
	d := c.ownDisk()
	return d != nil && d.Room < -d.Margin/2
}
