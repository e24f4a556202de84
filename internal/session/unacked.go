package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/queue"
)

// delivered is a delivery that the client has yet to settle.
type delivered struct {
	tag     uint64
	at      clock.Time
	receipt queue.Receipt
}

func (d *delivered) settled() bool { return d.receipt.Consumer == nil }

func appendReceipts(receipts []queue.Receipt, ds []delivered) []queue.Receipt {
	for i := range ds {
		receipts = append(receipts, ds[i].receipt)
	}
	return receipts
}

// unacked is a channel's unsettled deliveries, by tag. A settled one leaves a
// hole, and holes are squeezed out once they are half of all, so settling
// costs the same in any order and one old delivery holds no more than itself.
type unacked struct {
	all   []delivered
	start int // all before it are holes
	live  int
}

func (u *unacked) len() int { return u.live }

func (u *unacked) add(tag uint64, at clock.Time, receipt *queue.Receipt) {
	if len(u.all) == cap(u.all) && u.live <= len(u.all)/2 {
		u.squeeze()
	}
	u.all = append(u.all, delivered{})
	d := &u.all[len(u.all)-1]
	d.tag, d.at, d.receipt = tag, at, *receipt
	u.live++
}

func (u *unacked) squeeze() {
	u.all, u.start = slices.DeleteFunc(u.all, func(d delivered) bool { return d.settled() }), 0
}

// find returns where the tag is or would be, and whether it is unsettled.
func (u *unacked) find(tag uint64) (int, bool) {
	open := u.all[u.start:]
	if len(open) == 0 {
		return len(u.all), false
	}
	// Tags mostly run without a gap.
	i, found := int(min(tag-open[0].tag, uint64(len(open)-1))), true
	if open[i].tag != tag {
		i, found = slices.BinarySearchFunc(open, tag, func(d delivered, tag uint64) int { return cmp.Compare(d.tag, tag) })
	}
	return u.start + i, found && !open[i].settled()
}

// take appends the deliveries that an ack covers, and forgets them. It takes
// none if the tag is unknown.
func (u *unacked) take(taken []delivered, tag uint64, multiple bool) ([]delivered, bool) {
	last := len(u.all) - 1
	if tag != 0 || !multiple {
		var known bool
		last, known = u.find(tag)
		if !known {
			return taken, false
		}
	}
	first := last
	if multiple {
		first = u.start
	}
	return u.takeAt(taken, first, last), true
}

// takeSpan is take for whichever deliveries of a span there are.
func (u *unacked) takeSpan(taken []delivered, span Span) []delivered {
	first, _ := u.find(span.First)
	last, _ := u.find(span.Last)
	if last == len(u.all) || u.all[last].tag > span.Last {
		last--
	}
	return u.takeAt(taken, first, last)
}

// takeOf takes the deliveries of one consumer.
func (u *unacked) takeOf(consumer *queue.Consumer) (receipts []queue.Receipt) {
	for i := u.start; i < len(u.all); i++ {
		if d := &u.all[i]; d.receipt.Consumer == consumer {
			receipts, d.receipt = append(receipts, d.receipt), queue.Receipt{}
			u.live--
		}
	}
	u.squeeze()
	return receipts
}

func (u *unacked) takeAt(taken []delivered, first, last int) []delivered {
	for i := first; i <= last; i++ {
		if d := &u.all[i]; !d.settled() {
			taken = append(taken, *d)
			d.receipt = queue.Receipt{}
			u.live--
		}
	}
	for u.start < len(u.all) && u.all[u.start].settled() {
		u.start++
	}
	if u.live == 0 {
		u.all, u.start = u.all[:0], 0
	}
	return taken
}

func (u *unacked) takeAll() []queue.Receipt {
	u.squeeze()
	receipts := appendReceipts(nil, u.all)
	*u = unacked{}
	return receipts
}

// restore puts back what a transaction had taken.
func (u *unacked) restore(ds []delivered) {
	u.squeeze()
	u.all = append(u.all, ds...)
	u.live = len(u.all)
	slices.SortFunc(u.all, byTag)
}

func byTag(a, b delivered) int { return cmp.Compare(a.tag, b.tag) }

// shrink gives up the room that a burst has left.
func (u *unacked) shrink() {
	if cap(u.all) > 4*u.live {
		u.squeeze()
		u.all = append([]delivered(nil), u.all...)
	}
}

// firstDue returns the delivery that times out first, and when.
func (u *unacked) firstDue(timeoutOf func(*queue.Consumer) time.Duration) (first *delivered, due clock.Time) {
	for i := u.start; i < len(u.all); i++ {
		d := &u.all[i]
		if d.settled() {
			continue
		}
		if at := d.at.Add(timeoutOf(d.receipt.Consumer)); first == nil || at < due {
			first, due = d, at
		}
	}
	return first, due
}
