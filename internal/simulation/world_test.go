package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"

	storecheck "github.com/settmq/settmq/internal/tool/check"
)

// scenario is a kind of work together with its model.
type scenario interface {
	// act does one random thing to both the broker and the model. It may block
	// on a commit, and makes at most one durable change before it does.
	act(w *world)
	// elapse has the model do what has fallen due by now.
	elapse(now clock.Time)
	// survivor returns a copy with only what a restart keeps.
	survivor() scenario
	// restarted tells a survivor whether the stop before it was a clean one.
	restarted(clean bool)
	// expected describes a survivor, and observe a recovered broker in the same
	// words. observe may take that broker apart, and its clock is at the start.
	expected() string
	observe(b *broker) string
}

// violation is a broken promise. It unwinds a run as a panic.
type violation struct{ error }

func violate(format string, args ...any) { panic(violation{fmt.Errorf(format, args...)}) }

func check(err error) {
	if err != nil {
		violate("unexpected error: %w", err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func catch(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	f()
	return nil
}

var unconditionally queue.Condition

const start clock.Time = 1_700_000_000_000_000

// world is one run.
type world struct {
	*rand.Rand
	*broker
	tuning blocklog.Tuning
	model  scenario

	// confirmEarly plants the fault that the simulation exists to find.
	confirmEarly bool
	// pipelined has several commits in flight, as a cluster has.
	pipelined bool
	overlaps  int // commits that began while another was in flight

	// history[i] is what a crash should leave after step i of this life.
	history []scenario
	// answered is the newest step that a client has been told is safe.
	answered int
	promises []promise
	trace    []string
	crashes  int
}

// promise is an answer for a step, which is given once kept reports true.
type promise struct {
	step int
	kept func() bool
}

func newWorld(seed uint64, model scenario) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), model: model, pipelined: seed%2 == 0}
	w.tuning = blocklog.DefaultTuning()
	w.tuning.Budget = pick[int64](w, 2<<10, 16<<10, 256<<10, 48<<20)
	w.tuning.DurableWindow = pick[int64](w, 0, 2<<10, 4<<20)
	w.tuning.SpillWindow = pick[int64](w, 0, 2<<10, 4<<20)
	w.tuning.BlockMessages = pick(w, 1, 3, 8, 70, 512)
	w.tuning.SweepKeys = pick(w, 1, 2, 7, 2048)
	return w
}

func pick[T any](w *world, among ...T) T { return among[w.IntN(len(among))] }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%4d ", w.now())+fmt.Sprintf(format, args...))
}

// now returns the number of the step in progress.
func (w *world) now() int { return len(w.history) }

// confirm answers for this step as a publisher confirm does. stored is what
// Publish returned.
func (w *world) confirm(stored bool) {
	var epoch commit.Epoch
	if j := w.committer; stored {
		epoch = j.Sync()
		if w.confirmEarly {
			epoch--
		}
	}
	j := w.committer
	w.promises = append(w.promises, promise{w.now(), func() bool { return j.Done(epoch) }})
}

// answer answers for this step as a declare-ok or commit-ok does. The session
// is not to be used again.
func (w *world) answer(s *vhost.Access) {
	var synced atomic.Bool
	go func() { synced.Store(s.Sync() == nil) }()
	w.promises = append(w.promises, promise{w.now(), synced.Load})
}

// reveal notes that a client has seen proof of an earlier step being synced.
func (w *world) reveal(step int) { w.answered = max(w.answered, step) }

func (w *world) collectAnswers() {
	w.promises = slices.DeleteFunc(w.promises, func(p promise) bool {
		kept := p.kept()
		if kept {
			w.reveal(p.step)
		}
		return kept
	})
}

func (w *world) turn() {
	if w.overlap == nil {
		w.broker.turn()
		return
	}
	// A commit takes three turns here, and two otherwise.
	for range 1 + w.IntN(2) {
		w.overlap.turn(w.committer, w.oneIn(3))
	}
}

