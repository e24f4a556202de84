package bench

import (
	"fmt"
	"time"
)

// expected is the number of deliveries that the publishes so far must lead to.
func (r *run) expected() int64 {
	if r.DueRate > 0 {
		return r.dueCount()
	}
	if r.Phase == PhaseIdle {
		return 0
	}
	return r.published.Load() * int64(r.copies())
}

func (r *run) awaitDeliveries() {
	r.awaited.Store(r.expected())
	if r.delivered.Load() < r.expected() {
		select {
		case <-r.arrived:
		case <-r.ctx.Done():
		}
	}
}

func (r *run) addDelivered(n int64) {
	total := r.delivered.Add(n)
	if awaited := r.awaited.Load(); total >= awaited && total-n < awaited {
		r.arrived <- struct{}{} // only one consumer can cross the mark
	}
	if r.Unconfirmed == 0 && r.windowRoom() > 0 {
		for _, p := range r.publishers {
			p.nudge()
		}
	}
}

// windowRoom returns how many messages may be sent without confirms. It is 0
// until a good part of the window is free, or a broker that delivers in small
// writes would have to share its cores with a stream of small publishes.
func (r *run) windowRoom() uint64 {
	delivered := r.delivered.Load() / int64(r.copies())
	window := r.window(delivered)
	free := window - (r.published.Load() - delivered)
	if free <= window/16 {
		return 0
	}
	return uint64(free)
}

// watch shows progress, and fails the run when the broker has confirmed and
// delivered nothing for too long.
func (r *run) watch() {
	patience := r.topology.endpoint.patience
	ticker := time.NewTicker(min(time.Second, patience))
	defer ticker.Stop()
	var answers int64
	moved := r.began
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-ticker.C:
		}
		published, confirmed, delivered := r.published.Load(), r.confirmed.Load(), r.delivered.Load()
		counts := grouped(published) + " published, "
		if r.Unconfirmed > 0 {
			counts += grouped(confirmed) + " confirmed, "
		}
		counts += grouped(delivered) + " of " + grouped(r.expected()) + " delivered"
		if confirmed+delivered != answers || (r.DueRate > 0 && time.Since(r.began) < r.firstDue()) {
			answers, moved = confirmed+delivered, time.Now()
		} else if time.Since(moved) >= patience {
			r.fail(fmt.Errorf("stalled: no confirm or delivery for %v, with %s", patience, counts))
			return
		}
		r.config.progress("  %3.0fs  %s", time.Since(r.began).Seconds(), counts)
	}
}
