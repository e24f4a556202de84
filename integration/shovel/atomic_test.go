package shovel

import (
	"sync"
	"testing"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// filmed is a store that keeps what a crash after each commit would leave.
type filmed struct {
	*persistence.Memory
	mu     sync.Mutex
	frames []*persistence.Memory
}

func (f *filmed) Apply(c *persistence.Commit) error {
	err := f.Memory.Apply(c)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.frames = append(f.frames, f.Clone())
	return err
}

func (f *filmed) take() (frames []*persistence.Memory) {
	f.mu.Lock()
	defer f.mu.Unlock()
	frames, f.frames = f.frames, nil
	return frames
}

func TestNoCrashLosesOrRepeatsWhatALocalShovelMoves(t *testing.T) {
	t.Parallel()
	const perRound, rounds = 200, 5
	store := &filmed{Memory: persistence.NewMemory()}
	_, s := startNode(t, node.Config{Store: store})
	other := s.sibling()
	s.queue("from", nil)
	other.queue("to", nil)
	s.publish("", "from", numbered(0, perRound*rounds)...)
	store.take()
	for round := range rounds {
		s.shovel("s", object{
			"src-uri": s.local(), "src-queue": "from", "dest-uri": other.local(), "dest-queue": "to", "src-prefetch-count": 3, "src-delete-after": perRound,
		})
		other.awaitDepth("to", perRound*(round+1))
		eventually(t, "the shovel's end", func() bool { return len(s.list("shovels")) == 0 })
	}

	midway := 0
	for _, frame := range store.take() {
		committer := commit.New(frame, nil)
		r, err := vhost.Open(vhost.Config{Committer: committer, Clock: clock.Frozen(1), Tuning: blocklog.DefaultTuning()})
		check(t, err)
		left, moved := r.VHost(s.vhost).Queue("from").Stats().Ready, r.VHost(other.vhost).Queue("to").Stats().Ready
		check(t, committer.Close())
		if left+moved != perRound*rounds {
			t.Fatalf("a crash leaves %d messages at the source and %d at the destination", left, moved)
		}
		if left > 0 && moved > 0 {
			midway++
		}
	}
	if midway < rounds-1 {
		t.Errorf("only %d commits fell in the middle of the move", midway)
	}
}
