package shovel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/shovel/spec"
)

// mover carries letters from one end to another, a batch at a time. A batch is what has arrived
// while the last was being confirmed. A letter is acknowledged only once it is safe, so a failure
// repeats at most the letters in flight, and between two local ends none.
type mover struct {
	link     *link
	from, to end
	flow     spec.Flow
	// address says where a letter goes, or marks it as sent to drop it.
	address func(*letter)
	// mend, if not nil, declares again what the destination has been found to lack.
	mend func() error
	lane *lane
}

// lane is what a link keeps of one direction from one connection to the next.
type lane struct {
	moved atomic.Int64
	// stuck is the first letter that the last connection gave back to another broker, if that
	// counts against a delivery limit there and has done so before. It is the link's goroutine's own.
	stuck *letter
}

const (
	firstPause = 5 * time.Millisecond
	// longestPause is how seldom a link looks at what gives it no word: a queue's room, or its consumers.
	longestPause = 250 * time.Millisecond
)

func atSource(err error) error { return at("source", err) }

func atDestination(err error) error { return at("destination", err) }

func at(end string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("at the %s: %w", end, err)
}

// err returns why the mover cannot go on, or nil.
func (m *mover) err(ctx context.Context) error {
	return cmp.Or(context.Cause(ctx), atSource(m.from.err()), atDestination(m.to.err()))
}

// subscribe takes nothing from the source until the destination has accepted a copy of a stuck letter.
// A source hangs up on a link that waits long for its destination, as RabbitMQ does after 30 seconds
// of not being read, and a quorum queue would drop all that the link had taken twenty times.
func (m *mover) subscribe(ctx context.Context, s subscription) error {
	if stuck := m.lane.stuck; stuck != nil {
		if _, err := m.deliver(ctx, []letter{*stuck}, m.to.send); err != nil {
			return err
		}
		m.lane.stuck = nil
	}
	return atSource(m.from.subscribe(s))
}

// run moves letters until it cannot.
func (m *mover) run(ctx context.Context) error {
	for {
		n, err := m.step(ctx, maxBatch)
		if err != nil {
			return err
		}
		if n == 0 {
			m.await(ctx, nil)
		}
	}
}

// await returns when step may have something to do, or at the alarm.
func (m *mover) await(ctx context.Context, alarm <-chan time.Time) {
	select {
	case <-m.from.stirred():
	case <-m.to.stirred():
	case <-ctx.Done():
	case <-alarm:
	}
}

// step moves the letters that have arrived, up to a number, and returns how many have left the source.
func (m *mover) step(ctx context.Context, most int) (int, error) {
	if err := m.err(ctx); err != nil {
		return 0, err
	}
	from, to := m.locals()
	if from == nil { // the other half arrives meanwhile
		most = min(most, max(m.flow.Prefetch/2, 1))
	}
	batch := m.from.take(min(most, maxBatch))
	taken := len(batch)
	if taken == 0 {
		return 0, nil
	}
	for i := range batch {
		batch[i].counted = batch[i].redelivered && batch[i].hasHeader(ofOneDelivery...)
		m.address(&batch[i])
	}
	send := m.sendThenAck
	switch {
	case from != nil:
		send = func(letters []letter) error { return to.transfer(letters, from) }
	case m.flow.AckFirst:
		if err := m.from.ack(batch, true); err != nil {
			return 0, atSource(err)
		}
		send = m.to.send
	}
	left, err := m.deliver(ctx, batch, send)
	moved := taken - len(left)
	if source, near := m.from.(*local); near {
		source.letGo()
	} else if len(left) > 0 && left[0].counted {
		m.lane.stuck = new(left[0])
	}
	clear(batch) // its array may hold later letters, and would keep these bodies
	return moved, err
}

// locals returns both ends if both are local.
func (m *mover) locals() (from, to *local) {
	from, _ = m.from.(*local)
	to, _ = m.to.(*local)
	if from == nil || to == nil {
		return nil, nil
	}
	return from, to
}

func isSent(l letter) bool { return l.sent }

func (m *mover) sendThenAck(letters []letter) error {
	err := m.to.send(letters)
	sent, whole := letters, !slices.ContainsFunc(letters, func(l letter) bool { return !l.sent })
	if !whole {
		sent = slices.DeleteFunc(slices.Clone(letters), func(l letter) bool { return !l.sent })
	}
	if len(sent) > 0 {
		_ = m.from.ack(sent, whole) // the end has failed, which the next look finds
	}
	return err
}

// deliver sends a batch, and returns the letters that are left if it has to give up.
//
// It keeps what is refused and tries again. Giving that back would count as a failed delivery,
// and a quorum queue would drop it after twenty. It then goes on one letter at a time, so that
// those before a refused one are not sent again and again.
func (m *mover) deliver(ctx context.Context, batch []letter, send func([]letter) error) (left []letter, err error) {
	defer m.link.pending.Store(0)
	for size, pause := len(batch), firstPause; len(batch) > 0; {
		m.link.pending.Store(int64(len(batch)))
		size = min(size, len(batch))
		refusal := send(batch[:size])
		before := len(batch)
		if from, _ := m.locals(); refusal == nil {
			batch = batch[size:]
		} else if from == nil { // or else nothing has been acknowledged, not even what is to be dropped
			batch = slices.DeleteFunc(batch, isSent)
		}
		m.lane.moved.Add(int64(before - len(batch)))
		if refusal == nil {
			m.link.flowing()
			size, pause = 2*size, firstPause
			continue
		}
		if err := m.err(ctx); err != nil {
			return batch, err
		}
		if errors.Is(refusal, errNoQueue) && m.mend != nil {
			refusal = cmp.Or(m.mend(), refusal)
		}
		if size > 1 {
			size = 1
			continue
		}
		if pause >= longestPause {
			m.link.report(Blocked, atDestination(refusal).Error())
		}
		sleep(ctx, pause)
		// A remote refusal may have left a copy in each queue but the full one.
		longest := longestPause
		if _, far := m.to.(*remote); far {
			longest = max(longest, m.flow.ReconnectDelay)
		}
		pause = min(2*pause, longest)
	}
	return nil, nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// tap is a mover that is subscribed only while its letters are wanted.
type tap struct {
	mover
	subscription subscription
	open         bool
}

// turn opens or shuts the tap. It opens only once the last subscription has run dry.
func (t *tap) turn(ctx context.Context, wanted bool) error {
	switch {
	case wanted && !t.open && t.from.idle():
		t.open = true
		return t.subscribe(ctx, t.subscription)
	case !wanted && t.open:
		t.open = false
		t.from.cancel()
	}
	return nil
}

// pacer times the looks of a link that has moved nothing: soon after it last has, and then ever less often.
type pacer struct{ pause time.Duration }

func (p *pacer) rest(ctx context.Context, m *mover, moved int) {
	if moved > 0 {
		p.pause = 0
		return
	}
	p.pause = min(max(2*p.pause, time.Millisecond), longestPause)
	m.await(ctx, time.After(p.pause))
}
