// Package vhost owns the broker's topology: the
// virtual hosts with their exchanges, queues, bindings and policies. A session
// reaches them through an Access, which checks its user's permissions.
//
// Package commit has the lock order.
package vhost

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// Config is what a Registry is made from.
type Config struct {
	Committer *commit.Committer
	Clock     *clock.Clock
	Logger    zerolog.Logger
	Tuning    blocklog.Tuning
	// Seed is used only by a store that has never been started.
	Seed Seed
	// Import, if not nil, adds definitions once the stored ones are read. For a store that
	// has never been started it is given the seed, and has to make that too.
	Import func(*Registry, *Seed) error
	// Replicated says that the store is a cluster's, in which sessions outlast the broker.
	Replicated bool
	// MaxMessageSize is the largest body that is accepted.
	MaxMessageSize int64
	// TransactionBytes is the most that a transaction may cost once routed; 0 is no limit.
	TransactionBytes int64
	Quota            quota.Limits
	// MaxConnections is for all vhosts together; 0 is no limit.
	MaxConnections int
	// DefaultQueueType is given to a vhost that is created or imported with none.
	DefaultQueueType queue.Type
	// ClusterName holds until the parameter of that name is set.
	ClusterName string
	// NodeName is for events and traces; the default is HostName.
	NodeName string
	// EventVHost, if set, has EventExchange in place of the seed's vhost, for all who may read it.
	EventVHost string
}

// Seed is the first vhost and its user.
type Seed struct {
	VHost, User, Password string
	// Tags and Permission are the user's. With nil it is an administrator who may do everything.
	Tags       []string
	Permission *auth.Permission
	// YieldToDefinitions creates neither of the two if there are definitions.
	YieldToDefinitions bool
}

// Fill gives the user its password and rights.
func (s *Seed) Fill(u *auth.User) {
	u.Password, u.Tags = auth.HashPassword(s.Password), s.Tags
	if s.Tags == nil {
		u.Tags = []string{auth.Administrator}
	}
	u.Permissions[s.VHost] = *cmp.Or(s.Permission, new(auth.FullPermission()))
}

// Registry is all the vhosts and users of one broker.
type Registry struct {
	Env     *queue.Env
	Users   *auth.Users
	config  Config
	ids     ids
	leaders leaders
	quota   *quota.Quota
	revised chan struct{} // see components.go

	alarm         atomic.Pointer[string]
	damaged       atomic.Int64
	sessionIDs    atomic.Uint64
	retainedBytes atomic.Int64
	trackers      trackers
	admitting     sync.Mutex // held from counting a user's channels to adding one

	published      [len(Protocols)]publishMeter
	traces, events notifier
	started        atomic.Bool           // nothing is traced or emitted before
	watching       atomic.Pointer[VHost] // of EventExchange, while that has a binding

	mu            sync.RWMutex // guards the rest
	vhosts        map[string]*VHost
	sessions      map[*Access]struct{}
	alarms        map[string]string // by source
	parameters    map[string]json.RawMessage
	logins        map[string][]byte // until the console takes them
	retired       Totals            // the counters of deleted vhosts
	departed      ClientCounts      // of closed sessions
	departedFlows [len(Protocols)]Flow
}

// Open rebuilds the broker's state from the committer's store. It returns once
// messages may be delivered.
func Open(config Config) (*Registry, error) {
	config.TransactionBytes = cmp.Or(config.TransactionBytes, math.MaxInt64)
	config.NodeName = cmp.Or(config.NodeName, HostName())
	importAtStart := config.Import
	config.Import = nil // or the registry would keep the definitions in memory
	r := &Registry{
		config: config, quota: quota.New(config.Quota), revised: make(chan struct{}, 1),
		vhosts: map[string]*VHost{}, sessions: map[*Access]struct{}{}, alarms: map[string]string{},
	}
	r.traces.registry, r.events.registry = r, r
	blocks, err := blocklog.Recover(config.Committer, config.Logger, config.Tuning)
	if err != nil {
		return nil, err
	}
	histories, err := history.Recover(config.Committer, config.Clock, config.Logger)
	if err != nil {
		return nil, err
	}
	r.Env = &queue.Env{Committer: config.Committer, Clock: config.Clock, Blocks: blocks, History: histories, NewID: r.ids.next}
	if r.Users, err = auth.Load(config.Committer, r.reportDamage); err != nil {
		return nil, err
	}
	fresh := config.Committer.Store().Last() == 0

	op := r.begin()
	err = errors.Join(r.loadParameters(), r.load(op))
	if err == nil && fresh && importAtStart == nil {
		err = r.seed(config.Seed)
	}
	op.End()
	if err == nil && importAtStart != nil {
		var seed *Seed
		if fresh {
			seed = &config.Seed
		}
		err = importAtStart(r, seed)
	}
	if err != nil {
		return nil, err
	}
	histories.Start(r.damaged.Load() > 0)
	r.ApplyPolicies()
	err = blocks.Start()
	r.startNotices()
	return r, err
}

