package simulation

import (
	"flag"
	"strings"
	"testing"
	"testing/synctest"
)

var (
	crashes  = flag.Int("crashes", 50, "simulate at least this many crashes in each scenario")
	onlySeed = flag.Uint64("seed", 0, "run only this seed")
)

var scenarios = map[string]func() scenario{
	"queues": newQueues, "delays": newDelays, "halves": newHalves, "retries": newRetries, "order": newOrder,
	"deduplication": newDedup(byWindow), "twins": newDedup(byTwins), "cache": newDedup(byExchange),
	"history": newStories, "streams": newStreams, "mqtt": newDevice, "replay": newReplays, "held-keys": newHeldKeys, "exchanges": newExchanges,
	"held-keys-dropped": newHeldKeysThatDrop,
}

const livesPerSeed = 10

func simulate(t *testing.T, w *world) (err error) {
	synctest.Test(t, func(*testing.T) { err = w.run(livesPerSeed) })
	return err
}

func TestCrashes(t *testing.T) {
	for name, fresh := range scenarios {
		t.Run(name, func(t *testing.T) {
			total, steps := 0, 0
			for seed := max(*onlySeed, 1); total < *crashes; seed++ {
				w := newWorld(seed, fresh())
				if err := simulate(t, w); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				total, steps = total+w.crashes, steps+len(w.trace)
				if *onlySeed != 0 {
					break
				}
			}
			t.Logf("%d crashes in %d steps", total, steps)
		})
	}
}

func TestAConfirmSentOneCommitEarlyIsCaught(t *testing.T) {
	for seed := uint64(1); seed <= 5; seed++ {
		w := newWorld(seed, newQueues())
		w.confirmEarly = true
		if err := simulate(t, w); err == nil || !strings.Contains(err.Error(), "an answer came too early") {
			t.Errorf("seed %d: got %v, want the early confirm found", seed, err)
		}
	}
}
