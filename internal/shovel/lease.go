package shovel

import (
	"math"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
)

// lease keeps a queue that expires when it is unused, and its twin, for as long as either has
// consumers. To applications the two are one queue, and the link is not always a consumer of the other.
type lease struct {
	job         *moveJob
	link        *link
	here, there topology
	due         time.Time
}

// longestLease is how soon a new policy is noticed.
const longestLease = 5 * time.Second

// renew relies on a passive declare counting as a use. So the twin outlasts the queue here by one period.
func (l *lease) renew(consumedHere bool) error {
	now := l.link.links.admin.Now().Std()
	if now.Before(l.due) || l.job.private {
		return nil
	}
	period, expires := expiryOf(l.link.vhost, l.job.queue)
	if !expires {
		l.due = now.Add(longestLease)
		return nil
	}
	l.due = now.Add(min(period/4, longestLease))
	twin, err := l.there.checkQueue(l.job.there)
	if err != nil || consumedHere || twin.Consumers == 0 {
		return atSource(err)
	}
	_, err = l.here.checkQueue(l.job.queue.Name)
	return atDestination(err)
}

// expiryOf returns for how long a queue may be unused, if there is a limit.
func expiryOf(v *session.VHost, q *session.Queue) (period time.Duration, expires bool) {
	own, _ := q.Arguments.Get("x-expires")
	given, _ := v.Policies().ForQueue(q.Name, q.Type).Definition.Get("expires")
	lowest := int64(math.MaxInt64 / time.Millisecond)
	for _, setting := range []field.Value{own, given} {
		if ms, set := setting.AsInt(); set {
			lowest, expires = min(lowest, ms), true
		}
	}
	return time.Duration(lowest) * time.Millisecond, expires
}