// ApplyPolicies brings all queues and exchanges up to date with their policies, in steps.
func (r *Registry) ApplyPolicies() {
	for _, v := range r.VHosts() {
		if len(v.Policies()) > 0 {
			v.applyPolicies()
		}
	}
}

func (r *Registry) seed(s Seed) error {
	r.addVHost(s.VHost, Metadata{DefaultQueueType: r.config.DefaultQueueType})
	return r.Users.Update(s.User, func(u *auth.User, _ bool) error {
		s.Fill(u)
		return nil
	})
}

func (r *Registry) begin() *queue.Op {
	op := &queue.Op{Env: r.Env}
	op.Begin()
	return op
}

// durably runs change as one operation, and returns once it is synced.
func (r *Registry) durably(change func(*queue.Op) error) error {
	op := r.begin()
	err := change(op)
	op.End()
	if err != nil {
		return err
	}
	return r.Env.Committer.Flush()
}

// Stop records a clean stop with the committer's next batch. Deliveries have been
// stopped and every session is closed.
func (r *Registry) Stop() {
	r.traces.close()
	r.events.close()
	op := r.begin()
	defer op.End()
	for _, v := range r.VHosts() {
		for _, q := range v.Queues() {
			q.SaveDelivered(op)
		}
	}
	r.Env.Blocks.MarkClean()
}

// MaxMessageSize returns the size of the largest body that is accepted.
func (r *Registry) MaxMessageSize() int64 { return r.config.MaxMessageSize }

// DefaultQueueType returns that of a vhost that is given none.
func (r *Registry) DefaultQueueType() queue.Type { return r.config.DefaultQueueType }

// Damaged returns how many times stored data was found damaged since the start.
func (r *Registry) Damaged() int64 {
	return r.damaged.Load() + r.Env.Blocks.Damaged() + r.Env.History.Damaged()
}

// VHost returns the named vhost, or nil.
func (r *Registry) VHost(name string) *VHost {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.vhosts[name]
}

// VHosts returns the vhosts by name.
func (r *Registry) VHosts() []*VHost {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.vhosts), func(a, b *VHost) int { return strings.Compare(a.Name, b.Name) })
}

func (r *Registry) addVHost(name string, m Metadata) *VHost {
	v := r.newVHost(r.ids.next(), name, m)
	v.store()
	return v
}

// DeleteVHost deletes a vhost with all that is in it, and closes its sessions.
func (r *Registry) DeleteVHost(name string) error {
	if v := r.VHost(name); v != nil && !v.Metadata().Protected {
		v.thinOut()
		v.thinOutRetained()
	}
	return r.durably(func(op *queue.Op) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		v := r.vhosts[name]
		if v == nil {
			return reply.NotFound.Errorf("vhost %s not found", name)
		}
		if v.Metadata().Protected {
			return reply.PreconditionFailed.Errorf("Refusing to delete virtual host '%s' because it is protected from deletion", name)
		}
		delete(r.vhosts, name)
		v.delete(op)
		last := v.Totals()
		r.retired.Add(&Totals{Stats: queue.Stats{Counters: last.Counters}, Traffic: last.Traffic, Churn: last.Churn})
		r.Users.ForgetVHost(name)
		for s := range r.sessions {
			if s.vhost == v {
				s.client.Close(v.errDeleted())
			}
		}
		return nil
	})
}
