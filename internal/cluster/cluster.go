package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/persistence/diskstore"
)

var (
	errClosed   = errors.New("the node has stopped")
	errUnformed = errors.New("this node has no cluster yet")
)

// Cluster is one node's part in a cluster.
type Cluster struct {
	config    Config
	tuning    tuning
	log       zerolog.Logger
	started   time.Time
	seeded    bool            // the store had a broker's data at the start
	rejoining bool            // it had taken a damaged one's place
	disk      *diskstore.Disk // the store, if it is on disk
	margin    int64           // of that disk

	ctx     context.Context // ends with Close or a failure, which is its cause
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	wake    chan struct{} // for the writer
	// For fetchCopies and scrub, when there are more damaged values than there were.
	damageFound, suspicion chan struct{}

	// Copies of the core's timing and of when it last ticked, for those who must not wait for it.
	timeout, ticked atomic.Int64

	mu         sync.Mutex // guards the rest; never held across a socket call or a round
	self       identity
	core       *core       // nil until the node has a cluster, and then never replaced
	leadership *Leadership // the latest
	links      links
	callers    map[uint64]member // as they introduced themselves
	relays     relays
	summary    summary
	changed    chan struct{} // closed at each tick, and when summary changes

	complaintsMu sync.Mutex
	complaints   map[string]time.Time // when each was logged
}

// summary is what those who wait want to hear of at once.
type summary struct {
	leader                      uint64
	vacant, serving, spareEmpty bool
}

// Start joins the cluster, or begins to look for it, and returns at once.
func Start(config Config) (*Cluster, error) { return start(config, defaultTuning()) }

func start(config Config, t tuning) (_ *Cluster, err error) {
	t.electionTimeout = cmp.Or(config.ElectionTimeout, t.electionTimeout)
	c := &Cluster{
		config: config, tuning: t, log: config.Logger, started: time.Now(),
		wake: make(chan struct{}, 1), changed: make(chan struct{}),
		damageFound: make(chan struct{}, 1), suspicion: make(chan struct{}, 1),
		callers: map[uint64]member{}, complaints: map[string]time.Time{},
	}
	c.timeout.Store(int64(t.electionTimeout))
	c.links = links{c, map[uint64]*link{}}
	if c.seeded, err = holdsData(config.Store); err != nil {
		return nil, err
	}
	if c.self, err = loadIdentity(config.Store, config.Name); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	if err := c.useDisk(); err != nil {
		return nil, err
	}
	if c.self.Cluster != 0 {
		if err := c.open(c.self, nil); err != nil {
			return nil, err
		}
	}
	for _, loop := range []func(){c.accept, c.form, c.tick, c.writeRounds, c.fetchCopies, c.scrub} {
		c.running.Go(loop)
	}
	return c, nil
}

func (c *Cluster) useDisk() error {
	if c.disk, _ = c.config.Store.(*diskstore.Disk); c.disk == nil {
		return nil
	}
	// A member that is full falls behind, and catches up when it has room again.
	c.disk.WaitForRoomUntil(c.ctx.Done())
	usage, err := c.disk.Usage()
	c.rejoining, c.margin = c.hasSetAside(), min(usage.FreeLimit, usage.Bytes+usage.Free)
	return err
}

// open starts the core once the store belongs to a cluster, unless err says
// that making it so has failed.
func (c *Cluster) open(self identity, err error) error {
	if err == nil {
		c.core, err = openCore(c.config.Store, self, c.tuning, c.log, &c.links, c.now)
	}
	if err != nil {
		c.cancel(err)
		return err
	}
	if c.disk != nil {
		c.core.measure = func() diskRoom { return diskRoom{c.disk.Room(), c.margin} }
	}
	c.self = self
	return nil
}

func (c *Cluster) now() time.Duration { return time.Since(c.started) }

// do makes one call on the core, and all that follows from it.
func (c *Cluster) do(call func(*core) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.doLocked(call)
}

