package management

import (
	"slices"
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// idleAfter is how long a queue is left alone before it shows idle_since.
const idleAfter = time.Second

// queueScope is what the queues of one answer share.
type queueScope struct {
	*Server
	policies       map[string]session.Policies // by vhost
	nodes, running []string
	// brief leaves out what RabbitMQ's short list does, unless it is asked for by name.
	brief bool
}

func (s *Server) newQueueScope(vhosts []*session.VHost) *queueScope {
	scope := &queueScope{Server: s, policies: map[string]session.Policies{}}
	for _, v := range vhosts {
		scope.policies[v.Name] = v.Policies()
	}
	for _, m := range s.members() {
		scope.nodes = append(scope.nodes, m.Name)
		if m.Running {
			scope.running = append(scope.running, m.Name)
		}
	}
	return scope
}

// once is a value that is found at its first use.
type once[T any] struct {
	value T
	found bool
}

func (o *once[T]) get(find func() T) *T {
	if !o.found {
		o.value, o.found = find(), true
	}
	return &o.value
}

// queueView is a queue as a computed object. There may be a hundred thousand in a list,
// so sorting them by one member, or showing two, works out no other.
type queueView struct {
	*session.Queue
	scope *queueScope

	statsOnce   once[session.QueueStats]
	detailsOnce once[session.QueueDetails]
	appliedOnce once[session.Applied]
	ratedOnce   once[rated]
}

func (v *queueView) stats() *session.QueueStats     { return v.statsOnce.get(v.Stats) }
func (v *queueView) details() *session.QueueDetails { return v.detailsOnce.get(v.Details) }

func (v *queueView) applied() *session.Applied {
	return v.appliedOnce.get(func() session.Applied { return v.scope.policies[v.VHost].ForQueue(v.Name, v.Type) })
}

func (v *queueView) rated() *rated {
	return v.ratedOnce.get(func() rated { return v.scope.recorder.ofQueue(v.Queue).rated(queueCounts(v.stats()), depths) })
}

func (v *queueView) member(name string) (value, bool) {
	i, known := queueMemberIndex[name]
	if !known {
		return nil, false
	}
	return queueMembers[i].of(v)
}

func (v *queueView) members(yield func(string, value) bool) {
	for i := range queueMembers {
		if v.scope.brief && queueMembers[i].name == "garbage_collection" {
			continue
		}
		if shown, ok := queueMembers[i].of(v); ok && !yield(queueMembers[i].name, shown) {
			return
		}
	}
}

// queueMember is one member of a queue's object.
type queueMember struct {
	name string
	// types have the member; nil is all.
	types []argument.Type
	// find may return omitted.
	find func(*queueView) value
}

type omitted struct{}

func (m *queueMember) of(v *queueView) (value, bool) {
	if m.types != nil && !slices.Contains(m.types, v.Type) {
		return nil, false
	}
	found := m.find(v)
	_, omit := found.(omitted)
	return found, !omit
}

func always(v value) func(*queueView) value { return func(*queueView) value { return v } }

var (
	classic    = []argument.Type{argument.Classic}
	quorum     = []argument.Type{argument.Quorum}
	stream     = []argument.Type{argument.Stream}
	notStream  = []argument.Type{argument.Classic, argument.Quorum}
	replicated = []argument.Type{argument.Quorum, argument.Stream}
)

var queueMembers = []queueMember{
	{"name", nil, func(v *queueView) value { return v.Name }},
	{"vhost", nil, func(v *queueView) value { return v.VHost }},
	{"type", nil, func(v *queueView) value { return string(v.Type) }},
	{"durable", nil, func(v *queueView) value { return v.Durable }},
	{"auto_delete", nil, func(v *queueView) value { return v.AutoDelete }},
	{"exclusive", nil, func(v *queueView) value { return v.Owner != 0 }},
	{"arguments", nil, func(v *queueView) value { return definitions.QueueArguments(v.Queue) }},
	{"internal", nil, always(false)},
	{"internal_owner", nil, always(false)},
	{"state", nil, always("running")},
	{"idle_since", classic, (*queueView).idleSince},
	{"node", nil, func(v *queueView) value { return v.scope.config.NodeName }},
	{"leader", replicated, func(v *queueView) value { return v.scope.config.NodeName }},
	{"members", replicated, func(v *queueView) value { return v.scope.nodes }},
	{"online", replicated, func(v *queueView) value { return v.scope.running }},

	{"policy", nil, func(v *queueView) value { return orNull(v.applied().Policy) }},
	{"operator_policy", nil, func(v *queueView) value { return orNull(v.applied().OperatorPolicy) }},
	{"effective_policy_definition", nil, func(v *queueView) value { return definitions.TableMap(v.applied().Definition) }},
	{"delivery_limit", nil, (*queueView).deliveryLimit},

	{"consumers", nil, func(v *queueView) value { return v.stats().Consumers }},
	{"readers", stream, func(v *queueView) value { return object{v.scope.config.NodeName: v.stats().Consumers} }},
	{"consumer_capacity", notStream, (*queueView).consumerCapacity},
	{"consumer_utilisation", notStream, (*queueView).consumerCapacity},
	{"exclusive_consumer_tag", classic, func(v *queueView) value { return tagOrNull(v.details().Exclusive) }},
	{"single_active_consumer_tag", notStream, func(v *queueView) value { return tagOrNull(v.details().SingleActive) }},

	{"messages", nil, func(v *queueView) value { return depthCounts(v.stats())[0].value }},
	{"messages_details", nil, func(v *queueView) value { return v.rated().changes[0] }},
	{"messages_ready", nil, func(v *queueView) value { return v.stats().Ready }},
	{"messages_ready_details", nil, func(v *queueView) value { return v.rated().changes[1] }},
	{"messages_unacknowledged", nil, func(v *queueView) value { return depthCounts(v.stats())[2].value }},
	{"messages_unacknowledged_details", nil, func(v *queueView) value { return v.rated().changes[2] }},
	{"messages_retrying", nil, func(v *queueView) value { return v.stats().Scheduled }},
	{"messages_waiting_for_key", nil, func(v *queueView) value { return v.stats().WaitingForKey }},
	{"held_keys", notStream, func(v *queueView) value { return v.stats().HeldKeys }},
	{"messages_waiting_for_room", nil, func(v *queueView) value { return v.stats().Moving }},
	{"history_bytes", notStream, (*queueView).historyBytes},
	{"messages_ready_high", quorum, func(v *queueView) value { return v.details().HighPriority }},
	{"messages_ready_returned", quorum, func(v *queueView) value { return v.details().Returned }},
	{"messages_ready_normal", quorum, func(v *queueView) value {
		return max(v.stats().Ready-v.details().HighPriority-v.details().Returned, 0)
	}},
	{"messages_dlx", quorum, func(v *queueView) value { return v.stats().Parked }},
	{"message_bytes_dlx", quorum, func(v *queueView) value { return v.details().ParkedBytes }},
	{"message_bytes", nil, func(v *queueView) value { return v.stats().ReadyBytes + v.stats().UnackedBytes }},
	{"message_bytes_ready", nil, func(v *queueView) value { return v.stats().ReadyBytes }},
	{"message_bytes_unacknowledged", nil, func(v *queueView) value { return v.stats().UnackedBytes }},
	{"first_offset", stream, func(v *queueView) value { return v.stats().FirstOffset }},
	{"next_offset", stream, func(v *queueView) value { return v.stats().NextOffset }},
	{"oldest_message_age_ms", nil, func(v *queueView) value { return v.scope.oldestAge(v.Queue, v.stats()).Milliseconds() }},
	{"head_message_timestamp", classic, func(v *queueView) value {
		return v.scope.headTimestamp(v.Queue, v.stats(), v.details().HighPriority)
	}},
	{"message_stats", nil, func(v *queueView) value {
		_, flows := v.rated().cut(depths)
		return flows
	}},

	{"memory", nil, func(v *queueView) value { return v.details().Resident }},
	{"messages_persistent", notStream, func(v *queueView) value { return v.details().Durable }},
	{"message_bytes_persistent", notStream, func(v *queueView) value { return v.details().DurableBytes }},
	{"messages_ram", notStream, func(v *queueView) value { return v.details().UnreadInMemory + v.details().TakenInMemory }},
	{"messages_ready_ram", classic, func(v *queueView) value { return v.details().UnreadInMemory }},
	{"messages_unacknowledged_ram", classic, func(v *queueView) value { return min(v.details().TakenInMemory, v.stats().Unacked) }},
	{"message_bytes_ram", notStream, func(v *queueView) value { return v.details().InMemoryBytes }},
	{"messages_paged_out", classic, func(v *queueView) value { return v.details().Spilled }},
	{"message_bytes_paged_out", classic, func(v *queueView) value { return v.details().SpilledBytes }},

	// These are about RabbitMQ's processes and files.
	{"reductions", nil, always(0)},
	{"reductions_details", nil, always(rate(0))},
	{"garbage_collection", nil, always(noGarbageCollection)},
	{"storage_version", classic, always(0)},
	{"open_files", quorum, func(v *queueView) value { return object{v.scope.config.NodeName: 0} }},
	{"segments", stream, always(0)},
}

var queueMemberIndex = func() map[string]int {
	index := map[string]int{}
	for i, m := range queueMembers {
		index[m.name] = i
	}
	return index
}()

// noGarbageCollection stands for the settings of an Erlang process.
var noGarbageCollection = object{"fullsweep_after": 0, "max_heap_size": 0, "min_bin_vheap_size": 0, "min_heap_size": 0, "minor_gcs": 0}

func orNull(name string) value {
	if name == "" {
		return nil
	}
	return name
}

func tagOrNull(c *session.Subscription) value {
	if c == nil {
		return nil
	}
	return definitions.Text(c.Tag)
}

func (v *queueView) idleSince() value {
	changed := v.details().Changed
	if v.scope.admin.Now().Sub(changed) < idleAfter {
		return omitted{}
	}
	return changed.Std().UTC().Format("2006-01-02T15:04:05.000-07:00")
}

func (v *queueView) deliveryLimit() value {
	switch limit := v.details().DeliveryLimit; {
	case limit >= 0:
		return limit
	case v.Type == argument.Quorum:
		return "unlimited"
	}
	return omitted{}
}

// consumerCapacity is RabbitMQ's share of the time in which the queue could
// deliver at once, for the present moment. With no consumer that is an integer.
func (v *queueView) consumerCapacity() value {
	if v.stats().Consumers == 0 {
		return 0
	}
	return oneIf(v.details().Receptive)
}
