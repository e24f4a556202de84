package argument

import (
	"errors"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/pattern"
)

// The policy keys that federate an exchange or a queue.
const (
	FederationUpstream = "federation-upstream"
	FederationSet      = "federation-upstream-set"
	FederationPattern  = "federation-upstream-pattern"
)

func regularExpression(v field.Value) string {
	if _, err := pattern.Compile(StringOf(v)); err != nil {
		return err.Error()
	}
	return text(v)
}

func checkFederation(definition field.Table) error {
	keys := 0
	for _, name := range []string{FederationUpstream, FederationSet, FederationPattern} {
		if _, present := definition.Get(name); present {
			keys++
		}
	}
	if keys > 1 {
		return errors.New("cannot specify " + FederationUpstream + ", " + FederationSet + " or " + FederationPattern + " together")
	}
	return nil
}
