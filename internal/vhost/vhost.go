package vhost

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

type (
	// Exchange is an exchange of a vhost.
	Exchange = exchange.Exchange[*queue.Queue]
	// Binding is a binding of a vhost. Its ID is 0 unless it is stored.
	Binding = exchange.Binding[*queue.Queue]

	destination = exchange.Destination[*queue.Queue]
	router      = exchange.Router[*queue.Queue]
)

// Metadata is what an operator has said about a vhost.
type Metadata struct {
	Description string
	Tags        []string
	// DefaultQueueType is for durable queues that name no type; empty is classic.
	DefaultQueueType queue.Type
	// Protected keeps the vhost from being deleted.
	Protected bool
	// Limits holds MaxConnections and MaxQueues. It is replaced, never changed.
	Limits map[string]int64
}

// VHost is a virtual host: a name space of exchanges and queues.
type VHost struct {
	Name     string
	id       uint64
	registry *Registry
	tenant   *quota.Tenant
	routers  sync.Pool    // of *router, for dead letters
	judged   atomic.Int64 // by those

	// exchangeDeletes tells publishers that the exchange they checked may be gone.
	exchangeDeletes atomic.Uint64

	revision atomic.Uint64 // see components.go

	sweeping   atomic.Bool // see sweep.go; written under mu
	sweepTimer clock.Timer

	traced atomic.Bool // tracing is on, and somebody is bound for it

	traffic     Meter
	meters      sync.Map // *Exchange to *Meter, for those that were published to
	unroutables unroutables
	mqtt        mqttState
	departed    ClientCounts // of closed sessions; guarded by the registry's mutex
	applying    sync.Mutex   // held, outside the gate, while policies are applied
	replaying   sync.Mutex   // held, outside the gate, for each step of a replay
	sifting     sync.Mutex   // held, inside the gate, while messages pass deduplicating exchanges

	mu         sync.RWMutex // guards the rest, and the sessions' exclusive queues
	metadata   Metadata
	exchanges  *exchange.Table[*queue.Queue]
	queues     map[string]*queue.Queue
	owners     map[uint64]*Access // of exclusive queues, by id
	policies   Policies
	components map[componentKey]*ComponentParameter
	wereBound  []*Exchange // auto-delete ones, while the topology is read
	succession succession
	retired    queue.Counters // of deleted queues
	churn      QueueChurn
	removals   int // of queues, exchanges and bindings; it measures out steps
	tracing    bool
	deleted    bool
}

// newVHost registers a vhost with its built-in exchanges, which are not stored.
func (r *Registry) newVHost(id uint64, name string, m Metadata) *VHost {
	v := &VHost{Name: name, id: id, registry: r, metadata: m, queues: map[string]*queue.Queue{}, owners: map[uint64]*Access{}}
	v.tenant, v.sweepTimer.Fire = r.quota.NewTenant(), v.sweep
	v.routers.New = func() any { return new(router) }
	v.exchanges = exchange.NewTable(func(name string) (*queue.Queue, bool) {
		q, ok := v.queues[name]
		return q, ok
	}, func(q *queue.Queue) string { return q.Name })
	v.exchanges.Now = r.Env.Clock.Now

	for _, def := range builtInExchanges(name) {
		def.Durable = true
		_, _ = v.exchanges.Add(def) // valid, and the table is empty
		v.tenant.Add(quota.Topology, exchangeCost(&def))
	}
	if name == r.config.EventVHost {
		v.addEventExchange()
	}
	v.openMQTT()
	r.vhosts[name] = v
	return v
}

func builtInExchanges(name string) []exchange.Definition {
	builtIn := []exchange.Definition{
		{Name: "amq.direct", Type: "direct"},
		{Name: "amq.fanout", Type: "fanout"},
		{Name: "amq.headers", Type: "headers"},
		{Name: "amq.match", Type: "headers"},
		{Name: "amq.topic", Type: "topic"},
		{Name: TraceExchange, Type: "topic", Internal: true},
	}
	if name == "/" {
		builtIn = append(builtIn, exchange.Definition{Name: "amq.rabbitmq.log", Type: "topic", Internal: true})
	}
	return builtIn
}

func (v *VHost) committer() *commit.Committer { return v.registry.Env.Committer }

func (v *VHost) errDeleted() error {
	return reply.ConnectionForced.Errorf("vhost '%s' is deleted", v.Name)
}

// Metadata returns the vhost's metadata.
func (v *VHost) Metadata() Metadata {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.metadata
}

// Queue returns the named queue, or nil.
func (v *VHost) Queue(name string) *queue.Queue {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.queues[name]
}

// Queues returns the queues by name, without those behind direct reply-to.
func (v *VHost) Queues() []*queue.Queue {
	v.mu.RLock()
	queues := make([]*queue.Queue, 0, len(v.queues))
	for name, q := range v.queues {
		if !isReplyAddress(name) {
			queues = append(queues, q)
		}
	}
	v.mu.RUnlock()
	slices.SortFunc(queues, func(a, b *queue.Queue) int { return strings.Compare(a.Name, b.Name) })
	return queues
}

func (v *VHost) delete(op *queue.Op) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.deleted = true
	for _, p := range v.components {
		v.deleteComponent(p)
	}
	v.deleteMQTT()
	for _, q := range v.queues {
		_, _ = v.deleteQueue(op, q, queue.Condition{}) // with no condition it cannot fail
	}
	for _, x := range slices.Collect(v.exchanges.All()) {
		v.forget(op, v.exchanges.Delete(x))
	}
	for v.exchanges.Sweeping() {
		v.forget(op, v.exchanges.Sweep())
	}
	for _, p := range v.policies {
		v.unput(commit.KindPolicy, p.id)
	}
	v.committer().Delete(commit.KindVHost.Key(v.id))
}

// Reaches reports whether a message would be routed to the named queue now.
func (v *VHost) Reaches(m message.Message, name string) bool {
	if m.Exchange() == "" && !m.HasExtraKeys() {
		return m.RoutingKey() == name
	}
	return slices.ContainsFunc((*host)(v).Route(m.Exchange(), m, nil), func(q *queue.Queue) bool { return q.Name == name })
}

// host is a VHost as its queues see it.
type host VHost

func (h *host) Route(exchange string, m message.Message, into []*queue.Queue) []*queue.Queue {
	return h.Sift(exchange, m, into, nil)
}

func (h *host) Sift(exchange string, m message.Message, into []*queue.Queue, passes func(cache *queue.Queue) bool) []*queue.Queue {
	h.mu.RLock()
	defer h.mu.RUnlock()
	x := h.exchanges.Get(exchange)
	if x == nil {
		return into
	}
	r := h.routers.Get().(*router)
	defer h.release(r)
	if passes != nil {
		return append(into, r.Sift(h.exchanges, x, m, passes)...)
	}
	return append(into, r.Route(h.exchanges, x, m)...)
}

func (h *host) release(r *router) {
	if work := r.Judged(); work > 0 {
		h.judged.Add(work)
	}
	h.routers.Put(r)
}

func (h *host) Judged() int64 { return h.judged.Load() }

func (h *host) Tenant() *quota.Tenant { return h.tenant }

func (h *host) Expire(op *queue.Op, q *queue.Queue) {
	(*VHost)(h).deleteQueueIf(op, q, queue.Condition{IfExpired: true})
}
