package session

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

const (
	// eagerBytes of runs that are kept for the next leader ask for a commit, although nobody
	// waits for one.
	eagerBytes = 8 << 20
	// pendingMessageBytes is what each of their messages counts for beyond its own size.
	pendingMessageBytes = 64
)

var (
	errStaleTx = reply.PreconditionFailed.Errorf("the transaction is not committed: the cluster's leader has changed since " +
		"a delivery that it settles, which is being delivered again")
	errNotTakenAgain = reply.ResourceError.Errorf("the cluster's new leader has refused a message that the last one had taken and not committed")
)

// carriedRuns numbers a session's runs. Those numbers are its epochs too, since a leader's
// own mean nothing to the next.
type carriedRuns struct {
	serial uint64
	latest uint64 // that has to be committed
	leader uint64 // the number of the present one
	// progress is how far the present leader has found the session, when that came to it.
	progress vhost.Progress
	// refusedAgain says that a run which was sent again has been refused, since the last
	// publish began, and unstored since the last awaitCommit.
	refusedAgain, unstored bool
}

// pendingRun is what a leader has taken, and is not known to have committed.
type pendingRun struct {
	serial  uint64
	firstTo uint64
	run     []Publication
	extras  []MQTTExtra
	steps   *mqttSteps // in the place of a run
	bytes   int64
}

func (c *carried) nextSerial() uint64 {
	c.serial++
	return c.serial
}

func (c *carried) publish(run *publishRun) (stored bool) {
	confirm := slices.ContainsFunc(run.channels, func(ch *Channel) bool { return ch.confirms.on })
	all := run.publications
	c.refusedAgain = false
	stored, n, err := c.publishAll(all, nil, confirm)
	switch {
	case c.failure != nil || c.refusedAgain:
		for i := range all {
			all[i].Refused, all[i].Unroutable, all[i].Blocked = true, false, false
		}
		return false
	case err != nil:
		all[n].Blocked = true
	}
	if last := &all[max(n, 1)-1]; n > 0 && !last.Unroutable && last.Message.Exchange() == "" && last.Destination == "" && !last.Message.HasExtraKeys() {
		c.knowQueue(last.Message.RoutingKey())
	}
	return stored
}

// publishAll publishes the first n messages. If that is not all, err says why the next was not.
func (c *carried) publishAll(run []Publication, extras []MQTTExtra, confirm bool) (stored bool, n int, err error) {
	run[0].Blocked = false
	for firstTo := uint64(0); n < len(run); {
		l, err := c.attach()
		if err != nil {
			return stored, n, err
		}
		rest := run[n:]
		call := &carry.Call{Op: carry.Publish, Serial: c.nextSerial(), Flag: confirm || c.retainsMuch(), FirstTo: firstTo, Publications: rest}
		if extras != nil {
			call.Extras = extras[n:]
		}
		sentTo := cmp.Or(firstTo, c.leader)
		answer := c.exchange(l, call)
		if answer == nil {
			done, err := c.committedPart(call)
			if err != nil {
				return stored, n, err
			}
			n, firstTo = n+done, sentTo
			continue
		}
		done := int(min(answer.Number, uint64(len(rest))))
		answer.Outcomes.Apply(rest[:done])
		if answer.Stored {
			stored = true
			c.retain(pendingRun{serial: call.Serial, firstTo: sentTo, run: slices.Clone(rest[:done]), extras: slices.Clone(call.Extras)})
		}
		n += done
		err = errorOf(answerOf(answer).Fault)
		switch {
		case n == len(run):
		case err == nil:
			c.fail(errMalformed)
		case answer.Flag: // the user may no longer publish it, which it would have been told on one node
			run[n].Refused = true
			c.failChannel(run[n].Channel, err)
			c.session.client.Post(EventRecheck)
			n++
		default:
			return stored, n, err
		}
	}
	return stored, n, nil
}

// committedPart follows a call that was not answered. It goes to the next leader, and returns
// how many of the publications that has. The others are as they were before the call.
func (c *carried) committedPart(call *carry.Call) (int, error) {
	clearOutcomes(call.Publications)
	if _, err := c.attach(); err != nil || c.progress.Serial != call.Serial {
		return 0, err
	}
	done := min(c.progress.Count, len(call.Publications))
	c.progress.Outcomes.Apply(call.Publications[:done])
	return done, nil
}

func clearOutcomes(run []Publication) {
	for i := range run {
		p := &run[i]
		p.Unroutable, p.Duplicate, p.Refused, p.Blocked = false, false, false, false
	}
}

func (c *carried) retainsMuch() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.retained.held >= eagerBytes
}

