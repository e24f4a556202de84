package mqtt

import (
	"slices"
	"time"
)

// replayRetry is how long retained messages wait for room in their queue or on the disk.
const replayRetry = 10 * time.Millisecond

// replays is the subscriptions that are still owed retained messages. Those go through the
// session's queue in steps, between which the reader hears the client's acknowledgements. It
// never blocks for them, since those may be what frees the disk.
type replays struct {
	filters []string          // in the order in which they were subscribed to
	from    map[string]string // the topic that each goes on from
	retry   *time.Timer
}

func (r *replays) add(filter string) {
	if _, owed := r.from[filter]; !owed {
		r.filters = append(r.filters, filter)
	}
	if r.from == nil {
		r.from = map[string]string{}
	}
	r.from[filter] = ""
}

func (r *replays) remove(filter string) {
	if _, owed := r.from[filter]; owed {
		delete(r.from, filter)
		r.filters = slices.DeleteFunc(r.filters, func(other string) bool { return other == filter })
	}
}

func (r *replays) stop() {
	if r.retry != nil {
		r.retry.Stop()
	}
}

// replay goes on until a filter needs a second step, and has the reader come back for that.
func (c *client) replay() {
	r := &c.replays
	r.stop()
	for i, filter := range r.filters {
		next, err := c.mqtt.Replay(c.subscriptions[filter].queue, filter, r.from[filter])
		if next == "" && err == nil {
			delete(r.from, filter)
			continue
		}
		r.filters, r.from[filter] = slices.Delete(r.filters, 0, i), next
		// Posting at once would interrupt the read that is to come between two steps.
		wait := 50 * time.Microsecond
		if err != nil {
			wait = replayRetry
		}
		r.retry = time.AfterFunc(wait, func() { c.Post(eventReplay) })
		return
	}
	*r = replays{}
}
