package blocklog

import (
	"sync/atomic"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

// What a message costs in a budget. Beyond its own bytes, which count once, each
// copy costs CopyBytes and each log that gets any costs LogBytes.
const (
	CopyBytes = entryBytes
	LogBytes  = segmentBytes + 2*commit.KeyBytes // a block and the log's state
)

// Run is messages that several logs get. They are in memory and in the store once,
// and those logs' blocks only refer to them. A run goes when its last block does,
// so it should be made of messages that all go to the same queues.
type Run struct {
	messages []message.Message
	bytes    int64

	holders atomic.Int32 // segments in memory
	counted atomic.Bool  // its bytes are counted for a batch that has not been taken

	// The committer's own, by area.
	stored  [2]bodyRef
	spilled bool
}

// NewRun returns a run that keeps the given slice. The messages fit one run.
func NewRun(messages []message.Message) *Run {
	r := &Run{messages: messages}
	for _, m := range messages {
		r.bytes += int64(m.Size())
	}
	return r
}

// FitsRun reports whether m can join a run of so many messages and bytes.
func FitsRun(messages int, bytes int64, m message.Message) bool {
	return messages < maxPositions && bytes+int64(m.Size()) <= blockBytes && m.Size() <= largeBytes && (messages > 1 || bytes <= largeBytes)
}

// WorthSharing reports whether a run of the given size is better than copies in
// that many logs. It takes two keys of its own, and a reference in each log.
func WorthSharing(bytes int64, logs int) bool {
	const referenceBytes, runBytes = 32, 2 << 10
	return (bytes-referenceBytes)*int64(logs-1) >= runBytes
}

// Item is a message on its way into a log, with its place in a run if it is shared.
type Item struct {
	Message message.Message
	Run     *Run
	Index   uint16
}

// share says that some positions of a segment are messages of a run.
type share struct {
	run                    *Run
	position, index, count uint16
}

// refersTo looks from the back, where the run of the latest message is.
func (s *segment) refersTo(r *Run) bool {
	for i := len(s.runs) - 1; i >= 0; i-- {
		if s.runs[i] == r {
			return true
		}
	}
	return false
}

func (s *segment) addShare(next share) {
	if n := len(s.shares); n > 0 {
		last := &s.shares[n-1]
		if last.run == next.run && last.position+last.count == next.position && last.index+last.count == next.index {
			last.count += next.count
			return
		}
	}
	s.shares = append(s.shares, next)
}

// holdRun keeps r in memory. It counts once for the broker, and in full for the
// window of each log.
func (s *segment) holdRun(r *Run) {
	s.runs = append(s.runs, r)
	s.sharedBytes += r.bytes
	if !s.used {
		s.log.ahead += r.bytes
	}
	if r.holders.Add(1) == 1 {
		s.log.group.sharedGrown += r.bytes
	}
}

func (s *segment) dropRuns() {
	g := s.log.group
	for _, r := range s.runs {
		if r.holders.Add(-1) > 0 {
			continue
		}
		g.sharedGrown -= r.bytes
		if r.counted.Swap(false) {
			g.spared += r.bytes
		}
	}
	if !s.used {
		s.log.ahead -= s.sharedBytes
	}
	s.runs, s.shares, s.sharedBytes = nil, nil, 0
}