// retain keeps what a call has changed until that is committed.
func (c *carried) retain(p pendingRun) {
	c.latest = p.serial
	for i := range p.run {
		p.bytes += int64(p.run[i].Message.Size()) + pendingMessageBytes
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.serial > c.done.Load() {
		c.pending = append(c.pending, p)
		c.retained.add(p.bytes)
	}
}

// noteCommitted is called by any goroutine.
func (c *carried) noteCommitted(serial uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.freed || serial <= c.done.Load() {
		return
	}
	c.done.Store(serial)
	n, bytes := 0, int64(0)
	for ; n < len(c.pending) && c.pending[n].serial <= serial; n++ {
		bytes += c.pending[n].bytes
	}
	c.pending = slices.Delete(c.pending, 0, n)
	c.retained.add(-bytes)
	if c.awaited != 0 && uint64(c.awaited) <= serial {
		c.awaited = 0
		c.session.wakeWriter()
	}
}

// resend gives a new leader what it lacks of the pending runs, in order, and waits for their commit.
func (c *carried) resend(l *line) error {
	c.mu.Lock()
	pending := slices.Clone(c.pending)
	c.mu.Unlock()
	for _, p := range pending {
		refused := false
		switch {
		case p.steps != nil:
			c.exchange(l, p.steps.call(p.serial, l))
		case p.serial >= c.progress.Serial:
			refused = c.resendRun(l, &p)
		}
		if refused && c.mqtt != nil {
			return errNotTakenAgain
		}
		if refused {
			c.refusedAgain, c.unstored = true, true
			c.session.refuseConfirms(Epoch(p.serial), false)
		}
	}
	// What the leader has found may be its own doing, and not yet committed.
	doubt := len(pending) > 0 || c.progress.Serial > c.done.Load()
	if doubt && c.exchange(l, &carry.Call{Op: carry.AwaitCommit}) != nil && !l.isLost() {
		c.noteCommitted(c.latest)
	}
	return nil
}

// resendRun reports whether a message has been refused that the last leader had taken.
func (c *carried) resendRun(l *line, p *pendingRun) (refused bool) {
	// The client has been told of those that were turned away.
	taken := func(i int) bool { return !p.run[i].Refused && (!p.run[i].Unroutable || p.run[i].Duplicate) }
	run, from := slices.Clone(p.run), 0
	clearOutcomes(run)
	if p.serial == c.progress.Serial {
		from = min(c.progress.Count, len(run))
		c.progress.Outcomes.Apply(run[:from])
	}
	for from < len(run) {
		to := from
		for to < len(run) && taken(to) {
			to++
		}
		if to == from {
			from++
			continue
		}
		call := &carry.Call{Op: carry.Republish, Serial: p.serial, Number: uint64(from), FirstTo: p.firstTo, Publications: run[from:to]}
		if p.extras != nil {
			call.Extras = p.extras[from:to]
		}
		answer := c.exchange(l, call)
		if answer == nil {
			break
		}
		if answer.Number != uint64(to-from) {
			return true
		}
		answer.Outcomes.Apply(run[from:to])
		from = to
	}
	for i := range from {
		if again := &run[i]; taken(i) && (again.Refused || (again.Mandatory && again.Unroutable && !again.Duplicate)) {
			return true
		}
	}
	return false
}

// commit asks the next leader whether the last one has committed, if that gives no answer.
func (c *carried) commit(ch *Channel, tx *transaction) error {
	for {
		l, err := c.attach()
		if err != nil {
			return err
		}
		call := &carry.Call{Op: carry.Commit, Channel: ch.number, Serial: c.nextSerial(), Publications: tx.publications}
		for _, s := range tx.settlements {
			var stale bool
			if call.Settlements, stale = appendSettlement(call.Settlements, s, l); stale {
				return errStaleTx
			}
		}
		if n := c.exchange(l, call); n != nil {
			n.Outcomes.Apply(tx.publications)
			return errorOf(answerOf(n).Fault)
		}
		if _, err := c.committedPart(call); err != nil || c.progress.Serial == call.Serial {
			return err
		}
	}
}

func (c *carried) throttle() {} // the leader has waited before its answer

func (c *carried) awaitCommit() error {
	if c.closed { // it goes to no further leader
		if c.line == nil || c.failure != nil || c.exchange(c.line, &carry.Call{Op: carry.AwaitCommit}) == nil {
			return errNoLeader
		}
	} else if _, err := c.call(&carry.Call{Op: carry.AwaitCommit}); err != nil {
		return err
	}
	c.noteCommitted(c.latest)
	if c.unstored {
		c.unstored = false
		return errNotTakenAgain
	}
	return nil
}

// askForCommit finds the commit asked for, by the call that needed it.
func (c *carried) askForCommit() Epoch { return Epoch(c.latest) }

func (c *carried) committed(e Epoch) bool { return uint64(e) <= c.done.Load() }

func (c *carried) wakeWriterAfter(e Epoch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.committed(e):
		c.session.wakeWriter()
	case c.awaited == 0 || e < c.awaited:
		c.awaited = e
	}
}
