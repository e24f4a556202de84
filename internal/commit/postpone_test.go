package commit

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestACutWaitsOnlyWhileConsumersOutrunTheStore(t *testing.T) {
	const unit = 250_000 // bytes, which take a millisecond to write
	for _, c := range []struct {
		name               string
		sparedLast, spared int64 // before the batch is asked for
		pending            int64
		eachStep           int64 // what leaves every 0.3 ms from then on
		want               time.Duration
	}{
		{name: "a backlog", pending: 4 * unit},
		{name: "a small cut", sparedLast: 4 * unit, pending: bulkBytes - 1},
		{name: "quick consumers", sparedLast: unit, pending: 4 * unit, eachStep: unit, want: 1200 * time.Microsecond},
		{name: "consumers that stop", spared: unit, pending: 4 * unit, want: time.Millisecond},
		{name: "no longer than the write", sparedLast: 6 * unit, pending: unit, want: time.Millisecond},
		{name: "a rest that cannot leave", sparedLast: 20 * unit, pending: 20 * unit, want: lull},
		{name: "slow consumers", sparedLast: unit, pending: 4 * unit, eachStep: unit / 20, want: 1150 * time.Microsecond},
		{name: "the bound", sparedLast: unit, pending: 400 * unit, eachStep: unit, want: longestPostponement},
	} {
		t.Run(c.name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, j *Committer, _ slowStore) {
				// Grow itself would ask for a batch.
				change := func(grown, spared int64) {
					j.Enter()
					defer j.Leave()
					j.unwritten.Add(grown)
					j.Shrink(spared)
				}
				change(c.sparedLast, c.sparedLast)
				if err := j.Flush(); err != nil {
					t.Fatal(err)
				}
				change(c.spared+c.pending, c.spared)

				began, epoch, done := time.Now(), j.Sync(), make(chan time.Duration, 1)
				j.Notify(epoch, func() { done <- time.Since(began) })
				for synctest.Wait(); !j.Done(epoch); synctest.Wait() {
					time.Sleep(300 * time.Microsecond)
					change(0, c.eachStep)
				}
				if got := <-done; got != c.want {
					t.Errorf("the cut came after %v, want %v", got, c.want)
				}
			})
		})
	}
}
