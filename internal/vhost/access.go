package vhost

import (
	"sync/atomic"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// Client is a session, as the registry lists it. Its methods are called from any
// goroutine, with locks held, and only leave word for the client's own.
type Client interface {
	// Close asks the client to end the session for the given reason.
	Close(reason error)
	// Recheck says that the alarms or the user's permissions have changed.
	Recheck()

	// Name tells the client from all others. It and those below are for
	// operators, and are called with no lock of the core held.
	Name() string
	ChannelCount() int
	Describe() Description
	// Channels returns the open channels by number.
	Channels() []ChannelDescription
}

// Access is one user's way into one vhost, for as long as a session lasts.
// One goroutine uses it. Every method checks the user's present permissions.
type Access struct {
	registry   *Registry
	vhost      *VHost
	client     Client
	id         uint64
	userName   string
	clientName string
	protocol   uint8 // an index of Protocols

	user        *auth.User
	userVersion uint64

	op          queue.Op
	needsSync   bool // the last answer is a durable one
	exclusive   map[*queue.Queue]struct{}
	intake      Intake
	metered     lastMeter
	clientBytes int64 // that it counts for in the quota

	// These are for a session that can outlast the leader; see succession.go.
	tracker  *tracker
	resuming atomic.Bool
}

// Connect opens a session for a user who has logged in. client is nil for one
// that is too short to need telling anything.
func (r *Registry) Connect(user *auth.User, vhost string, client Client) (*Access, error) {
	return r.connect(0, user, vhost, client)
}

// connect holds only a new session, whose id is 0, to the limits on connections.
func (r *Registry) connect(id uint64, user *auth.User, vhost string, client Client) (*Access, error) {
	s := &Access{registry: r, client: client, id: id, userName: user.Name, op: queue.Op{Env: r.Env}}
	s.intake = *NewIntake(s, vhost, r.config.MaxMessageSize)
	s.op.Actor = &history.Actor{User: user.Name}
	if client != nil {
		s.clientName = client.Name()
		s.op.Actor.Connection = s.clientName
	}
	if !user.IsStored() {
		s.user = user
	}
	bytes := connectionCost(user, client)
	r.mu.Lock()
	defer r.mu.Unlock()
	s.vhost = r.vhosts[vhost]
	if s.vhost == nil {
		return nil, reply.NotAllowed.Errorf("vhost %s not found", vhost)
	}
	if err := s.User().CheckVHost(vhost); err != nil {
		return nil, err
	}
	s.op.Client = s.vhost.tenant.NewClient()
	if client != nil {
		if err := s.checkConnectionLimits(); err != nil && id == 0 {
			return nil, err
		}
		if err := s.op.Client.Check(quota.Clients, bytes, "open a connection"); err != nil {
			return nil, reply.NotAllowed.Errorf("%s", reply.From(err).Detail)
		}
		s.addClientBytes(bytes)
		r.sessions[s] = struct{}{}
	}
	if id == 0 {
		s.id = r.sessionIDs.Add(1)
	}
	return s, nil
}

// Close deletes the session's exclusive queues. Its consumers are cancelled and
// its receipts settled by then.
func (a *Access) Close() {
	if !a.registry.handsOver() {
		for a.vhost.removeSome(a.deleteExclusive) {
			a.registry.Env.Committer.Throttle()
		}
		a.untrack()
	}
	a.addClientBytes(-a.clientBytes)
	a.leave()
}

// deleteExclusive deletes one queue, and reports whether there was any.
func (a *Access) deleteExclusive(op *queue.Op) bool {
	for q := range a.exclusive {
		delete(a.exclusive, q)
		_, _ = a.vhost.deleteQueue(op, q, queue.Condition{Abandoned: true}) // or else it goes by itself
		return true
	}
	delete(a.vhost.owners, a.id)
	return false
}

// VHost returns the session's vhost.
func (a *Access) VHost() *VHost { return a.vhost }

// Op returns the session's operation, for settling. It is not begun.
func (a *Access) Op() *queue.Op { return &a.op }

// User returns the user as it is now. Once deleted, it has no rights.
func (a *Access) User() *auth.User {
	if version := a.registry.Users.Version(); a.user == nil || (version != a.userVersion && a.user.IsStored()) {
		a.userVersion = version
		a.user = a.registry.Users.Get(a.userName)
		if a.user == nil {
			a.user = &auth.User{Name: a.userName}
		}
	}
	return a.user
}

// Sync returns once the last declare, bind, delete or purge is on disk, if it
// concerned anything durable. It comes before the answer. It waits even if the
// call changed nothing, since whoever did make the change may not be synced yet.
func (a *Access) Sync() error {
	if !a.needsSync {
		return nil
	}
	a.needsSync = false
	return a.registry.Env.Committer.Flush()
}

// change runs one change to the topology. Its answer follows the last binding of what
// has been deleted.
func (a *Access) change(do func(v *VHost) error) error {
	defer a.vhost.awaitSweep()
	a.op.Begin()
	defer a.op.End()
	a.vhost.mu.Lock()
	defer a.vhost.mu.Unlock()
	if a.vhost.deleted {
		return a.vhost.errDeleted()
	}
	return do(a.vhost)
}

// declare is change for what depends on the policies. prepare is given them with no
// lock held, and comes again if they change before do can run.
func (a *Access) declare(prepare func(Policies), do func(v *VHost) error) error {
	for {
		policies, current := a.vhost.Policies(), false
		prepare(policies)
		err := a.change(func(v *VHost) error {
			current = policies.same(v.policies)
			if !current {
				return nil
			}
			return do(v)
		})
		if current || err != nil {
			return err
		}
	}
}

func (a *Access) queueResource(name string) reply.Resource { return reply.Queue(a.vhost.Name, name) }

func (a *Access) exchangeResource(name string) reply.Resource {
	return reply.Exchange(a.vhost.Name, name)
}

// checkForwarding checks the rights needed to have a new queue or exchange pass
// its messages on to the exchange that an argument names.
func (a *Access) checkForwarding(from reply.Resource, arguments field.Table, argument string) error {
	v, ok := arguments.Get(argument)
	if !ok {
		return nil
	}
	if v.Kind() != field.KindString {
		return reply.PreconditionFailed.Errorf("invalid type '%s' for arg '%s' in %s", v.TypeName(), argument, from)
	}
	if err := a.User().Check(auth.Read, from); err != nil {
		return err
	}
	to, _ := v.AsString()
	return a.User().Check(auth.Write, a.exchangeResource(to))
}
