// Package argument knows the arguments of queues and the keys of policies: which there
// are, what values they take, and which of the two holds. It refuses in RabbitMQ's words.
package argument

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
)

// Type is a value of x-queue-type.
type Type string

// The queue types.
const (
	Classic Type = "classic"
	Quorum  Type = "quorum"
	Stream  Type = "stream"
	// Delay and Cache are the types of the hidden queues behind delayed and deduplicating
	// exchanges. They cannot be declared.
	Delay Type = "delay"
	Cache Type = "cache"
)

// The arguments that are also read by name elsewhere.
const (
	QueueType   = "x-queue-type"
	CacheTTL    = "x-cache-ttl"
	GroupHeader = "x-message-group-header"
)

// The arguments of a consumer. Those of a stream's may be GroupHeader and
// stream.OffsetHeader too.
const (
	ConsumerPriority = "x-priority"
	StreamGroup      = "x-stream-group"
	StreamFilter     = "x-stream-filter"
	StreamUnfiltered = "x-stream-match-unfiltered"
)

// MaxDelay is the longest that a message is delayed or waits for a retry, in milliseconds.
const MaxDelay = int64(366 * 24 * time.Hour / time.Millisecond)

const argDeduplication = "x-message-deduplication"

// Declaration is what a client asks a queue to be.
type Declaration struct {
	Resource                       reply.Resource
	Durable, AutoDelete, Exclusive bool
	Arguments                      field.Table
}

// Type returns the type that d asks for, which may be an unknown one.
func (d *Declaration) Type() Type {
	if v, ok := d.Arguments.Get(QueueType); ok {
		name, _ := v.AsString()
		return Type(name)
	}
	return Classic
}

// argument is a queue argument that the broker knows. Those it does not know
// are kept, and neither checked nor compared.
type argument struct {
	name  string
	types []Type // that take it
	// check returns what is wrong with a value, in RabbitMQ's words.
	check func(field.Value) string
}

var (
	everyType   = []Type{Classic, Quorum, Stream}
	queueTypes  = []Type{Classic, Quorum}
	streamOnly  = []Type{Stream}
	classicOnly = []Type{Classic}
	quorumOnly  = []Type{Quorum}
)

// arguments is in the order in which RabbitMQ finds faults.
var arguments = []argument{
	{"x-expires", queueTypes, milliseconds(1)},
	{"x-message-ttl", queueTypes, milliseconds(0)},
	{"x-dead-letter-exchange", queueTypes, text},
	{"x-dead-letter-routing-key", queueTypes, text},
	{"x-dead-letter-strategy", quorumOnly, oneOf("invalid_dlx_strategy", "at-most-once", "at-least-once")},
	{"x-max-length", queueTypes, atLeast(0)},
	{"x-max-length-bytes", everyType, atLeast(0)},
	{"x-max-in-memory-length", quorumOnly, atLeast(0)},
	{"x-max-in-memory-bytes", quorumOnly, atLeast(0)},
	{"x-max-priority", queueTypes, maxPriority},
	{"x-overflow", queueTypes, oneOf("invalid_overflow", "drop-head", "reject-publish", "reject-publish-dlx")},
	{"x-queue-mode", classicOnly, queueMode},
	{"x-queue-version", classicOnly, queueVersion},
	{"x-single-active-consumer", queueTypes, boolean},
	{"x-quorum-initial-group-size", quorumOnly, atLeast(1)},
	{"x-delivery-limit", queueTypes, Anything},
	{"x-max-age", streamOnly, age},
	{"x-stream-max-segment-size-bytes", streamOnly, atLeast(0)},
	{"x-initial-cluster-size", streamOnly, atLeast(1)},
	{"x-queue-leader-locator", everyType, oneOf("invalid_queue_locator_arg", "client-local", "balanced", "random", "least-leaders")},
	{"x-queue-master-locator", classicOnly, Anything},

	{"x-delayed-retry-type", queueTypes, retryType},
	{"x-delayed-retry-min", queueTypes, retryWait},
	{"x-delayed-retry-max", queueTypes, retryWait},
	{"x-delayed-retry-multiplier", queueTypes, multiplier},
	{"x-delayed-retry-jitter", queueTypes, fraction},
	{argDeduplication, everyType, onOrOff},
	{"x-deduplication-property", everyType, dedupProperty},
	{CacheTTL, everyType, window},
	{GroupHeader, everyType, ShortName},
	{"x-message-group-hold", queueTypes, boolean},
	{"x-history-age", queueTypes, historyAge},
	{"x-history-max-bytes", queueTypes, historyBytes},
	{"x-history-headers", queueTypes, historyHeaders},
	{"x-history-bodies", queueTypes, onOrOff},
}

// QueueArguments returns the names of all that a queue of some type acts on or checks.
func QueueArguments() []string {
	names := []string{QueueType, "x-consumer-timeout"}
	for _, a := range arguments {
		names = append(names, a.name)
	}
	return names
}

// RefusesArgument reports whether the argument is one for other types only.
func (t Type) RefusesArgument(name string) bool {
	return slices.ContainsFunc(arguments, func(a argument) bool { return a.name == name && !slices.Contains(a.types, t) })
}

