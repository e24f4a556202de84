package definitions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// RabbitMQ stores some settings unchecked, and ignores those that it cannot use.
// So its exports hold what a declare would be refused for here. An import drops
// such a setting and says so. A fault that RabbitMQ finds too stays a fault.

var (
	// The settings of a group need each other, and a group may need an earlier one.
	uncheckedQueueArguments = [][]string{
		{"x-message-deduplication"}, {"x-cache-ttl"}, {"x-queue-leader-locator"}, {"x-queue-mode"},
		{"x-delayed-retry-type", "x-delayed-retry-min", "x-delayed-retry-max"},
	}
	uncheckedPolicyKeys        = [][]string{{"delayed-retry-type", "delayed-retry-min", "delayed-retry-max"}}
	uncheckedExchangeArguments = [][]string{{"alternate-exchange"}}

	// foreignPolicyPrefixes tell the key of a feature that RabbitMQ or a plugin has,
	// or once had, from a mistyped one.
	foreignPolicyPrefixes = []string{"ha-", "shard", "routing-key"}
)

// part returns t without the fields that match, and those fields.
func part(t field.Table, matches func(name string) bool) (rest, matching field.Table) {
	for _, f := range t {
		if matches(f.Name) {
			matching = append(matching, f)
		} else {
			rest = append(rest, f)
		}
	}
	return rest, matching
}

func namesOf(t field.Table) (names []string) {
	for _, f := range t {
		names = append(names, f.Name)
	}
	return names
}

// dropFaulty returns t without the groups that check refuses, and names them with
// their faults. If that would not be enough it drops nothing.
func dropFaulty(t field.Table, groups [][]string, check func(field.Table) error) (kept field.Table, dropped []string) {
	kept, suspects := part(t, func(name string) bool {
		return slices.ContainsFunc(groups, func(group []string) bool { return slices.Contains(group, name) })
	})
	if len(suspects) == 0 || check(t) == nil || (len(kept) > 0 && check(kept) != nil) {
		return t, nil
	}
	for _, group := range groups {
		_, fields := part(suspects, func(name string) bool { return slices.Contains(group, name) })
		if len(fields) == 0 {
			continue
		}
		if err := check(slices.Concat(kept, fields)); err != nil {
			dropped = append(dropped, fmt.Sprintf("%s (%s)", strings.Join(namesOf(fields), ", "), reply.From(err).Detail))
		} else {
			kept = append(kept, fields...)
		}
	}
	return kept, dropped
}

func usablePolicy(p vhost.Policy) (kept field.Table, dropped []string) {
	kept, foreign := part(p.Definition, func(name string) bool {
		return slices.ContainsFunc(foreignPolicyPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
	kept, faulty := dropFaulty(kept, uncheckedPolicyKeys, func(t field.Table) error { return argument.ValidatePolicy(t, p.Operator) })
	return kept, append(namesOf(foreign), faulty...)
}

func usableExchangeArguments(def exchange.Definition) (kept field.Table, dropped []string) {
	return dropFaulty(def.Arguments, uncheckedExchangeArguments, func(t field.Table) error {
		def.Arguments = t
		return exchange.ValidateDefinition(def)
	})
}

// usableQueueArguments takes the default type of the queue's vhost, if that is known.
func usableQueueArguments(def queue.Definition, otherwise queue.Type, fromVersion3 bool) (kept field.Table, dropped []string) {
	typ := def.DeclaredType()
	if _, named := def.Arguments.Get(argType); !named || typ == "undefined" {
		typ = queue.Classic
		if def.Durable && !def.AutoDelete {
			typ = cmp.Or(otherwise, typ)
		}
	}
	kept = def.Arguments
	if fromVersion3 && typ.Known() {
		var foreign field.Table
		// A classic queue ignored a delivery limit there, and here it would drop messages.
		kept, foreign = part(kept, func(name string) bool {
			return typ.RefusesArgument(name) || (typ == queue.Classic && name == "x-delivery-limit")
		})
		for _, name := range namesOf(foreign) {
			dropped = append(dropped, fmt.Sprintf("%s (RabbitMQ ignored it on a %s queue)", name, typ))
		}
	}
	kept, faulty := dropFaulty(kept, uncheckedQueueArguments, func(t field.Table) error {
		def.Arguments = t.With(argType, field.String(string(typ)))
		return def.Validate()
	})
	return kept, append(dropped, faulty...)
}
