package queue

import (
	"crypto/sha256"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire10"
)

const (
	// asideInAll bounds the messages that are set aside. A key may have a 32nd of a
	// block whatever the others have, and at most two blocks.
	asideInAll = 65_536
	// retryingKeys is how many keys may wait for a retry. With that many, the queue
	// hands out nothing new until some are back.
	retryingKeys = 100_000
)

// order is x-message-group-header: of the messages that share a key, only the
// oldest, the key's holder, can be delivered. The next few are set aside as the
// queue reaches them. Any further ones are passed over, which costs no memory, and
// found again by a refill. All stay in their logs, so nothing here is stored: after
// a restart the queue reaches them again in the same order. A nil *order lets every
// message through.
type order struct {
	header  string
	block   int // how many messages one has
	queue   *Queue
	ready   *ready
	keys    map[string]*key
	holders map[uint64]*key // by sequence number

	arrivals arrivals // of the messages set aside; some have left since
	cooling  []freed  // keys whose last ack may not be committed yet
	retrying int      // how many keys are

	refills
	// unscanned says that the schedule may hold retries that keys does not know.
	unscanned bool
	scanning  *read
}

type key struct {
	name     string
	held     bool
	retrying bool         // the holder is in the schedule
	epoch    commit.Epoch // of the batch that has the last holder's ack
	waiting  []returned

	// Its messages that are passed over lie in this range. With none, passedTo is 0.
	passedFrom, passedTo uint64
	filling              bool   // the present refill is for its sake
	skippedIn            uint32 // the last refill that left one of its messages behind
}

type freed struct {
	key   *key
	epoch commit.Epoch
}

// setOrder begins, ends or changes the ordering.
func (q *Queue) setOrder(header string) {
	q.followHoldRule(header)
	before := q.order
	if old := q.order; old != nil && old.header != header {
		for _, k := range old.keys {
			for len(k.waiting) > 0 {
				q.ready.insert(old.pop(k), false)
			}
		}
		q.order, q.ready.unpassFrom = nil, 1
	}
	if q.order == nil && header != "" {
		q.order = &order{header: header, block: q.env.Blocks.BlockMessages(), queue: q, ready: &q.ready, keys: map[string]*key{}, holders: map[uint64]*key{}, unscanned: true}
	}
	if q.order != before {
		q.restartSelection()
	}
}

// keyText goes by the header, and in a message from AMQP 1.0 that lacks it by the group-id.
func (o *order) keyText(m message.Message) string {
	text := headerText(m, o.header)
	if native := m.Native(); text == "" && native.Protocol == message.AMQP10 {
		head, _ := wire10.CutHead(native.Bytes)
		text, _ = head.Property(wire10.GroupID).Text()
	}
	return text
}

