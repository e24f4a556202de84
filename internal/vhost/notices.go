package vhost

import (
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
)

// notice is a trace or an event that has yet to be made into a message and published.
type notice struct {
	vhost *VHost
	// bytes is the memory that it holds on to.
	bytes int64
	// ofAlarm lets it through during an alarm, when its news is wanted most.
	ofAlarm bool
	build   func() (message.Message, error)
}

const (
	// noticeBytes is what a notice counts for beyond what it refers to.
	noticeBytes = 256
	// noticeStep is the most notices that are made into messages at once.
	noticeStep = 256
)

// notifier publishes notices in the order of their posting. They are posted with any lock
// held, by clients who must not wait for their observers. So they wait in a buffer as large
// as one commit, and a goroutine that lives while there are any reserves their room like
// a publisher. What finds the buffer full, or an alarm raised, is dropped and counted.
type notifier struct {
	registry           *Registry
	published, dropped atomic.Uint64
	worker             sync.WaitGroup

	mu      sync.Mutex // guards the rest, and comes after every other lock
	waiting []notice
	bytes   int64 // of those that wait or are being published
	working bool
	closed  bool
}

// NoticeCounts counts the traces or the events that somebody was bound for.
type NoticeCounts struct{ Published, Dropped uint64 }

// Notices returns the counts since the start.
func (r *Registry) Notices() (traces, events NoticeCounts) {
	return r.traces.counts(), r.events.counts()
}

func (f *notifier) counts() NoticeCounts { return NoticeCounts{f.published.Load(), f.dropped.Load()} }

// post never waits. A notice of any size gets into an empty buffer.
func (f *notifier) post(n notice) {
	n.bytes += noticeBytes
	f.mu.Lock()
	defer f.mu.Unlock()
	full := f.bytes > 0 && f.bytes+n.bytes > f.registry.Env.Committer.CommitBytes()
	if f.closed || full || (!n.ofAlarm && f.registry.Alarm() != "") {
		f.dropped.Add(1)
		return
	}
	f.waiting, f.bytes = append(f.waiting, n), f.bytes+n.bytes
	if !f.working {
		f.working = true
		f.worker.Go(f.work)
	}
}

// close returns once all that was posted before it is in its queues.
func (f *notifier) close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	f.worker.Wait()
}

func (f *notifier) work() {
	op := &queue.Op{Env: f.registry.Env}
	for step := f.next(nil); len(step) > 0; step = f.next(step) {
		f.publish(op, step)
	}
}

// next frees the last step, and takes the first notices that can be published together.
// The worker ends if there are none.
func (f *notifier) next(last []notice) (step []notice) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range last {
		f.bytes -= last[i].bytes
	}
	clear(last)
	if len(f.waiting) == 0 {
		f.waiting, f.working = nil, false
		return nil
	}
	first, n := &f.waiting[0], 1
	for bytes := first.bytes; n < min(len(f.waiting), noticeStep) && bytes < f.registry.Env.Committer.StepBytes()/4; n++ {
		if other := &f.waiting[n]; other.vhost != first.vhost || other.ofAlarm != first.ofAlarm {
			break
		}
		bytes += f.waiting[n].bytes
	}
	step = append(last[:0], f.waiting[:n]...)
	clear(f.waiting[:n])
	f.waiting = f.waiting[n:]
	return step
}

func (f *notifier) publish(op *queue.Op, step []notice) {
	run := make([]Publication, 0, len(step))
	for _, n := range step {
		if m, err := n.build(); err == nil {
			run = append(run, Publication{Message: m})
		}
	}
	purpose := commit.Publish
	if step[0].ofAlarm {
		purpose = commit.Move
	}
	sorted := sorters.Get().(*sorter)
	defer sorted.release()
	done, stepBytes := 0, f.registry.Env.Committer.StepBytes()
	for done < len(run) {
		sorted.routed.Reset()
		n := sorted.sort(step[0].vhost, run[done:], func(r *queue.Routed) bool { return r.Fills(stepBytes) || sorted.judged > lockJudging })
		if op.Notify(&sorted.routed, purpose) != nil {
			break
		}
		done += n
	}
	f.published.Add(uint64(done))
	f.dropped.Add(uint64(len(step) - done))
}

func (r *Registry) startNotices() {
	r.started.Store(true)
	for _, v := range r.VHosts() {
		v.mu.Lock()
		v.noteObservers()
		v.mu.Unlock()
	}
}

// noteObservers follows each change to the bindings, or to tracing. It leaves one flag for
// clients to look at, so that they do nothing more while nobody is bound. The vhost is locked.
func (v *VHost) noteObservers() {
	if !v.registry.started.Load() {
		return
	}
	bound := func(name string) bool {
		x := v.exchanges.Get(name)
		return x != nil && x.BindingCount() > 0
	}
	v.traced.Store(v.tracing && bound(TraceExchange))
	switch r := v.registry; {
	case v.Name != r.eventVHost():
	case bound(EventExchange):
		r.watching.Store(v)
	default:
		r.watching.CompareAndSwap(v, nil)
	}
}
