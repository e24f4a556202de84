// Package shovel runs the links that move messages between vhosts and brokers: shovels,
// federated exchanges and queues, and the queues of a live move.
//
// Links plans them from each vhost's parameters and policies. A link is a goroutine that runs a
// job, and a job opens two ends and has a mover carry letters between them. A local end is a
// session, and a remote one is a client of AMQP 0-9-1.
package shovel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// Config is what Links is made from.
type Config struct {
	Broker *session.Broker
	Logger zerolog.Logger
	// MemoryLimit is the broker's, or 0 for none.
	MemoryLimit int64
	Sockets     Sockets
	// Named says that the cluster's name is configured, and so does not follow the host's.
	Named bool
}

// Sockets is the node's count of its open sockets.
type Sockets interface {
	Count(delta int)
	// Full says that no more are to be opened.
	Full() bool
}

// byLinks is the name under which the log has what links change.
const byLinks = "rmq-shovel"

// socketBytes is about what a connection to another broker takes while it is idle.
const socketBytes = 96 << 10

// Links runs the links of one instance of a broker.
type Links struct {
	config  Config
	admin   *session.Admin
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// Sources take no more than they must when together they hold sharedBytes. A remote one
	// takes no message of more than largestBytes.
	sharedBytes, largestBytes, maxSockets int64
	held, sockets, sessions               atomic.Int64

	planning sync.Mutex // held from reading a vhost to having its links changed; guards planned
	planned  map[*session.VHost]uint64

	mu     sync.Mutex // guards the rest
	links  map[*session.VHost]map[Key]*link
	ending map[Key]*link // the last that was stopped, until it has ended
}

// New returns Links that do nothing before Start.
func New(config Config) *Links {
	ls := &Links{
		config: config, admin: config.Broker.Admin().As(byLinks),
		sharedBytes: 64 << 20, largestBytes: max(config.Broker.MaxMessageSize(), 128<<20) + 1<<20, maxSockets: math.MaxInt64,
		planned: map[*session.VHost]uint64{}, links: map[*session.VHost]map[Key]*link{}, ending: map[Key]*link{},
	}
	if memory := config.MemoryLimit; memory > 0 {
		ls.sharedBytes, ls.maxSockets = memory/16, memory/4/socketBytes
	}
	ls.ctx, ls.stop = context.WithCancel(context.Background())
	return ls
}

// Start starts the links, and keeps them up to date until Close.
func (ls *Links) Start() {
	ls.Refresh()
	ls.running.Go(func() {
		_ = follow(ls.ctx, ls.admin.Revised(), func() error { // which never fails
			ls.Refresh()
			return nil
		})
	})
}

// follow runs do after each signal, until it fails. It rests in between, so that a storm of
// changes to a large topology costs a small part of a core.
func follow(ctx context.Context, signals <-chan struct{}, do func() error) error {
	const longestRest = 5 * time.Second
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-signals:
		}
		began := time.Now()
		if err := do(); err != nil {
			return err
		}
		sleep(ctx, min(10*time.Since(began), longestRest))
	}
}

// Close stops the links, and returns once they have ended. They leave their queues at their peers.
func (ls *Links) Close() {
	ls.planning.Lock()
	ls.stop()
	ls.planning.Unlock()
	ls.running.Wait()
}

// Refresh brings the links up to date now.
func (ls *Links) Refresh() {
	ls.planning.Lock()
	defer ls.planning.Unlock()
	if ls.ctx.Err() != nil {
		return
	}
	for v := range ls.planned {
		if ls.admin.VHost(v.Name) != v {
			ls.adopt(v, nil)
			delete(ls.planned, v)
		}
	}
	for _, v := range ls.admin.VHosts() {
		if revision := v.Revision(); revision != ls.planned[v] {
			ls.planned[v] = revision
			ls.adopt(v, ls.plan(v))
		}
	}
}

// plan leaves out a parameter that does not parse, which can only be one from another release.
func (ls *Links) plan(v *session.VHost) (plans []plan) {
	var upstreams []*session.ComponentParameter
	for _, p := range v.ComponentParameters() {
		if _, err := spec.Check(p.Component, v.Name, p.Value); err != nil {
			ls.config.Logger.Error().Err(err).Str("vhost", v.Name).Str("component", p.Component).Str("name", p.Name).Msg("a parameter is not valid")
			continue
		}
		switch p.Component {
		case spec.ShovelComponent:
			plans = append(plans, planShovel(v, p))
		case spec.UpstreamComponent:
			upstreams = append(upstreams, p)
		case spec.MoveComponent:
			plans = append(plans, planMove(v, p)...)
		}
	}
	return append(plans, planFederation(v, upstreams)...)
}