func keyName(text string) string {
	if len(text) < sha256.Size {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	return string(sum[:])
}

func (o *order) keyOf(m message.Message) *key {
	if text := o.keyText(m); text != "" {
		return o.keyNamed(keyName(text))
	}
	return nil
}

func (o *order) keyNamed(name string) *key {
	k := o.keys[name]
	if k == nil {
		k = &key{name: name}
		o.keys[name] = k
	}
	return k
}

func (o *order) setRetrying(k *key, retrying bool) {
	if retrying && !k.retrying {
		o.retrying++
	} else if !retrying && k.retrying {
		o.retrying--
	}
	k.retrying = retrying
}

// full reports whether too many keys wait for a retry or a dead letter.
func (o *order) full() bool {
	return o != nil && (o.retrying >= retryingKeys || o.queue.keyHolds.len() >= MaxHeldKeys)
}

// admit reports whether a message may be delivered, and otherwise keeps it behind
// its key.
func (o *order) admit(t *taken) bool {
	seq := t.ref.Seq()
	k := o.holders[seq]
	if k == nil {
		k = o.keyOf(t.entry.Message)
		// A message that is passed over forgets that it has been delivered.
		passable := !isSlot(t.ref.Log()) && t.redelivered == t.ref.Recovered()
		switch {
		case k == nil:
			return true
		case passable && (k.passedTo != 0 || (k.held && !o.hasRoom(k))):
			o.pass(k, t.ref)
			return false
		case k.passedTo != 0 && k.passedFrom < seq && !isSlot(t.ref.Log()):
			// It was delivered before the ordering began, and set aside it would overtake.
			t.ref.FlagRedelivered()
			o.pass(k, t.ref)
			return false
		case k.held:
			o.setAside(k, returned{ref: t.ref, expires: t.expires, rank: seq, redelivered: t.redelivered})
			return false
		}
		k.held, o.holders[seq] = true, k
	}
	t.epoch = k.epoch
	return true
}

func (o *order) hasRoom(k *key) bool {
	return len(k.waiting) < o.block/32 || (len(k.waiting) < 2*o.block && o.ready.aside < asideInAll)
}

func (o *order) setAside(k *key, m returned) {
	i := len(k.waiting)
	for i > 0 && k.waiting[i-1].rank > m.rank {
		i-- // it was out when the ordering began
	}
	k.waiting = slices.Insert(k.waiting, i, m)
	o.ready.aside++
	o.ready.asideBytes += m.ref.BodySize()
	o.arrivals.add(arrival{k, m.rank}, o.ready.aside)
}

func (o *order) pop(k *key) returned {
	m := k.waiting[0]
	k.waiting[0] = returned{}
	k.waiting = k.waiting[1:]
	o.ready.aside--
	o.ready.asideBytes -= m.ref.BodySize()
	if o.ready.aside == 0 {
		o.arrivals = nil
	}
	return m
}

// waiting returns the messages that are set aside, in no order.
func (o *order) waiting() (all []returned) {
	if o != nil {
		for _, k := range o.keys {
			all = append(all, k.waiting...)
		}
	}
	return all
}

// release passes a key on when its holder leaves the queue for good.
func (o *order) release(op *Op, ref blocklog.Ref) {
	k := o.holders[ref.Seq()]
	if k == nil {
		return
	}
	delete(o.holders, ref.Seq())
	if ref.Log().Durable() {
		k.epoch = op.Env.Committer.Gathering()
	}
	o.passOn(k)
}

// passOn gives a key that has no holder to its next message.
func (o *order) passOn(k *key) {
	if len(k.waiting) > 0 {
		o.promote(k, o.pop(k))
		return
	}
	o.free(k)
	for len(o.cooling) > 0 && o.queue.env.Committer.Done(o.cooling[0].epoch) {
		if k := o.cooling[0].key; !k.held && k.passedTo == 0 && k.epoch == o.cooling[0].epoch && o.keys[k.name] == k {
			delete(o.keys, k.name)
		}
		o.cooling[0] = freed{}
		o.cooling = o.cooling[1:]
	}
}

// promote makes a message its key's holder, and ready to be taken.
func (o *order) promote(k *key, m returned) {
	k.held, o.holders[m.rank] = true, k
	o.ready.insert(m, false)
}

// free has a key refilled if it has messages that are passed over, and otherwise
// leaves it known until its last ack is committed.
func (o *order) free(k *key) {
	k.held, k.waiting = false, nil
	if k.passedTo != 0 {
		o.empty = append(o.empty, k)
	} else {
		o.cooling = append(o.cooling, freed{k, k.epoch})
	}
}

// suspend keeps a key held while its holder is in the schedule, where it gets
// another sequence number.
func (o *order) suspend(ref blocklog.Ref) {
	if o == nil {
		return
	}
	if k := o.holders[ref.Seq()]; k != nil {
		delete(o.holders, ref.Seq())
		o.setRetrying(k, true)
	}
}

// resume makes a retry that is due its key's holder again.
func (o *order) resume(ref blocklog.Ref, m message.Message) {
	if o == nil {
		return
	}
	if k := o.keyOf(m); k != nil && (k.retrying || !k.held) {
		o.setRetrying(k, false)
		if !o.queue.keyHolds.has(k) { // or it was in the schedule before the ordering began
			k.held, o.holders[ref.Seq()] = true, k
		}
	}
}

// purge drops what waits, and frees every key but those out with a consumer or held for a dead letter.
func (o *order) purge() {
	if o == nil {
		return
	}
	for _, m := range o.ready.returned {
		delete(o.holders, m.ref.Seq())
	}
	out := make(map[*key]bool, len(o.holders))
	for _, k := range o.holders {
		out[k] = true
	}
	for _, k := range o.keys {
		for len(k.waiting) > 0 {
			o.pop(k).ref.Settle()
		}
		o.setRetrying(k, false)
		k.passedTo, k.filling = 0, false
		if !out[k] && !o.queue.keyHolds.has(k) {
			o.free(k)
		}
	}
	o.refills = refills{round: o.round}
}
