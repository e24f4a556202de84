// Package quota owns the limits on what clients make and keep: queues, exchanges,
// bindings and consumer groups, and connections, channels and consumers. None of
// these can be paged out, so each is counted at no less than the memory that it keeps.
package quota

import (
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
)

// Kind says which limit an object counts against.
type Kind uint8

const (
	// Topology is queues, exchanges, bindings and consumer groups.
	Topology Kind = iota
	// Clients is connections, channels and consumers. They may use what the
	// topology leaves, and have room of their own, so queues can always be drained.
	Clients
)

// What each object counts for, without its names and arguments. A test in integration/footprint
// holds these to the live heap and stacks.
const (
	QueueBytes      = 2048             // without the parts that it makes when it needs them
	ReaderBytes     = QueueBytes + 512 // of a stream
	ExchangeBytes   = 1280
	BindingBytes    = 768
	WordBytes       = 160 // of a binding key
	ConsumerBytes   = 640
	ChannelBytes    = 1152
	ConnectionBytes = 22 << 10
	TLSBytes        = 48 << 10 // beside the connection's, and mostly a buffer for the largest record
	WebSocketBytes  = 20 << 10 // likewise beside it
)

// Size returns what an object's arguments and names count for.
func Size(arguments field.Table, names ...string) (bytes int64) {
	for _, name := range names {
		bytes += int64(len(name))
	}
	for _, f := range arguments {
		bytes += int64(len(f.Name)) + valueSize(f.Value)
	}
	return bytes
}

func valueSize(v field.Value) int64 {
	const fieldBytes = 96
	text, _ := v.AsString()
	table, _ := v.AsTable()
	values, _ := v.AsArray()
	bytes := fieldBytes + Size(table, text)
	for _, element := range values {
		bytes += valueSize(element)
	}
	return bytes
}

// NoRoom returns the refusal of a definition that the budget has no room for. what
// completes "cannot …".
func NoRoom(what string, cause error) error {
	return reply.PreconditionFailed.Errorf("cannot %s: %v", what, cause)
}

// MemorySource is the Source of a limit that a higher memory limit raises.
const MemorySource = "the memory limit, which --memory-limit sets"

// Limits are in bytes. 0 is no limit.
type Limits struct {
	Topology int64
	// Total is for both kinds together.
	Total int64
	// Source says what Topology follows from, for a refusal.
	Source string
}

// Quota is one broker's count.
type Quota struct {
	limits Limits
	used   [2]atomic.Int64
}

// New returns a quota with nothing counted.
func New(limits Limits) *Quota { return &Quota{limits: limits} }

// Used returns what the objects of a kind count for.
func (q *Quota) Used(k Kind) int64 { return q.used[k].Load() }

// Limit returns how far Used may go, or 0.
func (q *Quota) Limit(k Kind) int64 {
	if k == Topology || q.limits.Total == 0 {
		return q.limits.Topology
	}
	return q.limits.Total - min(q.Used(Topology), q.limits.Topology)
}

// Tenant is one vhost's part of a quota.
type Tenant struct {
	quota *Quota
	used  [2]atomic.Int64
}

// NewTenant returns a part with nothing counted.
func (q *Quota) NewTenant() *Tenant { return &Tenant{quota: q} }

// Client is one session's standing with a quota. One goroutine uses it.
type Client struct {
	tenant *Tenant
	asked  [2]int64 // since the quota was last under half full
}

// NewClient returns a client that has asked for nothing.
func (t *Tenant) NewClient() Client { return Client{tenant: t} }

// Check refuses objects that would pass the limit. what completes "cannot …". Those
// who have taken it all must not stop the others, so a client that asks for much is
// refused a little early, and a vhost that has little may go a little further.
func (c *Client) Check(k Kind, bytes int64, what string) error {
	q := c.tenant.quota
	limit := q.Limit(k)
	if q.Used(k) < limit/2 {
		c.asked[k] = 0
	}
	c.asked[k] += bytes
	room := limit
	switch {
	case c.tenant.used[k].Load()+bytes <= limit/64:
		room += limit / 16
	case c.asked[k] > limit/64:
		room -= limit / 16
	}
	if limit == 0 || q.Used(k)+bytes <= room {
		return nil
	}
	objects, source := "queues, exchanges, bindings and consumer groups", q.limits.Source
	if k == Clients {
		objects, source = "connections, channels and consumers", MemorySource
	}
	return reply.PreconditionFailed.Errorf("cannot %s: the broker's limit of %s for %s is reached; it follows from %s",
		what, humanize.IBytes(uint64(limit)), objects, source)
}

// Add counts objects that have come, or with a negative size gone. It never
// refuses: what is stored has to open whatever the limits are now.
func (t *Tenant) Add(k Kind, bytes int64) {
	t.used[k].Add(bytes)
	t.quota.used[k].Add(bytes)
}