// Validate checks the definition of a queue that does not exist yet.
func (d *Declaration) Validate() error {
	typ := d.Type()
	if v, ok := d.Arguments.Get(QueueType); ok {
		if fault := text(v); fault != "" {
			return d.Invalid(QueueType, fault)
		}
		if !slices.Contains(everyType, typ) {
			return d.Invalid(QueueType, fmt.Sprintf(`"unsupported queue type '%s'"`, typ))
		}
	}
	for _, a := range arguments {
		if _, ok := d.Arguments.Get(a.name); ok && !slices.Contains(a.types, typ) {
			return d.WrongType(a.name)
		}
	}
	for _, a := range arguments {
		if v, ok := d.Arguments.Get(a.name); ok {
			if fault := a.check(v); fault != "" {
				return d.Invalid(a.name, fault)
			}
		}
	}
	return d.validateTogether(typ)
}

// validateTogether checks what depends on more than one setting.
func (d *Declaration) validateTogether(typ Type) error {
	has := func(name string) bool {
		_, ok := d.Arguments.Get(name)
		return ok
	}
	if has("x-dead-letter-routing-key") && !has("x-dead-letter-exchange") {
		return d.Invalid("x-dead-letter-routing-key", "routing_key_but_no_dlx_defined")
	}
	if key, _ := d.Arguments.Get("x-dead-letter-routing-key"); len(StringOf(key)) > 255 {
		return d.Invalid("x-dead-letter-routing-key", `"a routing key has at most 255 bytes"`)
	}
	if name, fault := (Settings{Arguments: d.Arguments}).senseless(); fault != "" {
		return d.Invalid("x-"+name, strconv.Quote(fault))
	}
	if typ == Classic {
		// A quorum queue takes anything here, as RabbitMQ's does.
		if v, ok := d.Arguments.Get("x-delivery-limit"); ok && Integer(v) != "" {
			return d.Invalid("x-delivery-limit", Integer(v))
		}
		return nil
	}
	property := ""
	switch {
	case d.AutoDelete:
		property = "auto-delete"
	case d.Exclusive:
		property = "exclusive-owner"
	case !d.Durable:
		property = "non-durable"
	default:
		return nil
	}
	return reply.PreconditionFailed.Errorf("invalid property '%s' for %s", property, d.Resource)
}

// senseless returns a setting that would do nothing or that pulls against
// another, and what is wrong with it.
func (s Settings) senseless() (name, fault string) {
	retry, _ := s.Text("delayed-retry-type")
	for _, name := range []string{"delayed-retry-min", "delayed-retry-max", "delayed-retry-multiplier", "delayed-retry-jitter"} {
		if s.Has(name) && retry == "" {
			return name, "it needs x-delayed-retry-type"
		}
	}
	// x-cache-ttl may stand alone, since a policy can turn deduplication on.
	if on, _ := s.Value("message-deduplication"); s.Has("deduplication-property") && !IsOn(on) {
		return "deduplication-property", "it needs x-message-deduplication to be true"
	}
	if on, _ := s.Value("message-group-hold"); IsOn(on) && !s.Has("message-group-header") {
		return "message-group-hold", "it needs x-message-group-header"
	}
	return s.conflict()
}

// conflict is senseless for settings that others may add to.
func (s Settings) conflict() (name, fault string) {
	switch retry, _ := s.Text("delayed-retry-type"); {
	case retry != "" && retry != "disabled" && !s.Has("delayed-retry-min"):
		return "delayed-retry-type", "it needs x-delayed-retry-min"
	case s.Has("delayed-retry-max") && s.Limit("delayed-retry-max", 0) < s.Limit("delayed-retry-min", 0):
		return "delayed-retry-max", "it is less than x-delayed-retry-min"
	case s.Has("message-group-header") && s.Has("max-priority"):
		return "message-group-header", "priorities would reorder the messages of a key"
	}
	return "", ""
}

// CheckServerNamed refuses a generated name for types that need a chosen one.
func (d *Declaration) CheckServerNamed() error {
	if typ := d.Type(); typ != Classic && slices.Contains(everyType, typ) {
		return reply.PreconditionFailed.Errorf("Cannot declare a server-named queue for type rabbit_%s_queue", typ)
	}
	return nil
}

// Invalid returns the refusal of an argument's value.
func (d *Declaration) Invalid(name, fault string) error {
	return reply.PreconditionFailed.Errorf("invalid arg '%s' for %s: %s", name, d.Resource, fault)
}

// WrongType returns the refusal of an argument that is for other types.
func (d *Declaration) WrongType(name string) error {
	return reply.PreconditionFailed.Errorf("invalid arg '%s' for %s of queue type rabbit_%s_queue", name, d.Resource, d.Type())
}

// Equivalent checks that a second declaration asks for the queue that d is.
func (d *Declaration) Equivalent(again *Declaration) error {
	r := d.Resource
	if !d.Exclusive && again.Durable != d.Durable {
		return r.Inequivalent("durable", again.Durable, d.Durable)
	}
	if again.AutoDelete != d.AutoDelete {
		return r.Inequivalent("auto_delete", again.AutoDelete, d.AutoDelete)
	}
	typ := d.Type()
	for _, a := range arguments {
		if slices.Contains(a.types, typ) && !d.deduplicatesAs(again, a.name) {
			if err := r.SameArgument(a.name, again.Arguments, d.Arguments); err != nil {
				return err
			}
		}
	}
	if again.Type() != typ {
		return r.Inequivalent(QueueType, again.Type(), typ)
	}
	return nil
}

// deduplicatesAs reports whether the argument is one of the deduplication plugin's,
// and again does not contradict d about it. The plugin compares none, so one
// program may declare the queue with them and another without.
func (d *Declaration) deduplicatesAs(again *Declaration, name string) bool {
	asked, given := again.Arguments.Get(name)
	if name != argDeduplication {
		return name == CacheTTL && !given
	}
	current, _ := d.Arguments.Get(name)
	return !given || IsOn(asked) == IsOn(current)
}
