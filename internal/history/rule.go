package history

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/stream"
)

const (
	defaultMaxBytes = 1 << 30
	// maxKeyBytes is the longest key that is kept as it is.
	maxKeyBytes = 255
	// arrivalBytes is about what the events and index entries of a plain life take.
	arrivalBytes = 96
)

// The names of the keys that every message can have.
const (
	MessageID     = "message_id"
	CorrelationID = "correlation_id"
	TraceID       = "trace_id"
)

// Rule is the x-history-* settings. It never changes.
type Rule struct {
	Age      time.Duration
	MaxBytes int64
	Headers  []string
	Bodies   bool
}

// RuleOf returns nil if the settings ask for no history.
func RuleOf(s argument.Settings) *Rule {
	text, _ := s.Text("history-age")
	age, ok := stream.ParseAge(text)
	if !ok || age == 0 {
		return nil
	}
	headers, _ := s.Value("history-headers")
	bodies, _ := s.Value("history-bodies")
	names, _ := argument.Names(headers)
	return &Rule{Age: age, MaxBytes: s.Limit("history-max-bytes", defaultMaxBytes), Headers: names, Bodies: argument.IsOn(bodies)}
}

// Detail says how much is recorded of an arrival. Each history has its own copy, and all are
// in one commit, so a message for very many has to do with less.
type Detail uint8

// The details, each less than the one before.
const (
	Whole Detail = iota
	NoBody
	NoHeaders
)

// MaxCopiesBytes is what the histories of several queues may take together for one message.
const MaxCopiesBytes = 33 << 20

// Cost returns what an arrival has to reserve for its history.
func (r *Rule) Cost(m message.Message, detail Detail) int64 {
	texts := 5
	if detail < NoHeaders {
		texts += 2 * len(r.Headers)
	}
	cost := int64(arrivalBytes + min(m.Size()-m.BodySize(), texts*maxKeyBytes))
	if detail == Whole && r.keepsBody(m) {
		cost += int64(m.Size())
	}
	return cost
}

// keepsBody leaves out a body that would push out most of the history, and then itself.
func (r *Rule) keepsBody(m message.Message) bool { return r.Bodies && int64(m.Size()) <= r.MaxBytes/2 }

// slack is how far an event may lie from the description by which it is found. Pages
// are kept that much longer than the age.
func (r *Rule) slack() time.Duration { return r.Age / 16 }

// eachKey visits a message's keys. A nil *Rule has those that need no setting.
func (r *Rule) eachKey(m message.Message, visit func(name, value string)) {
	messageID, correlationID := m.IDs()
	if messageID != "" {
		visit(MessageID, messageID)
	}
	if correlationID != "" {
		visit(CorrelationID, correlationID)
	}
	headers := m.RawHeaders()
	if len(headers) == 0 {
		return
	}
	if v, ok := field.Lookup(headers, "traceparent"); ok {
		if id := traceID(argument.StringOf(v)); id != "" {
			visit(TraceID, id)
		}
	}
	if r == nil {
		return
	}
	for _, name := range r.Headers {
		v, _ := field.Lookup(headers, name)
		if text := keyText(v); text != "" {
			visit(name, shortKey(text))
		}
	}
}

// Matcher returns a test for whether a message has a key. r may be nil.
func (r *Rule) Matcher(key string) func(message.Message) bool {
	key = shortKey(key)
	return func(m message.Message) (found bool) {
		r.eachKey(m, func(_, value string) { found = found || value == key })
		return found
	}
}

// traceID returns the second field of a W3C traceparent, or "".
func traceID(traceparent string) string {
	const from, to = len("00-"), len("00-") + 32
	if len(traceparent) <= to || traceparent[from-1] != '-' || traceparent[to] != '-' {
		return ""
	}
	id := strings.ToLower(traceparent[from:to])
	if strings.Trim(id, "0123456789abcdef") != "" || strings.Trim(id, "0") == "" {
		return ""
	}
	return id
}

// keyText returns "" for a value that is no key. Clients differ in the type that they
// give a number, so 7, 7.0 and "7" are one key.
func keyText(v field.Value) string {
	if s, ok := v.AsString(); ok {
		return s
	}
	if n, ok := v.AsInt(); ok {
		return strconv.FormatInt(n, 10)
	}
	if seconds, ok := v.AsTimestamp(); ok {
		return strconv.FormatUint(seconds, 10)
	}
	if on, ok := v.AsBool(); ok {
		return strconv.FormatBool(on)
	}
	f, ok := v.AsFloat()
	if scale, digits, isDecimal := v.AsDecimal(); isDecimal {
		f, ok = float64(digits)/math.Pow10(int(scale)), true
	}
	switch {
	case !ok || math.IsNaN(f):
		return ""
	case v.Kind() == field.KindFloat32 && f != math.Trunc(f):
		return strconv.FormatFloat(f, 'f', -1, 32)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

// shortKey ends a long key with a digest of the whole, so that it still tells messages apart.
func shortKey(key string) string {
	if len(key) <= maxKeyBytes {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return strings.ToValidUTF8(key[:maxKeyBytes-35], "") + "..." + hex.EncodeToString(sum[:16])
}
