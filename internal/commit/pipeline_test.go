package commit

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/persistence"
)

// pipelinedStore keeps its commits in flight until the test ends them.
type pipelinedStore struct {
	*persistence.Memory
	inFlight chan func(error)
}

func (s pipelinedStore) Begin(c *persistence.Commit, done func(error)) {
	s.inFlight <- func(err error) {
		if err == nil {
			err = s.Apply(c)
		}
		done(err)
	}
}

func (s pipelinedStore) finish(err error) {
	(<-s.inFlight)(err)
	synctest.Wait()
}

type writerFunc func(*Batch)

func (f writerFunc) Collect(b *Batch) { f(b) }

// pipelined gives test a function that asks for a commit of one record, and of what collect adds.
func pipelined(t *testing.T, test func(t *testing.T, j *Committer, store pipelinedStore, commit func(collect writerFunc) Epoch)) {
	synctest.Test(t, func(t *testing.T) {
		store := pipelinedStore{persistence.NewMemory(), make(chan func(error), MaxInFlight)}
		j := New(store, nil)
		defer func() {
			for len(store.inFlight) > 0 {
				store.finish(nil)
			}
			_ = j.Close() // some tests have made it fail
		}()
		test(t, j, store, func(collect writerFunc) Epoch {
			defer synctest.Wait()
			put(j, "key", 1)
			if collect != nil {
				j.Touch(collect)
			}
			return j.Sync()
		})
	})
}

func TestCommitsOverlapUpToALimitAndFinishInOrder(t *testing.T) {
	pipelined(t, func(t *testing.T, j *Committer, store pipelinedStore, commit func(writerFunc) Epoch) {
		var epochs []Epoch
		for range MaxInFlight + 1 {
			epochs = append(epochs, commit(nil))
		}
		if len(store.inFlight) != MaxInFlight {
			t.Fatalf("%d commits are in flight, want %d", len(store.inFlight), MaxInFlight)
		}
		for i, epoch := range epochs {
			if j.Done(epoch) {
				t.Fatalf("commit %d is done before its sync", i+1)
			}
			store.finish(nil)
			if !j.Done(epoch) || store.Last() != uint64(i+1) {
				t.Fatalf("after sync %d, done is %v and the store is at %d", i+1, j.Done(epoch), store.Last())
			}
		}
		if j.Pending() != 0 {
			t.Errorf("%d bytes are still counted", j.Pending())
		}
	})
}

func TestAnEmptyBatchWaitsForThoseInFlightAndTakesNoNumber(t *testing.T) {
	pipelined(t, func(t *testing.T, j *Committer, store pipelinedStore, commit func(writerFunc) Epoch) {
		commit(nil)
		empty := j.Sync()
		synctest.Wait()
		third := commit(nil)
		if j.Done(empty) {
			t.Fatal("an empty batch overtook the commit before it")
		}
		store.finish(nil)
		if !j.Done(empty) || j.Done(third) {
			t.Fatal("the first sync does not finish exactly two batches")
		}
		store.finish(nil)
		if !j.Done(third) || store.Last() != 2 {
			t.Fatalf("the store is at %d, with %v", store.Last(), j.Err())
		}
	})
}

func TestStepsSeeWhatTheyArePromised(t *testing.T) {
	pipelined(t, func(t *testing.T, _ *Committer, store pipelinedStore, commit func(writerFunc) Epoch) {
		var events []string
		note := func(event string) func() { return func() { events = append(events, event) } }
		expect := func(want ...string) {
			t.Helper()
			if !slices.Equal(events, want) {
				t.Fatalf("got %q, want %q", events, want)
			}
			events = nil
		}
		commit(func(b *Batch) { b.Release(note("release")) })
		commit(func(b *Batch) {
			b.Encode(func() error { note("encode")(); return nil })
			b.Later(func() error { note("later")(); return nil })
			b.After(note("after"))
		})
		expect("encode")
		store.finish(nil)
		expect("release", "later")
		commit(func(*Batch) { note("collect")() })
		expect()
		store.finish(nil)
		expect("after", "collect")
	})
}

func TestAFailureFinishesNoLaterBatch(t *testing.T) {
	pipelined(t, func(t *testing.T, j *Committer, store pipelinedStore, commit func(writerFunc) Epoch) {
		failure := errors.New("deposed")
		first, second := commit(nil), commit(nil)
		empty := j.Sync()
		synctest.Wait()
		store.finish(nil)
		store.finish(failure)
		if err := j.Wait(empty); !j.Done(first) || j.Done(second) || !errors.Is(err, failure) {
			t.Fatalf("the first is done: %v, the second: %v, and the third ends with %v", j.Done(first), j.Done(second), err)
		}
	})
}
