package cluster

import "time"

const (
	tickEvery      = 50 * time.Millisecond
	heartbeatTicks = 2
	electionTicks  = 10 // Raft waits between this and twice as many
	// silence is the longest election timeout. A node unheard for so long is down.
	silence = 2 * electionTicks * tickEvery
	// leaseTime is how long a follower's answer shows that it votes for nobody
	// else. It falls short of the election timeout by what ticks can be early.
	leaseTime = (electionTicks - 2) * tickEvery
)

// tuning holds what tests change to reach every path.
type tuning struct {
	versions versions

	partBytes   int   // of a commit in one entry
	windowBytes int64 // proposed and not applied, or sent and not acknowledged
	flushBytes  int64 // applied and not yet in the store
	cacheBytes  int64 // of the log in memory
	// The log is kept for a member that is down up to the first weight, and for
	// one that is catching up to the second.
	awayLogBytes, behindLogBytes int64
}

func defaultTuning() tuning {
	return tuning{
		versions:  versions{oldestVersion, newestVersion},
		partBytes: 512 << 10, windowBytes: 16 << 20, flushBytes: 16 << 20, cacheBytes: 16 << 20,
		awayLogBytes: 256 << 20, behindLogBytes: 4 << 30,
	}
}
