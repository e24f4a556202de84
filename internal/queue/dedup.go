package queue

import (
	"crypto/sha256"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

const (
	dedupHeader   = "x-deduplication-header"
	defaultWindow = 10 * time.Minute
	// sweepKeys is how many expired keys one step deletes. Each is a read.
	sweepKeys = 256
	// sweepSlack lets expired keys gather. They count as absent meanwhile.
	sweepSlack = time.Second
)

// dedupProperties are the properties that can serve as a key.
var dedupProperties = map[string]func(*message.Properties) message.Optional[string]{
	"message_id":     func(p *message.Properties) message.Optional[string] { return p.MessageID },
	"correlation_id": func(p *message.Properties) message.Optional[string] { return p.CorrelationID },
}

// dedupRule is the x-message-deduplication settings.
type dedupRule struct {
	property string // "" for the header
	window   time.Duration
}

func dedupRuleOf(s settings) *dedupRule {
	if on, _ := s.value("message-deduplication"); !isOn(on) {
		return nil
	}
	r := &dedupRule{window: s.duration("cache-ttl")}
	if r.property, _ = s.text("deduplication-property"); r.window <= 0 {
		r.window = defaultWindow
	}
	return r
}

// keyOf returns a message's key, if it has one. A dead letter has none: it is
// the broker's own doing, however often it goes round.
func (r *dedupRule) keyOf(m message.Message) (blocklog.Key, bool) {
	var text string
	if property := dedupProperties[r.property]; property == nil {
		text = headerText(m, dedupHeader)
	} else if p, err := message.DecodeProperties(m.Properties()); err == nil {
		text = property(&p).Value
	}
	if text == "" || m.DeadLettered() {
		return blocklog.Key{}, false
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

// duplicate reports whether m's key is in the window. If it has a new one, it
// returns that, to be remembered once the message is accepted.
func (q *Queue) duplicate(op *Op, m message.Message) (key blocklog.Key, isNew, duplicate bool) {
	if q.rules.dedup == nil || op.again {
		return key, false, false
	}
	key, ok := q.rules.dedup.keyOf(m)
	if !ok {
		return key, false, false
	}
	if q.seen == nil {
		q.seen = q.logs.NewKeys(q.logs.NewLog(classSeen, q.Stored()))
	}
	if q.seen.Expires(key) <= op.Now {
		return key, true, false
	}
	q.counters.Duplicates++
	op.Stored = op.Stored || q.Stored() // the original may not be committed yet
	return key, false, true
}

func (q *Queue) sweepDeadline() clock.Time {
	if q.seen == nil || q.seen.Deadline() == 0 {
		return 0
	}
	return q.seen.Deadline().Add(sweepSlack)
}
