package session

import (
	"context"
	"encoding/json"
	"io"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/backup"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/vhost"
)

// Admin is the broker as an operator's API uses it: lists, counts and administration. It
// checks no permission, which is left to that API. Nothing that it hands out can publish,
// consume or declare, for which there is Request. A change is synced when its call returns.
type Admin struct {
	Users    Users
	config   *Config
	registry *vhost.Registry
	by       string // see As
}

// Users is the users, to be read.
type Users interface {
	// Get returns the named user, or nil.
	Get(name string) *auth.User
	All() []*auth.User
	// Version changes with any user.
	Version() uint64
}

// Admin returns the broker's administration.
func (b *Broker) Admin() *Admin {
	return &Admin{Users: b.config.Registry.Users, config: &b.config, registry: b.config.Registry}
}

// VHost returns the named vhost, or nil.
func (a *Admin) VHost(name string) *VHost { return (*VHost)(a.registry.VHost(name)) }

// VHosts returns the vhosts by name.
func (a *Admin) VHosts() []*VHost {
	return each(a.registry.VHosts(), func(v *vhost.VHost) *VHost { return (*VHost)(v) })
}

func each[From, To any](all []From, convert func(From) To) []To {
	converted := make([]To, len(all))
	for i, one := range all {
		converted[i] = convert(one)
	}
	return converted
}

// Parameters returns the global parameters by name.
func (a *Admin) Parameters() map[string]json.RawMessage { return a.registry.Parameters() }

// ClusterName returns the name that is told to clients.
func (a *Admin) ClusterName() string { return a.registry.ClusterName() }

// Now returns the broker's time.
func (a *Admin) Now() clock.Time { return a.registry.Env.Clock.Now() }

// Alarm returns why publishers are blocked, or nothing.
func (a *Admin) Alarm() string { return a.registry.Alarm() }

// Alarms returns the raised alarms by source.
func (a *Admin) Alarms() map[string]string { return a.registry.Alarms() }

// Sync returns once all that has been done so far is on disk.
func (a *Admin) Sync() error { return a.registry.Env.Committer.Flush() }

// Backup writes all that is on disk to w.
func (a *Admin) Backup(ctx context.Context, w io.Writer) error {
	return backup.Write(ctx, w, a.registry.Env.Committer.Store())
}

// LastCommit returns the number of the newest commit.
func (a *Admin) LastCommit() uint64 { return a.registry.Env.Committer.Store().Last() }

// Totals sums all vhosts, with the counters of deleted ones.
func (a *Admin) Totals() Totals { return a.registry.Totals() }

// ClientCounts returns what clients have done since the start, in each vhost and in all,
// deleted ones included.
func (a *Admin) ClientCounts() (byVHost map[*VHost]ClientCounts, all ClientCounts) {
	counts, all := a.registry.ClientCounts()
	byVHost = make(map[*VHost]ClientCounts, len(counts))
	for v, n := range counts {
		byVHost[(*VHost)(v)] = n
	}
	return byVHost, all
}

// Damaged returns how many times stored data was found damaged since the start.
func (a *Admin) Damaged() int64 { return a.registry.Damaged() }

// WaitingForRoom returns how many queues have work that waits for room on the disk.
func (a *Admin) WaitingForRoom() int { return int(a.registry.Env.Committer.Waiting()) }

// MessageBytes returns the memory that messages take.
func (a *Admin) MessageBytes() int64 { return a.registry.Env.Blocks.Resident() }

// Share is how much is taken of one of the parts into which the broker divides its
// memory and disk. A limit of 0 is none.
type Share struct {
	Name        string
	Used, Limit int64
}

// Shares returns all the parts.
func (a *Admin) Shares() []Share {
	q, in, out := a.registry.Quota(), a.config.Incoming, a.config.Outgoing
	retained, retainedLimit := a.registry.Retained()
	return []Share{
		{"topology", q.Used(quota.Topology), q.Limit(quota.Topology)},
		{"retained", retained, retainedLimit},
		{"clients", q.Used(quota.Clients), q.Limit(quota.Clients)},
		{"messages", a.MessageBytes(), a.registry.Env.Blocks.Budget()},
		{"incoming", in.Used(), in.Limit()},
		{"outgoing", out.Used(), out.Limit()},
	}
}
