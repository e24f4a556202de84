package queue

import (
	"crypto/sha256"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

const (
	// streamWindow is the window of a stream that names none: no ack ends a key there.
	streamWindow = 10 * time.Minute
	// sweepKeys is how many old keys one step deletes. Each is a read.
	sweepKeys = 256
	// sweepSlack lets expired keys gather. They count as absent meanwhile.
	sweepSlack = time.Second
)

// dedupProperties are the properties that can serve as a key.
var dedupProperties = map[string]func(*message.Properties) message.Optional[string]{
	"message_id":     func(p *message.Properties) message.Optional[string] { return p.MessageID },
	"correlation_id": func(p *message.Properties) message.Optional[string] { return p.CorrelationID },
}

// dedupRule is the x-message-deduplication settings. It never changes.
type dedupRule struct {
	property string        // "" for the header
	window   time.Duration // 0 for none
	size     uint64        // of an exchange's cache; 0 in a queue
}

func dedupRuleOf(s argument.Settings) *dedupRule {
	if on, _ := s.Value("message-deduplication"); !argument.IsOn(on) {
		return nil
	}
	ttl, _ := s.Value("cache-ttl")
	r := &dedupRule{window: windowOf(ttl)}
	r.property, _ = s.Text("deduplication-property")
	if r.window == 0 && s.Type == Stream {
		r.window = streamWindow
	}
	return r
}

// windowOf reads a value of x-cache-ttl.
func windowOf(v field.Value) time.Duration {
	ms, _ := v.AsLooseInt()
	return time.Duration(min(max(ms, 0), message.MaxTTL)) * time.Millisecond
}

// byTwins reports whether a key lasts as long as its message is in the queue.
func (r *dedupRule) byTwins() bool { return r != nil && r.window == 0 && r.size == 0 }

// keyOf returns a message's key, if it has one.
func (r *dedupRule) keyOf(m message.Message) (blocklog.Key, bool) {
	var text string
	if property := dedupProperties[r.property]; property == nil {
		text = headerText(m, message.DeduplicationHeader)
	} else if p, err := message.DecodeProperties(m.Properties()); err == nil {
		text = property(&p).Value
	}
	if text == "" {
		return blocklog.Key{}, false
	}
	if r.byTwins() {
		text = r.property + ":" + text // one left from another rule would never be freed
	}
	sum := sha256.Sum256([]byte(text))
	return blocklog.Key(sum[:16]), true
}

// headerText returns a header as a key, or "" if it is absent or void. The
// number 7 and the string "7" are one key, since clients differ in which they send.
func headerText(m message.Message, name string) string {
	v, ok := m.Header(name)
	if !ok || v.Kind() == field.KindVoid {
		return ""
	}
	if s, ok := v.AsString(); ok {
		return s
	}
	if n, ok := v.AsInt(); ok {
		return strconv.FormatInt(n, 10)
	}
	return field.Table{{Value: v}}.Canonical()
}

// keySet returns one of the queue's two sets of keys, making it if need be.
func (q *Queue) keySet(ofTwins bool) *blocklog.Keys {
	if ofTwins {
		if q.twins == nil {
			q.twins = &twins{set: q.logs.NewHeldKeys(q.logs.NewLog(classTwins, q.Stored()))}
		}
		return &q.twins.set.Keys
	}
	if q.seen == nil {
		q.seen = q.logs.NewListedKeys(q.logs.NewLog(classSeen, q.Stored()))
	}
	return &q.seen.Keys
}

func (q *Queue) horizon(now clock.Time) blocklog.Horizon {
	h := blocklog.Horizon{Now: now}
	if r := q.rules.dedup; r != nil && r.size > 0 {
		h.Number = max(q.logs.LastSeq(), r.size) - r.size
	}
	return h
}

// duplicate reports whether m's key is taken. If it has one to be remembered once the
// message is accepted, it returns that. A dead letter is never a duplicate: it is the
// broker's own doing, however often it goes round.
func (q *Queue) duplicate(op *Op, m message.Message) (key blocklog.Key, isNew, duplicate bool) {
	r := q.rules.dedup
	if r == nil {
		return key, false, false
	}
	key, ok := r.keyOf(m)
	if !ok {
		return key, false, false
	}
	set := q.keySet(r.byTwins())
	q.twins.follow(r)
	if op.again || m.DeadLettered() {
		return key, r.byTwins(), false
	}
	if !q.horizon(op.Now).Holds(set.Get(key)) {
		return key, true, false
	}
	q.counters.Duplicates++
	op.Duplicates++
	op.stored = op.stored || q.Stored() // the original may not be committed yet
	return key, false, true
}

// remember takes a key for the message that is appended next.
func (q *Queue) remember(key blocklog.Key, m message.Message, now clock.Time) {
	if r := q.rules.dedup; r.byTwins() {
		q.twins.hold(key, q.expiryOf(m, now))
	} else {
		q.seen.Add(key, now, now.Add(r.window))
	}
}

func (q *Queue) sweepDeadline(now clock.Time) clock.Time {
	if q.seen == nil || q.sweeping {
		return 0
	}
	n, first := q.seen.Listed()
	if r := q.rules.dedup; r != nil && r.size > 0 && uint64(n) >= r.size+sweepKeys {
		return now
	}
	if first == 0 {
		return 0
	}
	return first.Add(sweepSlack)
}

// sweep deletes a few keys that have left the window or the cache, once op has read them.
func (q *Queue) sweep(op *Op) {
	if q.seen == nil || q.sweeping {
		return
	}
	keys, remove := q.seen.TakeOld(q.horizon(op.Now), sweepKeys)
	if len(keys) == 0 {
		return
	}
	q.sweeping = true
	wanted := []wantedKeys{{queue: q, keys: keys}}
	lookUp := func() int64 {
		if len(keys) == sweepKeys {
			op.Env.Committer.Throttle() // more steps follow at once
		}
		return op.lookUp(wanted)
	}
	op.reads = append(op.reads, read{q, lookUp, func() {
		q.sweeping = false
		remove()
	}})
}
