package queue

import (
	"fmt"
	"slices"
	"strconv"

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
	// Delay and Cache are the types of what NewDelay and NewCache return. They cannot
	// be declared.
	Delay Type = "delay"
	Cache Type = "cache"
)

const (
	argType          = "x-queue-type"
	argDeduplication = "x-message-deduplication"
)

func (d *Definition) typ() Type {
	if v, ok := d.Arguments.Get(argType); ok {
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
	{"x-delivery-limit", queueTypes, anything},
	{"x-max-age", streamOnly, age},
	{"x-stream-max-segment-size-bytes", streamOnly, atLeast(0)},
	{"x-initial-cluster-size", streamOnly, atLeast(1)},
	{"x-queue-leader-locator", everyType, oneOf("invalid_queue_locator_arg", "client-local", "balanced", "random", "least-leaders")},
	{"x-queue-master-locator", classicOnly, anything},

	{"x-delayed-retry-type", queueTypes, retryType},
	{"x-delayed-retry-min", queueTypes, retryWait},
	{"x-delayed-retry-max", queueTypes, retryWait},
	{"x-delayed-retry-multiplier", queueTypes, multiplier},
	{"x-delayed-retry-jitter", queueTypes, fraction},
	{argDeduplication, everyType, onOrOff},
	{"x-deduplication-property", everyType, dedupProperty},
	{argCacheTTL, everyType, window},
	{argOrder, everyType, shortName},
}

// RefusesArgument reports whether the argument is one for other types only.
func (t Type) RefusesArgument(name string) bool {
	return slices.ContainsFunc(arguments, func(a argument) bool { return a.name == name && !slices.Contains(a.types, t) })
}

// Validate checks the definition of a queue that does not exist yet.
func (d *Definition) Validate() error {
	typ := d.typ()
	if v, ok := d.Arguments.Get(argType); ok {
		if fault := text(v); fault != "" {
			return d.invalid(argType, fault)
		}
		if !slices.Contains(everyType, typ) {
			return d.invalid(argType, fmt.Sprintf(`"unsupported queue type '%s'"`, typ))
		}
	}
	for _, a := range arguments {
		if _, ok := d.Arguments.Get(a.name); ok && !slices.Contains(a.types, typ) {
			return d.wrongType(a.name)
		}
	}
	for _, a := range arguments {
		if v, ok := d.Arguments.Get(a.name); ok {
			if fault := a.check(v); fault != "" {
				return d.invalid(a.name, fault)
			}
		}
	}
	return d.validateTogether(typ)
}

// validateTogether checks what depends on more than one setting.
func (d *Definition) validateTogether(typ Type) error {
	has := func(name string) bool {
		_, ok := d.Arguments.Get(name)
		return ok
	}
	if has("x-dead-letter-routing-key") && !has("x-dead-letter-exchange") {
		return d.invalid("x-dead-letter-routing-key", "routing_key_but_no_dlx_defined")
	}
	if key, _ := d.Arguments.Get("x-dead-letter-routing-key"); len(stringOf(key)) > 255 {
		return d.invalid("x-dead-letter-routing-key", `"a routing key has at most 255 bytes"`)
	}
	if name, fault := (settings{arguments: d.Arguments}).senseless(); fault != "" {
		return d.invalid("x-"+name, strconv.Quote(fault))
	}
	if typ == Classic {
		// A quorum queue takes anything here, as RabbitMQ's does.
		if v, ok := d.Arguments.Get("x-delivery-limit"); ok && integer(v) != "" {
			return d.invalid("x-delivery-limit", integer(v))
		}
		return nil
	}
	property := ""
	switch {
	case d.AutoDelete:
		property = "auto-delete"
	case d.Owner != 0:
		property = "exclusive-owner"
	case !d.Durable:
		property = "non-durable"
	default:
		return nil
	}
	return reply.PreconditionFailed.Errorf("invalid property '%s' for %s", property, d.Resource())
}

// senseless returns a setting that would do nothing or that pulls against
// another, and what is wrong with it.
func (s settings) senseless() (name, fault string) {
	retry, _ := s.text("delayed-retry-type")
	for _, name := range []string{"delayed-retry-min", "delayed-retry-max", "delayed-retry-multiplier", "delayed-retry-jitter"} {
		if s.has(name) && retry == "" {
			return name, "it needs x-delayed-retry-type"
		}
	}
	// x-cache-ttl may stand alone, since a policy can turn deduplication on.
	if s.has("deduplication-property") && dedupRuleOf(s) == nil {
		return "deduplication-property", "it needs x-message-deduplication to be true"
	}
	return s.conflict()
}

// conflict is senseless for settings that others may add to.
func (s settings) conflict() (name, fault string) {
	switch retry, _ := s.text("delayed-retry-type"); {
	case retry != "" && retry != "disabled" && !s.has("delayed-retry-min"):
		return "delayed-retry-type", "it needs x-delayed-retry-min"
	case s.has("delayed-retry-max") && s.limit("delayed-retry-max", 0) < s.limit("delayed-retry-min", 0):
		return "delayed-retry-max", "it is less than x-delayed-retry-min"
	case s.has("message-group-header") && s.has("max-priority"):
		return "message-group-header", "priorities would reorder the messages of a key"
	}
	return "", ""
}

// CheckServerNamed refuses a generated name for types that need a chosen one.
func (d *Definition) CheckServerNamed() error {
	if typ := d.typ(); typ != Classic && slices.Contains(everyType, typ) {
		return reply.PreconditionFailed.Errorf("Cannot declare a server-named queue for type rabbit_%s_queue", typ)
	}
	return nil
}

func (d *Definition) invalid(name, fault string) error {
	return reply.PreconditionFailed.Errorf("invalid arg '%s' for %s: %s", name, d.Resource(), fault)
}

func (d *Definition) wrongType(name string) error {
	return reply.PreconditionFailed.Errorf("invalid arg '%s' for %s of queue type rabbit_%s_queue", name, d.Resource(), d.typ())
}

// Equivalent checks that a second declaration asks for the queue that d is.
func (d *Definition) Equivalent(again *Definition) error {
	r := d.Resource()
	if d.Owner == 0 && again.Durable != d.Durable {
		return r.Inequivalent("durable", again.Durable, d.Durable)
	}
	if again.AutoDelete != d.AutoDelete {
		return r.Inequivalent("auto_delete", again.AutoDelete, d.AutoDelete)
	}
	typ := d.typ()
	for _, a := range arguments {
		if slices.Contains(a.types, typ) && !d.deduplicatesAs(again, a.name) {
			if err := r.SameArgument(a.name, again.Arguments, d.Arguments); err != nil {
				return err
			}
		}
	}
	if again.typ() != typ {
		return r.Inequivalent(argType, again.typ(), typ)
	}
	return nil
}

// deduplicatesAs reports whether the argument is one of the deduplication plugin's,
// and again does not contradict d about it. The plugin compares none, so one
// program may declare the queue with them and another without.
func (d *Definition) deduplicatesAs(again *Definition, name string) bool {
	asked, given := again.Arguments.Get(name)
	if name != argDeduplication {
		return name == argCacheTTL && !given
	}
	current, _ := d.Arguments.Get(name)
	return !given || isOn(asked) == isOn(current)
}
