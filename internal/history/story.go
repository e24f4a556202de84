package history

import (
	"math"
	"slices"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// maxEvents is how many a story shows: half of them its first, and half its last.
const maxEvents = 200

// Key is one of the keys that a message is found by.
type Key struct{ Name, Value string }

// Story is the life of one message in one queue.
type Story struct {
	Queue string
	// Seq is the sequence number that the message has in its first event.
	Seq                  uint64
	Exchange, RoutingKey string
	Keys                 []Key
	BodySize             int64
	// Message is zero unless the body has been kept.
	Message message.Message

	Events []Event
	// Omitted is how many events are left out of the middle.
	Omitted int
	// Incomplete says that events are missing, or may be.
	Incomplete bool
	// Gone says that the message has left the queue.
	Gone bool
	// LastSeq is the sequence number that it has in its last event.
	LastSeq uint64
}

// Key returns the value of the named key, or "".
func (s *Story) Key(name string) string {
	if i := slices.IndexFunc(s.Keys, func(k Key) bool { return k.Name == name }); i >= 0 {
		return s.Keys[i].Value
	}
	return ""
}

// narrator makes a story of a message's records, and of what has happened to its whole queue.
type narrator struct {
	*reader
	Story
	described bool
	durable   bool
	// taken says that the message is with a consumer or on its way out, where a purge does
	// not reach it and from where a restart brings it back.
	taken bool
	// refused says that it never had a place in the queue, and only waits to be dead-lettered.
	refused bool
	// reason is why it is to be dead-lettered, while it waits for its target.
	reason string

	last    position
	firstAt clock.Time
	lastAt  clock.Time
	// coming is the next purge and the next restart, if they lie after last.
	coming [2]struct {
		Event
		at position
	}
}

// never comes after every position.
var never = position{page: math.MaxUint64}

// story returns nil if the message has no description, or no event within the age.
func (r *reader) story(seq uint64, now clock.Time) *Story {
	n := &narrator{reader: r, Story: Story{Queue: r.recorder.owner.Name, Seq: seq, LastSeq: seq, Incomplete: true}}
	n.follow()
	if !n.described {
		return nil
	}
	n.inferUntil(never, true)
	until := clock.Time(math.MaxInt64)
	if n.Gone {
		until = n.lastAt
	}
	n.Incomplete = n.Incomplete || r.damaged || r.state.gap.overlaps(n.firstAt, until)
	if len(n.Events) == 0 || now.Sub(n.Events[len(n.Events)-1].At) >= r.recorder.Rule().Age {
		return nil
	}
	n.shorten()
	return &n.Story
}

// follow takes the message's records, under each sequence number that it has had.
func (n *narrator) follow() {
	for from, moved := uint64(0), true; moved; {
		moved = false
		n.scan(n.pagesWith(seqTerm(n.LastSeq)), position{page: from}, func(p *page, rec *record) bool {
			if moved && p.number >= from {
				return false // the new number has other pages
			}
			if rec.seq != n.LastSeq {
				return true
			}
			n.take(p, rec)
			if rec.next > rec.seq {
				n.LastSeq, from, moved = rec.next, p.number+1, true
			}
			return true
		})
	}
}

func (n *narrator) take(p *page, rec *record) {
	if n.firstAt == 0 {
		n.firstAt, n.Incomplete = rec.at, !rec.has(flagArrival)
	} else {
		n.inferUntil(rec.position, rec.kind == Resent)
	}
	if rec.has(flagDescribed) {
		n.describe(p, rec)
	}
	e := rec.event()
	switch e.Kind {
	case Resent:
		if len(n.Events) == 0 {
			n.last, n.lastAt, n.Gone = rec.position, rec.at, e.Final
		}
		e.Kind, e.Reason, e.Final = Replayed, ReasonResent, false
		n.add(e)
		return
	case Unsent:
		if last := n.lastOwn(); last >= 0 && n.Events[last].Kind == Delivered {
			n.Events = slices.Delete(n.Events, last, last+1)
		}
	case Leaving:
	case Moved:
		if last := n.lastOwn(); last >= 0 && n.Events[last].Kind == Retrying {
			n.Events[last].Due = e.Due
		}
		n.reason = e.Reason
	case DeadLettered:
		if e.Reason == "" {
			e.Reason = n.reason
		}
		n.add(e)
	default:
		n.add(e)
	}
	n.last, n.lastAt, n.Gone = rec.position, rec.at, e.Final
	n.refused = e.Kind == Rejected && rec.has(flagArrival)
	n.taken = !n.refused && slices.Contains([]Kind{Delivered, Rejected, Expired, Leaving}, e.Kind)
}

// lastOwn returns the index of the last event that has changed the message itself, or -1.
func (n *narrator) lastOwn() int {
	i := len(n.Events) - 1
	for i >= 0 && n.Events[i].Kind == Replayed && n.Events[i].Reason == ReasonResent {
		i--
	}
	return i
}

func (n *narrator) describe(p *page, rec *record) {
	n.durable = rec.has(flagDurable)
	if rec.has(flagInline|flagLarge) && n.Message.IsZero() {
		var err error
		if n.Message, err = rec.body(n.disk, n.id, p); err != nil {
			n.failedIn(p.number, err)
		}
	}
	if n.described {
		return
	}
	route := decoder{rest: rec.route}
	n.described, n.Exchange, n.RoutingKey, n.BodySize = true, route.text(), route.text(), int64(rec.bodySize)
	rec.eachKey(func(source int, name, value []byte) {
		key := Key{string(name), string(value)}
		if source < len(keyNames) {
			key.Name = keyNames[source]
		}
		n.Keys = append(n.Keys, key)
	})
}

// inferUntil adds what restarts and purges have done to the message between its last record
// and a position. Only with mayEnd can they have ended its life: a record of its own that
// follows proves that they have not.
func (n *narrator) inferUntil(end position, mayEnd bool) {
	for !n.Gone && (n.taken || mayEnd) {
		var e *Event
		at := end
		if n.taken || !n.durable {
			e, at = n.firstOf(Restarted, at)
		}
		if !n.taken && !n.refused {
			if purge, purgedAt := n.firstOf(QueuePurged, at); purge != nil {
				e, at = purge, purgedAt
			}
		}
		// After a gap the message may have been anywhere.
		if e == nil || n.state.gap.overlaps(n.lastAt, e.At) {
			return
		}
		switch {
		case e.Kind == QueuePurged:
			e.Kind, e.Final = Purged, true
		case n.durable || !mayEnd:
			e.Kind, e.Reason = Requeued, ReasonRestart
		default:
			e.Kind, e.Reason, e.Final = Dropped, ReasonRestart, true
		}
		e.Seq = n.LastSeq
		n.add(*e)
		n.last, n.lastAt, n.taken, n.Gone = at, e.At, false, e.Final
	}
}

// firstOf returns the first event of the whole queue between the message's last and end, or
// nil and end.
func (n *narrator) firstOf(kind Kind, end position) (*Event, position) {
	next := &n.coming[oneIf(kind == Restarted)]
	if !n.last.before(next.at) {
		next.at = never
		n.scan(n.pagesWith(kindTerm(kind)), n.last, func(_ *page, rec *record) bool {
			if rec.kind == kind && n.last.before(rec.position) {
				next.Event, next.at = rec.event(), rec.position
			}
			return next.at == never
		})
	}
	if !next.at.before(end) {
		return nil, end
	}
	return new(next.Event), next.at
}

func (n *narrator) add(e Event) {
	if len(n.Events) == 2*maxEvents {
		n.shorten()
	}
	n.Events = append(n.Events, e)
}

func (n *narrator) shorten() {
	if excess := len(n.Events) - maxEvents; excess > 0 {
		n.Events = slices.Delete(n.Events, maxEvents/2, maxEvents/2+excess)
		n.Omitted += excess
	}
}
