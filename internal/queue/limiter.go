package queue

// Limiter counts the unacknowledged deliveries to one channel's consumers.
type Limiter struct {
	recipient *Recipient

	// Guarded by the outbox's mutex.
	prefetch, unacked int
	paused            bool
	stalled           []*Consumer
}

// NewLimiter returns a limiter for a channel of the connection.
func (r *Recipient) NewLimiter() *Limiter { return &Limiter{recipient: r} }

// Prefetch returns the limit that all the channel's consumers share, or 0.
func (l *Limiter) Prefetch() int {
	l.recipient.mu.Lock()
	defer l.recipient.mu.Unlock()
	return l.prefetch
}

// SetPrefetch changes the shared limit, also for running consumers.
func (l *Limiter) SetPrefetch(op *Op, n int) {
	l.recipient.mu.Lock()
	l.prefetch = n
	l.recipient.mu.Unlock()
	l.recipient.resume(op, &l.stalled)
}

func (l *Limiter) release(op *Op, n int) {
	l.recipient.mu.Lock()
	atMost := l.unacked >= MaxUnacked
	l.unacked -= n
	l.recipient.unacked -= n
	uncrowd := len(l.recipient.crowded) > 0 && l.recipient.unacked < crowdedUnacked
	resume := len(l.stalled) > 0 && (atMost || !l.full())
	l.recipient.mu.Unlock()
	if resume {
		l.recipient.resume(op, &l.stalled)
	}
	if uncrowd {
		l.recipient.resume(op, &l.recipient.crowded)
	}
}

// freeUncontended gives the receipts' room back to their channel unless a consumer waits
// for it, and returns that limiter or nil. A message that comes back then does not find
// the room taken by itself. It resumes nobody, or the next message would overtake.
func freeUncontended(receipts []Receipt) *Limiter {
	var l *Limiter
	n := 0
	for i := range receipts {
		if c := receipts[i].Consumer; !c.NoAck && c.limiter != nil && (l == nil || l == c.limiter) {
			l, n = c.limiter, n+1
		}
	}
	if l == nil {
		return nil
	}
	l.recipient.mu.Lock()
	defer l.recipient.mu.Unlock()
	if len(l.stalled) > 0 {
		return nil
	}
	l.unacked -= n
	l.recipient.unacked -= n
	return l
}

// full reports whether the shared limit is used up.
func (l *Limiter) full() bool { return l.prefetch > 0 && l.unacked >= l.prefetch }

// holdsBack reports whether c has to wait for its channel. As in RabbitMQ, a
// no-ack consumer takes up none of the shared limit and yet waits while that is
// used up, and only consumers of classic queues are subject to it.
func (l *Limiter) holdsBack(c *Consumer) bool {
	return l.paused || (c.shares && l.full()) || (!c.NoAck && l.unacked >= MaxUnacked)
}
