package shovel

import (
	"time"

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
func (l *lease) renew(here session.Demand) error {
	now := l.link.links.admin.Now().Std()
	if now.Before(l.due) || l.job.private {
		return nil
	}
	if here.Expires < 0 {
		l.due = now.Add(longestLease)
		return nil
	}
	l.due = now.Add(min(here.Expires/4, longestLease))
	twin, err := l.there.checkQueue(l.job.there)
	if err != nil || here.Consumed || twin.Consumers == 0 {
		return atSource(err)
	}
	_, err = l.here.checkQueue(l.job.queue.Name)
	return atDestination(err)
}