func (c *Cluster) doLocked(call func(*core) error) (err error) {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	k := c.core
	if k == nil {
		return errUnformed
	}
	defer func() {
		// Raft panics on a log that it cannot read, or that breaks its rules.
		if cause := recover(); cause != nil {
			failure, ok := cause.(error)
			if !ok {
				failure = fmt.Errorf("%v", cause)
			}
			err = c.failLocked(fmt.Errorf("raft: %w", failure))
		}
	}()
	repairs := len(k.repairs)
	err = call(k)
	if len(k.repairs) > repairs {
		signal(c.damageFound)
		signal(c.suspicion)
	}
	if failure := k.advance(); failure != nil {
		return c.failLocked(failure)
	}
	if k.roundDue() {
		signal(c.wake)
	}
	if s := (summary{k.liveLeader(), k.vacant(), k.serving(), k.spareEmpty}); s != c.summary {
		if s.leader != c.summary.leader {
			c.relays.follow(c.now())
		}
		c.summary = s
		c.broadcast()
	}
	return err
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (c *Cluster) broadcast() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *Cluster) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.failLocked(err) // Err tells it
}

// failLocked stops the core for good, and fails whoever waits on it.
func (c *Cluster) failLocked(err error) error {
	c.cancel(err)
	err = context.Cause(c.ctx)
	if k := c.core; k != nil {
		k.revoke(err)
		k.finishChange(err)
	}
	return err
}

// await calls try until it succeeds or fails, through the time with no cluster.
func (c *Cluster) await(ctx context.Context, try func(*core) (bool, error)) error {
	for {
		var done bool
		c.mu.Lock()
		err := c.doLocked(func(k *core) (err error) {
			done, err = try(k)
			return err
		})
		changed := c.changed
		c.mu.Unlock()
		if done || err != nil && !errors.Is(err, errUnformed) {
			return err
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Cluster) tick() {
	// A sleep, unlike a ticker, never makes up for lost time with an early tick.
	for sleep(c.ctx, c.timing().tick()) {
		// Go runs a goroutine that a timer wakes before those that sockets have woken. So
		// this one goes to the back, or a node short of CPU would time out on answers that
		// have come and that it has yet to read.
		runtime.Gosched()
		c.mu.Lock()
		_ = c.doLocked(func(k *core) error { // there may be no core yet
			k.tick()
			c.timeout.Store(int64(k.timing))
			c.ticked.Store(int64(k.ticked))
			c.links.prune(k)
			c.relays.prune(k)
			return nil
		})
		c.broadcast()
		c.mu.Unlock()
	}
}

func (c *Cluster) writeRounds() {
	var r *round
	for c.ctx.Err() == nil {
		err := c.do(func(k *core) error {
			if r != nil {
				k.finishRound()
			}
			r = k.takeRound()
			return nil
		})
		if err != nil || r == nil {
			select {
			case <-c.wake:
			case <-c.ctx.Done():
			}
		} else if err := r.write(c.config.Store); err != nil {
			c.fail(err)
		}
	}
}

// Done is closed when the node has left the cluster, by Close or by a failure.
func (c *Cluster) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns the failure that stopped the node, if one did.
func (c *Cluster) Err() error {
	if err := context.Cause(c.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Leave begins a stop in good order: it ends the leadership, if there is one, and
// has another member take over once that is closed.
func (c *Cluster) Leave() {
	_ = c.do(func(k *core) error { // without a core there is nothing to hand over
		k.leave()
		return nil
	})
}

// Close waits for the hand-over that Leave began, and then stops. Every Leadership
// is closed by then.
func (c *Cluster) Close() error {
	ctx, cancel := context.WithTimeout(c.ctx, c.timing().scale(handOverTime)+c.timing().silence())
	defer cancel()
	if c.formed() {
		// The successor may need this node's vote. If it fails, an election follows.
		_ = c.await(ctx, func(k *core) (bool, error) {
			return k.handOver == nil && (!k.handedOver || k.leader != 0), nil
		})
		// The store is brought up to date for the tools that read a stopped node.
		_ = c.await(ctx, func(k *core) (bool, error) {
			k.tidyDue = k.tidyDue || k.unflushed > 0
			return true, nil
		})
		_ = c.await(ctx, func(k *core) (bool, error) { return !k.tidyDue, nil })
	}
	c.fail(errClosed)             // an earlier failure is returned below
	_ = c.config.Listener.Close() // it holds nothing that could be lost
	c.running.Wait()
	c.markDamage()
	return c.Err()
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
