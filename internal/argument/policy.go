package argument

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/field"
)

// policyKey is a key that a policy's definition may have.
type policyKey struct {
	name string
	// types take the key. As in RabbitMQ, a policy passes over a queue of any
	// other type altogether, and leaves it to the next policy that matches.
	types []Type
	// operator says that an operator policy may have the key too.
	operator bool
	check    func(field.Value) string
}

var policyKeys = []policyKey{
	{"alternate-exchange", everyType, false, shortText},
	{"consumer-timeout", everyType, false, atLeast(0)},
	{"dead-letter-exchange", queueTypes, false, shortText},
	{"dead-letter-routing-key", queueTypes, false, shortText},
	{"dead-letter-strategy", quorumOnly, false, oneOf("neither at-most-once nor at-least-once", "at-most-once", "at-least-once")},
	{"delivery-limit", queueTypes, true, Integer},
	{"expires", queueTypes, true, atLeast(1)},
	{FederationUpstream, everyType, false, text},
	{FederationPattern, everyType, false, regularExpression},
	{FederationSet, everyType, false, text},
	{"max-length", queueTypes, true, atLeast(0)},
	{"max-length-bytes", everyType, true, atLeast(0)},
	{"message-ttl", queueTypes, true, atLeast(0)},
	{"overflow", queueTypes, true, oneOf("none of drop-head, reject-publish and reject-publish-dlx", "drop-head", "reject-publish", "reject-publish-dlx")},

	{"max-age", streamOnly, false, age},

	{"cache-ttl", everyType, false, milliseconds(1)},
	{"deduplication-property", everyType, false, dedupProperty},
	{"delayed-retry-jitter", everyType, false, fraction},
	{"delayed-retry-max", everyType, true, atLeast(1)},
	{"delayed-retry-min", everyType, true, atLeast(1)},
	{"delayed-retry-multiplier", everyType, false, multiplier},
	{"delayed-retry-type", everyType, true, retryType},
	{"history-age", everyType, false, historyAge},
	{"history-bodies", everyType, false, boolean},
	{"history-headers", everyType, false, historyHeaders},
	{"history-max-bytes", everyType, true, historyBytes},
	{"message-deduplication", everyType, false, boolean},
	{"message-group-header", everyType, false, ShortName},
	{"message-group-hold", everyType, false, boolean},

	// The keys of RabbitMQ's deduplication plugin. All but the first are for exchanges.
	{argDeduplication, everyType, false, boolean},
	{"x-cache-persistence", everyType, false, oneOf("neither disk nor memory", "disk", "memory")},
	{"x-cache-size", everyType, false, atLeast(1)},
	{"x-cache-ttl", everyType, false, atLeast(1)},

	// These tune RabbitMQ's storage, placement and partitions, and have nothing to change here.
	{"consumer-disconnected-timeout", everyType, false, atLeast(0)},
	{"initial-cluster-size", streamOnly, false, atLeast(0)},
	{"max-in-memory-bytes", quorumOnly, true, atLeast(0)},
	{"max-in-memory-length", quorumOnly, true, atLeast(0)},
	{"queue-leader-locator", everyType, false, text},
	{"queue-master-locator", classicOnly, true, text},
	{"queue-mode", classicOnly, false, queueMode},
	{"queue-version", everyType, true, queueVersion},
	{"stream-filter-size-bytes", everyType, false, atLeast(0)},
	{"stream-max-segment-size-bytes", streamOnly, false, atLeast(0)},
	{"target-group-size", quorumOnly, true, atLeast(1)},
}

func shortText(v field.Value) string {
	if len(StringOf(v)) > 255 {
		return "longer than 255 bytes"
	}
	return text(v)
}

func findPolicyKey(name string) *policyKey {
	if i := slices.IndexFunc(policyKeys, func(k policyKey) bool { return k.name == name }); i >= 0 {
		return &policyKeys[i]
	}
	return nil
}

// ValidatePolicy checks the definition of a policy or an operator policy.
func ValidatePolicy(definition field.Table, operator bool) error {
	if len(definition) == 0 {
		return errors.New("no policy provided: the definition is empty")
	}
	for _, f := range definition {
		switch key := findPolicyKey(f.Name); {
		case key == nil:
			return fmt.Errorf("%q is not a recognised policy setting", f.Name)
		case operator && !key.operator:
			return fmt.Errorf("%q is not a recognised operator policy setting", f.Name)
		case key.check(f.Value) != "":
			return fmt.Errorf("'%v' is not a valid %s: %s", f.Value, f.Name, key.check(f.Value))
		}
	}
	// What a policy's key needs may come from an argument or another policy.
	if name, fault := (Settings{Policy: definition}).conflict(); fault != "" {
		return fmt.Errorf("invalid %s: %s", name, strings.ReplaceAll(fault, "x-", ""))
	}
	return checkFederation(definition)
}

// Takes reports whether a policy with this definition can apply to the type.
func (t Type) Takes(definition field.Table) bool {
	return !slices.ContainsFunc(definition, func(f field.Field) bool {
		key := findPolicyKey(f.Name)
		return key != nil && !slices.Contains(key.types, t)
	})
}

// Known reports whether the broker has queues of this type.
func (t Type) Known() bool { return slices.Contains(everyType, t) }

// MergePolicies returns the keys of a policy under an operator policy. Of two
// limits the stricter holds, and otherwise the operator's value.
func MergePolicies(policy, operator field.Table) field.Table {
	for _, f := range operator {
		v, _ := policy.Get(f.Name)
		own, _ := v.AsInt()
		imposed, _ := f.Value.AsInt()
		switch f.Name {
		case "overflow", "queue-master-locator", "queue-version", "delayed-retry-type":
			v = f.Value
		case "delayed-retry-min", "target-group-size":
			v = field.Int(max(own, imposed))
		default:
			v = stricter(v, f.Value)
		}
		policy = policy.With(f.Name, v)
	}
	return policy
}