// do runs one step, and turns the committer only if the step waits for it.
func (w *world) do(step func()) {
	done := make(chan error, 1)
	go func() { done <- catch(step) }()
	synctest.Wait()
	for turns := 0; len(done) == 0; turns++ {
		if turns == 400 {
			violate("a step is stuck")
		}
		w.turn()
	}
	if err := <-done; err != nil {
		panic(violation{err})
	}
	w.history = append(w.history, w.model.survivor())
}

func (w *world) advance(d time.Duration) {
	w.do(func() {
		w.note("advance %v", d)
		w.clock.Advance(d)
		w.model.elapse(w.clock.Now())
	})
}

// run goes through the given number of lives.
func (w *world) run(lives int) error {
	defer func() {
		if w.broker != nil {
			w.close()
		}
	}()
	err := catch(func() {
		store, now := persistence.NewMemory(), start
		for range lives {
			w.broker = openOn(&disk{Memory: store, write: store.Apply, pipelined: w.pipelined}, commit.Limits{}, w.tuning, now)
			w.history, w.promises, w.answered = []scenario{w.model.survivor()}, nil, 0
			w.step()
			w.live()
			store = w.end()
			downtime := pick(w, 0, 0, 0, 0, 3*time.Second, 10*time.Minute, 72*time.Hour)
			w.note("down for %v", downtime)
			now = w.clock.Now().Add(downtime)
		}
	})
	if err != nil {
		return fmt.Errorf("%w\ntuning %+v; the last steps:\n%s", err, w.tuning, strings.Join(w.trace[max(0, len(w.trace)-60):], "\n"))
	}
	return nil
}

func (w *world) live() {
	w.advance(0)
	turnEvery := pick(w, 1, 2, 5, 20)
	for range w.IntN(pick(w, 5, 60, 250)) {
		if w.oneIn(15) {
			w.advance(time.Duration(w.IntN(700)) * time.Millisecond)
		} else {
			w.do(func() { w.model.act(w) })
		}
		for w.oneIn(turnEvery + 1) {
			w.note("turn")
			w.turn()
		}
	}
}

// end ends the life, checks what it leaves, and returns that.
func (w *world) end() (left *persistence.Memory) {
	clean := w.oneIn(8)
	switch {
	case clean:
		w.note("stop")
		w.Env.StopDeliveries()
		w.Stop()
		w.close()
		w.reveal(len(w.history) - 1)
	case w.overlap != nil:
		w.note("crash, or fail, with %d commits in flight", len(w.overlap.begun))
		w.overlap.write(w.IntN(len(w.overlap.begun) + 1))
		if w.oneIn(2) {
			w.overlap.settle(errDisk)
			for range 2 * commit.MaxInFlight {
				w.overlap.turn(w.committer, false)
			}
		}
	case w.disk.writing.Load() && w.oneIn(2):
		w.note("fail the commit")
		w.disk.verdicts <- pick(w, failUnwritten, failWritten)
		if w.committer.Flush() == nil {
			violate("a flush succeeded after a failed commit")
		}
		synctest.Wait()
	default:
		w.note("crash")
	}
	w.collectAnswers()
	left = w.disk.Clone()
	w.close()
	if w.overlap != nil {
		w.overlaps += w.overlap.count
	}
	w.checkUndamaged()
	w.model = w.recovered(left)
	w.model.restarted(clean)
	if !clean {
		w.crashes++
	}
	return left
}

// recovered returns the step that store holds.
func (w *world) recovered(store *persistence.Memory) scenario {
	if report := must(storecheck.Store(store)); len(report.Findings) > 0 {
		violate("the check of the store finds %+v", report.Findings)
	}
	b := open(store.Clone(), w.tuning, start)
	defer b.close()
	got := w.model.observe(b)
	for step, model := range slices.Backward(w.history) {
		if model.expected() != got {
			continue
		}
		if step < w.answered {
			violate("an answer came too early: step %d was answered for, but the store holds step %d", w.answered, step)
		}
		b.checkNothingLeaks()
		return model
	}
	violate("the broker was never in the recovered state\n%s\nat the last answer, step %d, it was\n%s", got, w.answered, w.history[w.answered].expected())
	return nil
}
