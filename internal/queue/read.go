package queue

import "github.com/settmq/settmq/internal/blocklog"

// A queue never reads the store inside the gate, where the committer and with it
// every other client would wait for the disk. It stops at what it lacks, and leaves
// a read. The operation does that once it has left the gate, and then resumes the
// queue.

// chainBytes is how much one operation reads before it leaves the rest of a queue's
// work to the timer.
const chainBytes = 16 << 20

type read struct {
	queue *Queue
	// do runs with no lock held, and returns about how many bytes it read.
	do func() int64
	// install runs under the queue's lock, in the operation that resumes it.
	install func()
}

func (q *Queue) readOf(f *blocklog.Fetch) read { return read{q, f.Read, f.Install} }

// handOverFetches makes the blocks that the logs have missed op's to read.
func (q *Queue) handOverFetches(op *Op) {
	for _, f := range q.logs.TakeFetches(nil) {
		op.reads = append(op.reads, q.readOf(f))
	}
}

// reading reports whether the queue is sure to be resumed after a read.
func (q *Queue) reading() bool {
	return q.logs.Fetching() || (q.feed != nil && q.feed.reading) || (q.order != nil && q.order.scanning != nil)
}

func (op *Op) readAll() {
	stored, left := op.stored, int64(chainBytes)
	for len(op.reads) > 0 {
		r := op.reads[0]
		op.reads[0] = read{}
		op.reads = op.reads[1:]
		op.Env.Blocks.AwaitMemory()
		left -= r.do()

		op.Begin()
		q := r.queue
		q.lock()
		r.install()
		if left > 0 && !op.turnIsOver() {
			q.resume(op)
		} else {
			q.unfinished = true
		}
		q.unlock(op)
		op.leave()
		stored = stored || op.stored
	}
	op.reads, op.stored = nil, stored
}

// loadUnlocking returns a taken message, or nil if it cannot be read. It is for
// callers outside the gate, and gives up the queue's lock to read the store.
func (q *Queue) loadUnlocking(ref blocklog.Ref) *blocklog.Entry {
	for {
		e, gone := ref.Load()
		if e != nil || gone || !q.logs.ReadMissedUnlocking() {
			return e
		}
	}
}

// loadNow is loadUnlocking for the rare step inside the gate that cannot be put
// off. Its caller has read the message just before, so the disk is not waited for.
func (q *Queue) loadNow(ref blocklog.Ref) *blocklog.Entry {
	for {
		e, gone := ref.Load()
		if e != nil || gone || !q.logs.ReadMissed() {
			return e
		}
	}
}
