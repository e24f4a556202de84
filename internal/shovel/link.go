package shovel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// Kind is what a link is for.
type Kind string

// The kinds.
const (
	Shovel            Kind = "shovel"
	FederatedExchange Kind = "exchange"
	FederatedQueue    Kind = "queue"
	MovedQueue        Kind = "move"
)

// State is how a link is doing, in RabbitMQ's words for a shovel.
type State string

// The states. Flow is that of a link whose destination is slow to confirm.
const (
	Starting   State = "starting"
	Running    State = "running"
	Flow       State = "flow"
	Blocked    State = "blocked"
	Terminated State = "terminated"
)

// Key tells a link from all others.
type Key struct {
	Kind Kind
	// Name is that of the shovel, or of the exchange or queue on this broker.
	VHost, Name string
	// Upstream and NameThere are for federation.
	Upstream, NameThere string
}

// ID returns a short name that stays the same for as long as the key does.
func (k Key) ID() string {
	h := fnv.New64a()
	_, _ = fmt.Fprintf(h, "%q", []string{string(k.Kind), k.VHost, k.Name, k.Upstream, k.NameThere}) // a hash takes all
	return fmt.Sprintf("%016x", h.Sum64())
}

// Status is a link's state at one moment. It holds no password.
type Status struct {
	Key
	State  State
	Reason string
	Since  time.Time
	// From and To are the URIs in use, or the first of each list.
	From, To string
	// Forwarded counts the messages since the link was started, and Returned those that a live
	// move has taken the other way. Pending are on their way.
	Forwarded, Returned, Pending int64
	// Remaining is how many a shovel has yet to move before it deletes itself, or negative.
	Remaining int64
	// Source and Destination are a shovel's, and ConsumerTag is a federated queue's.
	Source, Destination Endpoint
	ConsumerTag         string
}

// FederationStatus returns the state in RabbitMQ's words for a federation link.
func (s *Status) FederationStatus() string {
	switch s.State {
	case Starting:
		return "starting"
	case Terminated:
		return "error"
	}
	return "running"
}

// Endpoint is what a shovel's definition says of one end. A name that it does not give is nil.
type Endpoint struct {
	Protocol             string
	Queue, Exchange, Key *string
}

// job is what a link does. It keeps what has to outlast a connection.
type job interface {
	// run connects, and moves messages until it cannot. It returns nil if there is no more to do.
	run(ctx context.Context, l *link) error
}

// tenant is a job that leaves something at its peer for as long as the link is wanted.
type tenant interface {
	vacate(ctx context.Context, l *link) error
}

// plan is a link as it should be.
type plan struct {
	// initial has the key, and what else is known before the link runs.
	initial Status
	// title names the link in the log, and its connections.
	title     string
	vhost     *session.VHost
	parameter *session.ComponentParameter
	// terms is all that the job is made from. The link starts afresh when they change.
	terms string
	// peers are the URIs of a tenant's peer.
	peers []spec.URI
	// delay is the pause before another try. With 0 there is none.
	delay time.Duration
	job   job
}

// link is one goroutine, which runs a job again and again.
type link struct {
	plan
	links   *Links
	stop    context.CancelCauseFunc
	done    chan struct{}
	revised chan struct{} // the vhost has changed

	// successor is the peers of the link that replaces this one, and is set before it is stopped.
	successor []spec.URI

	forwarded, returned lane
	pending, remaining  atomic.Int64
	hindered            atomic.Bool // the state is not Running

	mu     sync.Mutex
	status Status
}

var (
	errRemoved  = errors.New("the link is no longer wanted")
	errReplaced = errors.New("the link starts afresh")
)

// run begins once the link that had its key before has ended.
func (l *link) run(ctx context.Context, previous *link) {
	if previous != nil {
		<-previous.done
	}
	if previous != nil && previous.initial.Kind == MovedQueue { // the move is the same when it turns to finish
		l.forwarded.moved.Add(previous.forwarded.moved.Load())
		l.returned.moved.Add(previous.returned.moved.Load())
	}
	for ctx.Err() == nil {
		err := l.job.run(ctx, l)
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			l.report(Terminated, err.Error())
		}
		if err == nil || l.delay == 0 {
			<-ctx.Done()
		}
		sleep(ctx, max(l.delay, firstPause))
	}
	if t, ok := l.job.(tenant); ok && errors.Is(context.Cause(ctx), errRemoved) {
		if err := l.leave(l.links.ctx, t); err != nil {
			l.log(zerolog.WarnLevel).Err(err).Msg("a link has left its queue on the other broker; delete it there unless a link still uses it")
		}
	}
}

