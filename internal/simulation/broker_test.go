package simulation

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

var errDisk = errors.New("simulated disk failure")

// verdict is what becomes of a commit.
type verdict uint8

const (
	succeed verdict = iota
	failUnwritten
	failWritten // the sync reports an error although the data got through
)

// disk is a store whose commits each wait for a verdict. Once verdicts is
// closed they all succeed.
type disk struct {
	*persistence.Memory
	write    func(*persistence.Commit) error
	verdicts chan verdict
	stepping atomic.Bool
	writing  atomic.Bool

	pipelined bool
}

func (d *disk) Apply(c *persistence.Commit) error {
	v := succeed
	if d.stepping.Load() {
		d.writing.Store(true)
		v = <-d.verdicts
		d.writing.Store(false)
	}
	if v == failUnwritten {
		return errDisk
	}
	if err := d.write(c); err != nil || v == succeed {
		return err
	}
	return errDisk
}

// brake stops the committer at the end of a batch until it is released.
type brake chan struct{}

func (b brake) Collect(batch *commit.Batch) { batch.After(func() { <-b }) }

// broker is one life of the core.
type broker struct {
	*vhost.Registry
	disk      *disk
	committer *commit.Committer
	clock     *clock.Clock
	brake     brake
	overlap   *overlap     // nil if the store takes one commit at a time
	log       bytes.Buffer // of errors, of which there should be none
}

// open starts a broker on store. Its committer runs freely until step.
func open(store *persistence.Memory, tuning blocklog.Tuning, now clock.Time) *broker {
	return openOn(&disk{Memory: store, write: store.Apply}, commit.Limits{}, tuning, now)
}

func openOn(d *disk, limits commit.Limits, tuning blocklog.Tuning, now clock.Time) *broker {
	d.verdicts = make(chan verdict)
	b := &broker{disk: d, clock: clock.Frozen(now), brake: make(brake)}
	var store persistence.Store = d
	if d.pipelined {
		b.overlap = &overlap{disk: d, brake: b.brake}
		store = b.overlap
	}
	b.committer = commit.New(store, nil)
	b.committer.SetLimits(limits)
	var err error
	b.Registry, err = vhost.Open(vhost.Config{
		Committer: b.committer, Clock: b.clock, Tuning: tuning, MaxMessageSize: 16 << 20,
		Logger: zerolog.New(zerolog.SyncWriter(&b.log)).Level(zerolog.ErrorLevel),
		Seed:   vhost.Seed{VHost: "/", User: "guest", Password: "guest"},
	})
	if err != nil {
		_ = b.committer.Close() // err is the cause
		violate("the broker does not start: %v", err)
	}
	return b
}

// step has the committer move only in turn from now on.
func (b *broker) step() {
	synctest.Wait()
	b.disk.stepping.Store(true)
	if b.overlap != nil {
		b.overlap.turn(b.committer, false)
		return
	}
	b.committer.Touch(b.brake)
	b.committer.Sync()
	awaitBatch()
}

// awaitBatch lets the committer take its batch, which it may first put off for a
// moment. The bubble's time costs nothing, and is not the broker's clock.
func awaitBatch() {
	time.Sleep(time.Second)
	synctest.Wait()
}

// turn has the committer take a batch or, if it has one, write it.
func (b *broker) turn() {
	if b.disk.writing.Load() {
		b.disk.verdicts <- succeed
		synctest.Wait()
		return
	}
	b.committer.Touch(b.brake)
	b.committer.Sync()
	b.brake <- struct{}{}
	awaitBatch()
}

// close commits what is left, unless the committer has failed, and ends it.
func (b *broker) close() {
	if b.disk.verdicts == nil {
		return
	}
	if b.overlap != nil {
		b.overlap.settle(nil)
	}
	b.disk.stepping.Store(false)
	close(b.disk.verdicts)
	close(b.brake)
	_ = b.committer.Close() // a failure was the run's own doing
	b.disk.verdicts = nil
}

func (b *broker) session() *vhost.Access {
	return must(b.Connect(b.Users.Get("guest"), "/", nil))
}

func (b *broker) checkUndamaged() {
	if b.Damaged() > 0 || b.log.Len() > 0 {
		violate("the broker reports damage: %s", b.log.String())
	}
}

// checkNothingLeaks deletes every queue and the exchanges that store anything, and looks for keys that stay.
func (b *broker) checkNothingLeaks() {
	s := b.session()
	for _, q := range s.VHost().Queues() {
		must(s.DeleteQueue(q.Name, unconditionally))
	}
	check(s.DeleteExchange(later, false))
	check(s.DeleteExchange("once", false))
	for last := uint64(0); last != b.disk.Last(); synctest.Wait() {
		last = b.disk.Last()
		check(b.committer.Flush())
	}
	b.checkUndamaged()
	if n := b.Env.Blocks.Resident(); n != 0 {
		violate("with no queue left, %d bytes count as resident", n)
	}
	kept := []byte{byte(commit.KindExchange), byte(commit.KindNode), byte(commit.KindUser), byte(commit.KindVHost)}
	for _, space := range []persistence.Space{persistence.Replicated, persistence.Local} {
		check(b.disk.Scan(persistence.Range{Space: space, KeysOnly: true}, func(key, _ []byte) bool {
			if !bytes.Contains(kept, key[:1]) {
				violate("with no queue left, key %c %x is leaked", key[0], key[1:])
			}
			return true
		}))
	}
}
