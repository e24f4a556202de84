package blocklog

// Usage is where a queue's messages are. Sizes are those of bodies.
type Usage struct {
	// Durable are the unsettled messages that survive a restart.
	Durable      int
	DurableBytes int64
	// UnreadInMemory and TakenInMemory are the unsettled messages in memory.
	UnreadInMemory, TakenInMemory int
	// Spilled are the unsettled messages that are on disk only to save memory.
	Spilled      int
	SpilledBytes int64
	// InMemoryBytes and SpilledBytes take a block's taken messages to be of their
	// log's average size.
	InMemoryBytes int64
	// Resident is all the memory that the logs hold.
	Resident int64
}

// Usage sums the logs that keep reports true for. It reads nothing from the store.
func (g *Group) Usage(keep func(*Log) bool) Usage {
	u := Usage{Resident: g.resident + g.grown}
	for _, l := range g.logs {
		if !keep(l) || l.live == 0 {
			continue
		}
		var unread, taken int
		var bytes int64
		for s := l.front; s != nil; s = s.next {
			if s.entries != nil {
				unread, taken, bytes = unread+s.unread, taken+s.live-s.unread, bytes+s.unreadBytes
			}
		}
		if taken > 0 {
			bytes += (l.liveBytes - l.unreadBytes) * int64(taken) / int64(max(l.live-l.unread, 1))
		}
		u.UnreadInMemory += unread
		u.TakenInMemory += taken
		u.InMemoryBytes += bytes
		if l.durable {
			u.Durable += l.live
			u.DurableBytes += l.liveBytes
		} else {
			u.Spilled += l.live - unread - taken
			u.SpilledBytes += l.liveBytes - bytes
		}
	}
	return u
}