// leave has a tenant vacate its peer, unless the successor only reaches that at another address.
func (l *link) leave(ctx context.Context, t tenant) error {
	if l.successor != nil {
		var sites [2]message.Site
		for i, uris := range [][]spec.URI{l.peers, l.successor} {
			peer, err := l.open(ctx, uris)
			if err != nil {
				return err
			}
			sites[i] = peer.site()
			peer.close()
		}
		if sites[0] == sites[1] {
			return nil
		}
	}
	return t.vacate(ctx, l)
}

func (l *link) log(level zerolog.Level) *zerolog.Event {
	return l.links.config.Logger.WithLevel(level).Str("vhost", l.initial.VHost).Str("link", l.title)
}

// report logs a state only if it is news, so a peer that stays away takes one line.
func (l *link) report(state State, reason string) {
	const longest = 1000
	reason = strings.ToValidUTF8(reason[:min(len(reason), longest)], "?") // a peer may have written it
	l.mu.Lock()
	changed := l.status.State != state
	news := changed || l.status.Reason != reason
	if changed {
		l.status.Since = time.Now()
	}
	l.status.State, l.status.Reason = state, reason
	l.hindered.Store(state != Running)
	l.mu.Unlock()
	switch {
	case !news, state == Flow:
	case state == Running:
		l.log(zerolog.InfoLevel).Msg("link running")
	default:
		l.log(zerolog.WarnLevel).Str("reason", reason).Msg("link " + string(state))
	}
}

func (l *link) flowing() {
	if l.hindered.Load() {
		l.report(Running, "")
	}
}

func (l *link) connected(from, to end) {
	l.mu.Lock()
	l.status.From, l.status.To = from.uri(), to.uri()
	l.mu.Unlock()
	l.report(Running, "")
}

// whileSlow reports why from a while after the call, until the function that it returns is called.
func (l *link) whileSlow(why func() (State, string)) (end func()) {
	ended, gone := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(slowConfirms, func() {
		defer close(gone)
		for {
			l.report(why())
			select {
			case <-ended:
				return
			case <-time.After(slowConfirms):
			}
		}
	})
	return func() {
		close(ended)
		if !timer.Stop() {
			<-gone
		}
	}
}

func (l *link) read() Status {
	l.mu.Lock()
	s := l.status
	l.mu.Unlock()
	s.Forwarded, s.Returned, s.Pending, s.Remaining = l.forwarded.moved.Load(), l.returned.moved.Load(), l.pending.Load(), l.remaining.Load()
	return s
}

// open tries the URIs in a random order, as RabbitMQ does.
func (l *link) open(ctx context.Context, uris []spec.URI) (end, error) {
	faults := make([]string, len(uris))
	for _, i := range rand.Perm(len(uris)) {
		var e end
		var err error
		if uris[i].Local() {
			e, err = l.openLocal(uris[i])
		} else {
			e, err = l.openRemote(ctx, uris[i])
		}
		if err == nil {
			return e, nil
		}
		faults[i] = fmt.Sprintf("cannot connect to %s: %v", uris[i], err)
	}
	return nil, cmp.Or(context.Cause(ctx), errors.New(strings.Join(faults, "; ")))
}

// between opens a destination and then a source, runs do, and closes both.
func (l *link) between(ctx context.Context, from, to []spec.URI, do func(from, to end) error) error {
	destination, err := l.open(ctx, to)
	if err != nil {
		return atDestination(err)
	}
	defer destination.close()
	source, err := l.open(ctx, from)
	if err != nil {
		return atSource(err)
	}
	defer source.close()
	return do(source, destination)
}

// here is the link's own vhost, as a list of URIs.
func (l *link) here() []spec.URI { return []spec.URI{spec.Here(l.initial.VHost)} }
