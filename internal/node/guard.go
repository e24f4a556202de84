package node

import (
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/vhost"
)

// DefaultMemoryLimit returns 60% of the memory of the container or the machine,
// or a negative number if that is not known.
func DefaultMemoryLimit() int64 {
	total := TotalMemory()
	if total == 0 {
		return -1
	}
	return max(total/10*6, leastMemoryLimit)
}

// TotalMemory returns the memory of the container or the machine, or 0 if that is not known.
func TotalMemory() int64 {
	total, err := memlimit.FromSystem()
	if err != nil {
		return 0
	}
	if container, err := memlimit.FromCgroup(); err == nil {
		total = min(total, container)
	}
	return int64(total)
}

const (
	guardInterval = 100 * time.Millisecond
	// A process that has allocated less than restBytes in an interval is idle.
	restBytes   = 16 << 10
	longestRest = 10 * time.Second
)

// The shares of the memory limit, in percent, at which things happen. They are
// of live memory, and leave the rest for garbage between collections.
const (
	squeezeAt = 40
	unblockAt = 55
	blockAt   = 65
)

// guard watches memory and descriptors. When memory runs short it first has
// messages paged out, and blocks publishers only if that is not enough.
func (n *Node) guard() {
	var gauge memoryGauge
	var squeezed, blocked bool
	relieved := time.Now()
	collected := make(chan struct{}, 1)
	for {
		// Live memory changes only with a collection, so an idle node waits for one.
		pause, woken := guardInterval, chan struct{}(nil)
		if gauge.idle() && !squeezed && n.member == nil && n.sockets.Alarm() == "" {
			pause, woken = longestRest, collected
			SignalAfterCollection(collected)
		}
		select {
		case <-n.stop:
			return
		case <-woken:
		case <-time.After(pause):
		}
		if n.disk != nil {
			n.setAlarm("descriptors", n.sockets.Alarm())
		}
		if n.member != nil {
			n.shareAlarms()
		}
		if n.config.MemoryLimit <= 0 {
			continue
		}
		percent := gauge.live(blocked) * 100 / n.config.MemoryLimit
		wasBlocked := blocked
		blocked = squeezed && (percent >= blockAt || (blocked && percent >= unblockAt))
		squeezed = percent >= squeezeAt
		if !blocked || !wasBlocked {
			relieved = time.Now()
		}
		n.with(func(in *instance) {
			in.registry.Env.Blocks.Squeeze(squeezed)
			if time.Since(relieved) >= commit.StallTime {
				in.budget.incoming.EvictHeaviest()
				in.budget.outgoing.EvictHeaviest()
				relieved = time.Now()
			}
		})
		if n.front != nil && time.Since(relieved) >= commit.StallTime { // it has no instance
			n.front.incoming.EvictHeaviest()
			n.front.outgoing.EvictHeaviest()
			relieved = time.Now()
		}
		if blocked {
			n.setAlarm(vhost.MemoryAlarm, "low on memory")
		} else {
			n.setAlarm(vhost.MemoryAlarm, "")
		}
	}
}

// SignalAfterCollection sends once the garbage has next been collected, unless signal is full.
func SignalAfterCollection(signal chan<- struct{}) {
	runtime.AddCleanup(new(*byte), func(signal chan<- struct{}) {
		select {
		case signal <- struct{}{}:
		default:
		}
	}, signal)
}

type memoryGauge struct {
	collected time.Time
	allocated uint64
}

// idle reports whether next to nothing was allocated since the last call.
func (g *memoryGauge) idle() bool {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := g.allocated
	g.allocated = sample[0].Value.Uint64()
	return g.allocated-before < restBytes
}

// live returns the bytes in use as of the last collection. Blocked publishers
// make no garbage and so cause no collection, and then it has to force one.
func (g *memoryGauge) live(blocked bool) int64 {
	if blocked && time.Since(g.collected) > time.Second {
		runtime.GC()
		g.collected = time.Now()
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}