// adopt makes a vhost's links those of the plans. Of two plans with one key the first counts.
func (ls *Links) adopt(v *session.VHost, plans []plan) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	old, now := ls.links[v], make(map[Key]*link, len(plans))
	for _, p := range plans {
		key := p.initial.Key
		switch l := old[key]; {
		case now[key] != nil:
		case l == nil:
			now[key] = ls.start(p)
		case l.terms == p.terms:
			now[key] = l
			signal(l.revised)
		default:
			// What a tenant keeps is still wanted, unless its peer is another.
			why := errRemoved
			if sharePeer(l.peers, p.peers) {
				why = errReplaced
			}
			l.successor = p.peers
			ls.end(l, why)
			now[key] = ls.start(p)
		}
	}
	for key, l := range old {
		if now[key] == nil {
			ls.end(l, errRemoved)
		}
	}
	ls.links[v] = now
	if len(now) == 0 {
		delete(ls.links, v)
	}
}

func sharePeer(a, b []spec.URI) bool {
	return slices.ContainsFunc(a, func(x spec.URI) bool {
		return slices.ContainsFunc(b, func(y spec.URI) bool { return x.Address == y.Address && x.VHost == y.VHost })
	})
}

// start and end need the mutex.
func (ls *Links) start(p plan) *link {
	l := &link{plan: p, links: ls, done: make(chan struct{}), revised: make(chan struct{}, 1), status: p.initial}
	l.status.State, l.status.Since = Starting, time.Now()
	l.remaining.Store(p.initial.Remaining)
	previous := ls.ending[p.initial.Key]
	ctx, stop := context.WithCancelCause(ls.ctx)
	l.stop = stop
	ls.running.Go(func() {
		l.run(ctx, previous)
		ls.mu.Lock()
		defer ls.mu.Unlock()
		if ls.ending[p.initial.Key] == l {
			delete(ls.ending, p.initial.Key)
		}
		close(l.done)
	})
	return l
}

func (ls *Links) end(l *link, why error) {
	ls.ending[l.initial.Key] = l
	l.stop(why)
}

// Await is Refresh that also waits for the links of a vhost that have been stopped to end, for a while.
func (ls *Links) Await(ctx context.Context, vhost string) {
	ls.Refresh()
	ctx, cancel := context.WithTimeout(ctx, 3*stopGrace)
	defer cancel()
	ls.mu.Lock()
	ending := slices.Collect(maps.Values(ls.ending))
	ls.mu.Unlock()
	for _, l := range ending {
		if l.initial.VHost == vhost {
			select {
			case <-l.done:
			case <-ctx.Done():
			}
		}
	}
}

// Restart starts afresh the link with an ID in a vhost, and reports whether there is one.
func (ls *Links) Restart(v *session.VHost, id string) bool {
	ls.planning.Lock()
	defer ls.planning.Unlock()
	plans := ls.plan(v)
	i := slices.IndexFunc(plans, func(p plan) bool { return p.initial.ID() == id })
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if i < 0 || ls.ctx.Err() != nil || ls.links[v][plans[i].initial.Key] == nil {
		return false
	}
	key := plans[i].initial.Key
	ls.end(ls.links[v][key], errReplaced)
	ls.links[v][key] = ls.start(plans[i])
	return true
}

// Statuses returns those of all links, in order.
func (ls *Links) Statuses() (all []Status) {
	ls.mu.Lock()
	for _, links := range ls.links {
		for _, l := range links {
			all = append(all, l.read())
		}
	}
	ls.mu.Unlock()
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Upstream, b.Upstream), cmp.Compare(a.NameThere, b.NameThere))
	})
	return all
}

func (ls *Links) holdTooMuch() bool { return ls.held.Load() >= ls.sharedBytes }

func (ls *Links) admitSocket() error {
	if ls.config.Sockets.Full() {
		return errors.New("this broker is at its limit on open files")
	}
	if ls.countSocket(1) > ls.maxSockets {
		ls.countSocket(-1)
		return fmt.Errorf("links have %d connections, which is all that this broker's memory limit allows", ls.maxSockets)
	}
	return nil
}

func (ls *Links) countSocket(delta int) int64 {
	ls.config.Sockets.Count(delta)
	return ls.sockets.Add(int64(delta))
}

// termsOf returns the part of a plan's terms that comes from its parameter.
func termsOf(p *session.ComponentParameter, more ...field.Field) string {
	return append(field.Table{text("owner", p.Owner), {Name: "value", Value: p.Value}}, more...).Canonical()
}
