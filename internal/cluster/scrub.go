package cluster

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/settmq/settmq/persistence"
)

// DefaultScrubInterval is the rest between two readings of the whole store.
const DefaultScrubInterval = time.Hour

const (
	scrubStepBytes = 1 << 20
	scrubKeyBytes  = 1 << 10 // what a key counts for
	// The pauses after a step: for 8 MiB a second, and for 100 once there has been damage.
	scrubPause, hurriedScrubPause = 125 * time.Millisecond, 10 * time.Millisecond
)

// CheckScrubInterval reports what is wrong with a setting, where 0 is the default.
func CheckScrubInterval(d time.Duration) error {
	if d != 0 && d < time.Second {
		return fmt.Errorf("the cluster's scrub interval is %v, but must be at least 1s", d)
	}
	return nil
}

// scrub reads the whole store now and then, so that damage is found while the other members
// still have sound copies, and before a broker needs the value.
func (c *Cluster) scrub() {
	interval := cmp.Or(c.config.ScrubInterval, DefaultScrubInterval)
	// A node that is restarted often gets its turn too.
	for rest := min(interval, time.Minute); ; rest = interval {
		pause := scrubPause
		select {
		case <-time.After(rest):
		case <-c.suspicion:
			pause = hurriedScrubPause
		case <-c.ctx.Done():
			return
		}
		// No other member has the local values, but their keys share tables with the rest.
		for _, r := range []persistence.Range{{Space: persistence.Replicated}, {Space: persistence.Local, KeysOnly: true}} {
			for c.formed() && c.scrubStep(&r) && sleep(c.ctx, pause) {
				if len(c.suspicion) > 0 {
					pause = hurriedScrubPause
				}
			}
		}
	}
}

// scrubStep reads the beginning of r, takes that off, and reports whether more is left.
func (c *Cluster) scrubStep(r *persistence.Range) (more bool) {
	room, whole := scrubStepBytes, *r
	_, err := c.core.state.scan(whole, func(key, value []byte) bool {
		if more = room <= 0 || value == nil && !whole.KeysOnly && !c.noteDamage(key); more {
			r.From = bytes.Clone(key)
		}
		room -= scrubKeyBytes + len(value)
		return !more
	})
	c.afterRead(err)
	return more && err == nil
}
