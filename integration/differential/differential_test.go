package differential

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/settmq/settmq/broker/brokertest"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "seed of the first sequence")
	sequences   = flag.Uint64("sequences", 50, "how many sequences to play")
	workers     = flag.Int("workers", 12, "how many sequences to play at once")
	maxFailures = flag.Int64("failures", 5, "start no more sequences after this many have failed")
	shrinkFor   = flag.Duration("shrink", time.Minute, "how long to shrink a sequence that fails")
)

type tally struct{ sequences, steps, replayed, failed atomic.Int64 }

func TestBrokersAgree(t *testing.T) {
	var (
		total tally
		next  atomic.Uint64
		wg    sync.WaitGroup
	)
	for range *workers {
		wg.Go(func() {
			for n := next.Add(1); n <= *sequences && total.failed.Load() < *maxFailures; n = next.Add(1) {
				seed := *firstSeed + n - 1
				t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { checkSeed(t, seed, &total) })
			}
		})
	}
	wg.Wait()
	t.Logf("%d sequences, %d steps: %d differ, and %d more agreed only when replayed slowly",
		total.sequences.Load(), total.steps.Load(), total.failed.Load(), total.replayed.Load())
}

func checkSeed(t *testing.T, seed uint64, total *tally) {
	server := brokertest.New(t)
	targets := [2]target{
		{name: "settmq", url: server.URL(), api: server.HTTPURL(), restart: func() { server.Restart() }},
		{name: "reference", url: os.Getenv("AMQP_URL"), api: os.Getenv("MANAGEMENT_URL")},
	}
	if targets[1].url == "" {
		reference := brokertest.New(t)
		targets[1].url, targets[1].api = reference.URL(), reference.HTTPURL()
	} else if targets[1].api == "" {
		targets[0].api = "" // neither is given policies
	}
	try := func(steps []step, at pace) *game {
		g := play(targets, steps, at)
		if g.cleanUpErr != nil {
			total.failed.Add(1)
			t.Fatalf("cleaning up: %v\n%s", g.cleanUpErr, g)
		}
		return g
	}

	steps := generate(seed)
	first := try(steps, brisk)
	total.sequences.Add(1)
	total.steps.Add(int64(len(first.steps)))
	if !first.differs {
		return
	}
	var g *game
	for _, at := range []pace{careful, thorough} {
		g = try(steps, at)
		if !g.differs {
			total.replayed.Add(1)
			t.Logf("differed only when played briskly:\n%s", first)
			return
		}
	}
	if total.failed.Add(1) <= *maxFailures {
		deadline := time.Now().Add(*shrinkFor)
		short := shrink(g.steps, func(steps []step) bool { return time.Now().Before(deadline) && try(steps, careful).differs })
		if confirmed := try(short, thorough); confirmed.differs {
			g = confirmed
		}
	}
	t.Errorf("the brokers differ; repeat with -seed %d -sequences 1\n%s", seed, g)
}

func (g *game) String() string { return strings.Join(g.transcript, "\n") }
