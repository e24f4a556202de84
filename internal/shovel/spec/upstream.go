package spec

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/field"
)

// Upstream is where federated exchanges and queues get their messages from.
type Upstream struct {
	Flow
	URIs []URI
	// Exchange and Queue are empty if they have the name of the federated one.
	Exchange, Queue, ConsumerTag string
	MaxHops                      int
	TrustUserID                  bool
	// QueueArguments are those of the queue that an exchange's link keeps at the upstream.
	QueueArguments field.Table
	// KeepQueue leaves that queue there when the link is removed.
	KeepQueue bool
}

// ParseUpstream reads the value of an upstream in a vhost. The keys of a Member go before its own.
func ParseUpstream(vhost string, value field.Value, member field.Table) (Upstream, error) {
	k := keysOf(value)
	k.table = slices.Concat(member, k.table)
	uris := k.uris("uri", vhost)
	u := k.upstream()
	u.URIs = uris
	return u, k.err()
}

func (k *keys) upstream() Upstream {
	u := Upstream{
		Flow: k.flow("prefetch-count"), Exchange: k.text("exchange"), Queue: k.text("queue"), ConsumerTag: k.text("consumer-tag"),
		MaxHops: int(k.number(1, math.MaxInt16, "max-hops")), TrustUserID: k.flag("trust-user-id"),
		KeepQueue: k.oneOf("resource-cleanup-mode", "default", "never") == "never",
	}
	if u.ReconnectDelay == 0 { // RabbitMQ would try again with no pause
		u.ReconnectDelay = time.Second
	}
	for _, key := range []string{"expires", "message-ttl"} {
		if ms := k.number(-1, math.MaxInt64, key); ms >= 0 {
			u.QueueArguments = u.QueueArguments.With("x-"+key, field.Int(ms))
		}
	}
	u.QueueArguments = u.QueueArguments.With(PurposeArgument, field.String("federation")).
		With("x-queue-type", field.String(k.oneOf("queue-type", "classic", "quorum")))
	// These tune RabbitMQ's link, and have nothing to change here.
	k.flag("bind-nowait")
	k.oneOf("channel-use-mode", "multiple", "single")
	return u
}

// PurposeArgument marks a queue or an exchange that a link has declared for its own use.
const PurposeArgument = "x-internal-purpose"

// Member is one upstream of a set, with the keys that the set changes.
type Member struct {
	Upstream string
	Keys     field.Table
}

// ParseSet reads the value of an upstream set.
func ParseSet(value field.Value) (members []Member, err error) {
	items, ok := value.AsArray()
	if !ok {
		return nil, errors.New(`the value must be an array such as [{"upstream": "NAME"}]`)
	}
	for i, item := range items {
		k := keysOf(item)
		name := k.text("upstream")
		if name == "" {
			k.failf("upstream is missing")
		}
		k.upstream()
		if err := k.err(); err != nil {
			return nil, fmt.Errorf("member %d: %w", i+1, err)
		}
		members = append(members, Member{name, k.table.Without("upstream")})
	}
	return members, nil
}
