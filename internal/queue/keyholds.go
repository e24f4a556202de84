package queue

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
)

const (
	// classKeyHolds is the log that has an entry for each held key.
	classKeyHolds = 260
	// MaxHeldKeys is how many keys a queue may hold. With that many, it hands out nothing
	// new until some are let go.
	MaxHeldKeys = 10_000
	// keyHoldBytes is the most that the entry of a held key takes.
	keyHoldBytes = 1 << 10
)

// HeldKey is a key of per-key order whose messages wait, because one of them has failed.
type HeldKey struct {
	// ID rises with each hold of a queue.
	ID uint64
	// Key is cut to 255 bytes.
	Key   string
	Since clock.Time
	// MessageID and Reason are those of the dead letter.
	MessageID, Reason string
}

// keyHolds is x-message-group-hold: a key whose holder has failed for good stays taken
// until that message comes back, or an operator lets the key go. A nil *keyHolds has none.
//
// Each hold is an entry of a log, which is appended in the batch in which the dead letter
// leaves, and stays taken until the hold ends. A dead letter that comes back goes to the
// schedule as a retry that is due, in the batch that settles the entry. From there on it
// is ahead of its key's other messages as any retry is, also after a restart.
type keyHolds struct {
	log    *blocklog.Log
	byName map[string]*keyHold
}

type keyHold struct {
	HeldKey
	name        string // in the order
	fingerprint uint64
	ref         blocklog.Ref
}

func (h *keyHolds) len() int {
	if h == nil {
		return 0
	}
	return len(h.byName) + h.log.Len()
}

func (h *keyHolds) has(k *key) bool { return h != nil && h.byName[k.name] != nil }

// fails reports whether a message that dies for this reason has its key held. One that
// expires or is pushed out does not, since the queue was told that it may be missed.
func (why reason) fails() bool { return why == reasonRejected || why == reasonDeliveryLimit }

// fingerprint knows a dead letter again, by all that the broker leaves alone on its way.
func fingerprint(m message.Message) uint64 {
	p := m.ShallowProperties()
	d := xxhash.New()
	for _, text := range []string{p.MessageID.Value, p.CorrelationID.Value, p.Type.Value} {
		_, _ = d.WriteString(text) // a digest never fails
		_, _ = d.Write([]byte{0})
	}
	for headers := m.RawHeaders(); len(headers) > 0; {
		name, rest, err := field.Next(headers)
		if err != nil {
			break
		}
		if !strings.HasPrefix(string(name), "x-") {
			_, _ = d.Write(headers[:len(headers)-len(rest)])
		}
		headers = rest
	}
	_, _ = d.Write(m.Body())
	return d.Sum64() ^ p.Timestamp.Value
}

// holdKeys comes just before the letters are sent, since they may be back before their
// move is completed.
func (c *carrier) holdKeys(op *Op) {
	q := c.from
	for i := range c.letters {
		l := &c.letters[i]
		if !c.holdsKey(l) {
			continue
		}
		sum := fingerprint(l.entry.Message)
		q.lock()
		q.holdKey(op, l.ref, l.why, l.entry.Message, sum)
		q.unlock(op)
	}
}

func (c *carrier) holdsKey(l *letter) bool {
	return c.holdsKeys && !l.gone && l.kind == moveDeadLetter && l.why.fails()
}

// wouldHold reports whether a taken message's key is held if it dies for a reason.
func (q *Queue) wouldHold(ref blocklog.Ref, why reason) bool {
	return q.rules.holdsKeys && why.fails() && q.order.holders[ref.Seq()] != nil
}

// holdKey takes the key from a message that is leaving.
func (q *Queue) holdKey(op *Op, ref blocklog.Ref, why reason, m message.Message, fingerprint uint64) {
	if q.deleted || !q.wouldHold(ref, why) {
		return
	}
	o := q.order
	k := o.holders[ref.Seq()]
	delete(o.holders, ref.Seq())
	if q.keyHolds == nil {
		q.keyHolds = &keyHolds{log: q.logs.NewLog(classKeyHolds, q.Stored())}
	}
	text, id := o.keyText(m), m.ShallowProperties().MessageID.Value
	entry, _ := message.New(message.Envelope{}, nil, field.Append(nil, field.Table{ // it has nothing that could be invalid
		{Name: "header", Value: field.String(o.header)},
		{Name: "name", Value: field.String(k.name)},
		{Name: "key", Value: field.String(text[:min(len(text), 255)])},
		{Name: "message-id", Value: field.String(id)},
		{Name: "reason", Value: field.String(string(why))},
		{Name: "fingerprint", Value: field.Int(int64(fingerprint))},
	}))
	q.keyHolds.log.Append(blocklog.Item{Message: entry}, op.Now, 0, 0, 0)
	q.takeKeyHolds()
}

// openKeyHolds reads the stored holds at a start, since a replay may come at once.
func (q *Queue) openKeyHolds() {
	for !q.takeKeyHolds() && q.logs.ReadMissed() {
	}
}

