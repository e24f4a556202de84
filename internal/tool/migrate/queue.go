package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

const unlimited = math.MaxInt64

// The types of queue that need more care than a classic one.
const (
	quorum = "quorum"
	stream = "stream"
)

// queue is what an API says of a queue.
type queue struct {
	VHost, Name, Type string
	Exclusive         bool
	AutoDelete        bool  `json:"auto_delete"`
	Messages          *int  // nil while the queue is down
	Ready             int   `json:"messages_ready"`
	ReadyBytes        int64 `json:"message_bytes_ready"`
	Arguments         apiclient.Object
	Policy            any `json:"effective_policy_definition"` // an empty array if there is none
}

// listQueues returns the source's queues that are to be moved. Asked like this,
// RabbitMQ counts a classic queue's messages now. Its counts of the other types
// are seconds old either way.
func (m *mover) listQueues(ctx context.Context) (queues []queue, err error) {
	if err := m.From.Get(ctx, apiclient.Within("queues", m.VHost)+"?disable_stats=true&enable_queue_totals=true", &queues); err != nil {
		return nil, fmt.Errorf("listing the source's queues: %w", err)
	}
	return slices.DeleteFunc(queues, func(q queue) bool { return m.Queues != nil && !m.Queues.Match(q.Name) }), nil
}

// knownEmpty reports whether the listing alone shows that there is nothing to move.
func (q queue) knownEmpty() bool {
	return q.Type != quorum && q.Type != stream && q.Messages != nil && *q.Messages == 0
}

// settings returns a setting's value as an argument and in the policy.
func (q queue) settings(name string) []any {
	policy, _ := q.Policy.(map[string]any)
	return []any{q.Arguments["x-"+name], policy[name]}
}

// limit returns the lower of a limit's argument and its policy. A stream's are
// its retention, which the source has applied already.
func (q queue) limit(name string) int64 {
	lowest := int64(unlimited)
	for _, value := range q.settings(name) {
		number, _ := value.(json.Number)
		if n, err := number.Int64(); err == nil && q.Type != stream {
			lowest = min(lowest, n)
		}
	}
	return lowest
}

// consumeOnly reports whether the queue refuses basic.get.
func (q queue) consumeOnly() bool {
	return q.Type == stream || q.Type == quorum && q.Arguments["x-single-active-consumer"] == true
}
