package cluster

import "time"

// tuning holds what tests change to reach every path.
type tuning struct {
	versions        versions
	electionTimeout time.Duration // as this node is set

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
		versions: versions{oldestVersion, newestVersion}, electionTimeout: DefaultElectionTimeout,
		partBytes: 512 << 10, windowBytes: 16 << 20, flushBytes: 4 << 20, cacheBytes: 16 << 20,
		awayLogBytes: 256 << 20, behindLogBytes: 4 << 30,
	}
}