// takeKeyHolds takes the entries that are new in the log, and reports whether the order
// knows all holds. Until it does, nothing may leave the queue.
func (q *Queue) takeKeyHolds() bool {
	h := q.keyHolds
	for h != nil && h.log.Len() > 0 {
		e := h.log.Peek()
		if e == nil {
			return h.log.Len() == 0
		}
		record, _ := field.Decode(e.Message.Body()) // the broker encoded it itself
		text := func(name string) string {
			v, _ := record.Get(name)
			s, _ := v.AsString()
			return s
		}
		sum, _ := record.Get("fingerprint")
		bits, _ := sum.AsInt()
		hold := &keyHold{HeldKey{e.Seq, text("key"), e.Enqueued, text("message-id"), text("reason")}, text("name"), uint64(bits), h.log.Take()}
		if !q.rules.holdsKeys || q.order.header != text("header") || h.byName[hold.name] != nil {
			hold.ref.Settle() // a crash came between a policy and its effect
			continue
		}
		if h.byName == nil {
			h.byName = map[string]*keyHold{}
		}
		h.byName[hold.name] = hold
		q.order.keyNamed(hold.name).held = true
	}
	return true
}

// followHoldRule lets all keys go if a policy has ended holding or changed the ordering.
// It comes before the order itself is changed.
func (q *Queue) followHoldRule(header string) {
	if q.keyHolds != nil && q.order != nil && (!q.rules.holdsKeys || q.order.header != header) {
		for _, hold := range q.keyHolds.sorted() {
			q.letGo(hold)
		}
	}
}

func (h *keyHolds) sorted() []*keyHold {
	if h == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(h.byName), func(a, b *keyHold) int { return cmp.Compare(a.ID, b.ID) })
}

// endHold returns the key, whose next message waits until the end is committed.
func (q *Queue) endHold(hold *keyHold) *key {
	k := q.order.keyNamed(hold.name)
	if q.Stored() {
		k.epoch = q.env.Committer.Gathering()
	}
	hold.ref.Settle()
	delete(q.keyHolds.byName, hold.name)
	if len(q.keyHolds.byName) == 0 {
		q.keyHolds.byName = nil
	}
	return k
}

func (q *Queue) letGo(hold *keyHold) {
	if k := q.endHold(hold); !k.retrying {
		q.order.passOn(k)
	}
}

// awaiting returns the hold that m ends as op enqueues it, or nil. A publisher's copy ends none.
func (q *Queue) awaiting(op *Op, m message.Message) *keyHold {
	if !op.again && !m.DeadLettered() {
		return nil
	}
	return q.holdFor(m)
}

// holdFor returns the hold that was made for m, or nil.
func (q *Queue) holdFor(m message.Message) *keyHold {
	if q.keyHolds.len() == 0 || q.order == nil {
		return nil
	}
	hold := q.keyHolds.byName[keyName(q.order.keyText(m))]
	if hold == nil || hold.fingerprint != fingerprint(m) {
		return nil
	}
	return hold
}

// Awaits reports whether m, which is to be replayed or resent, is the message for which the queue
// holds a key. No length limit should keep that one out, since those that fill the queue may wait for it.
func (q *Queue) Awaits(m message.Message) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.holdFor(m) != nil
}

// takeAwaited puts a dead letter ahead of the messages of its key, if that is held for it.
func (q *Queue) takeAwaited(op *Op, it blocklog.Item) bool {
	hold := q.awaiting(op, it.Message)
	if hold == nil {
		return false
	}
	q.order.setRetrying(q.endHold(hold), true)
	stored := q.stores(it.Message)
	q.scheduled().add(it, op.Now, op.Now, q.expiryOf(it.Message, op.Now), 0, stored)
	op.stored = op.stored || stored
	return true
}

// HeldKeys returns the keys that are held, oldest first.
func (q *Queue) HeldKeys() []HeldKey {
	q.mu.Lock()
	defer q.mu.Unlock()
	var keys []HeldKey
	for _, hold := range q.keyHolds.sorted() {
		keys = append(keys, hold.HeldKey)
	}
	return keys
}

// HoldChoice says which held keys to let go. One of its fields is set.
type HoldChoice struct {
	Key string
	ID  uint64
	All bool
}

// LetGo has held keys go on without their dead letters, and returns how many they were.
// The operation is not begun.
func (q *Queue) LetGo(op *Op, choice HoldChoice) (n int, err error) {
	op.Begin()
	defer op.End()
	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return 0, q.errGone()
	}
	name := keyName(choice.Key)
	for _, hold := range q.keyHolds.sorted() {
		if choice.All || hold.ID == choice.ID || hold.name == name {
			q.letGo(hold)
			n++
		}
	}
	if n == 0 && !choice.All {
		return 0, reply.NotFound.Errorf("no such key is held in %s", q.Resource())
	}
	q.advance(op)
	return n, nil
}
