package commit

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/persistence"
)

// slowStore holds each commit until it is sent the result.
type slowStore struct {
	*persistence.Memory
	results chan error
}

func (s slowStore) Apply(c *persistence.Commit) error {
	if err := <-s.results; err != nil {
		return err
	}
	return s.Memory.Apply(c)
}

func inBubble(t *testing.T, test func(*testing.T, *Committer, slowStore)) {
	synctest.Test(t, func(t *testing.T) {
		store := slowStore{persistence.NewMemory(), make(chan error)}
		j := New(store, nil)
		defer func() {
			close(store.results)
			_ = j.Close() // some tests have made it fail
		}()
		test(t, j, store)
	})
}

func put(j *Committer, key string, size int) {
	j.Enter()
	defer j.Leave()
	j.Put([]byte(key), make([]byte, size))
}

func (s slowStore) finish(err error) {
	s.results <- err
	synctest.Wait()
}

func TestAEpochIsDoneOnlyAfterItsOwnCommit(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Committer, store slowStore) {
		put(j, "a", 1)
		first := j.Sync()
		synctest.Wait()
		put(j, "b", 1)
		second, notified := j.Sync(), make(chan struct{}, 1)
		j.Notify(second, func() { notified <- struct{}{} })
		if j.Done(first) {
			t.Fatal("done while its commit is being written")
		}
		store.finish(nil)
		if !j.Done(first) || j.Done(second) || len(notified) > 0 {
			t.Fatal("one commit does not finish exactly the first ticket")
		}
		store.finish(nil)
		if !j.Done(second) || len(notified) == 0 {
			t.Fatal("the second commit does not finish the second ticket")
		}
	})
}

func TestAFlushWithNoChangeWaitsForEarlierCommits(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Committer, store slowStore) {
		put(j, "a", 1)
		j.Sync()
		synctest.Wait()
		empty := j.Sync()
		synctest.Wait()
		if j.Done(empty) {
			t.Fatal("an empty cut overtook the commit before it")
		}
		store.finish(nil)
		if !j.Done(empty) || store.Last() != 1 {
			t.Fatalf("done %v after %d commits, want true after 1", j.Done(empty), store.Last())
		}
	})
}

func TestACutWaitsForTheOperationInProgress(t *testing.T) {
	store := persistence.NewMemory()
	j := New(store, nil)
	j.Enter()
	j.Put([]byte("a"), nil)
	epoch := j.Sync()
	j.Put([]byte("b"), nil)
	j.Leave()
	if err := errors.Join(j.Wait(epoch), j.Close()); err != nil || store.Last() != 1 {
		t.Fatalf("one operation took %d commits: %v", store.Last(), err)
	}
}

func TestAFailedCommitFinishesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Committer, store slowStore) {
		put(j, "a", 1)
		epoch, failure := j.Sync(), errors.New("no disk")
		j.Notify(epoch, func() { t.Error("notified of a failed commit") })
		store.finish(failure)
		<-j.Ended()
		j.Grow(defaultCommitBytes)
		j.Throttle()
		for _, err := range []error{j.Wait(epoch), j.Flush(), j.Err(), j.Close()} {
			if !errors.Is(err, failure) || j.Done(epoch) {
				t.Errorf("got %v, want the failure", err)
			}
		}
	})
}

func TestAChangeThatNobodyWaitsForIsCommittedSoon(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Committer, store slowStore) {
		began := time.Now()
		put(j, "a", 1)
		store.finish(nil)
		if time.Since(began) > 100*time.Millisecond || store.Last() != 1 {
			t.Fatalf("%d commits after %v", store.Last(), time.Since(began))
		}
	})
}

func TestRecordsCountTowardsAFullCut(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Committer, store slowStore) {
		put(j, "a", 1)
		j.Sync()
		synctest.Wait()
		for range defaultCommitBytes / MaxRecordBytes {
			put(j, "b", MaxRecordBytes)
		}
		passed := make(chan struct{}, 1)
		go func() {
			j.Throttle()
			passed <- struct{}{}
		}()
		synctest.Wait()
		if len(passed) > 0 {
			t.Fatal("a full cut holds nobody back")
		}
		store.finish(nil)
		if len(passed) == 0 {
			t.Fatal("still held back after the cut was taken")
		}
	})
}

func TestASealCoversEveryBitAndTheKey(t *testing.T) {
	key := []byte("key")
	sealed := Seal(key, []byte("value"))
	if value, err := Unseal(key, sealed); err != nil || string(value) != "value" {
		t.Fatalf("got %q, %v", value, err)
	}
	refused := func(key, sealed []byte) {
		if _, err := Unseal(key, sealed); !errors.Is(err, persistence.ErrDamaged) {
			t.Errorf("%x under %q: got %v, want damage", sealed, key, err)
		}
	}
	refused([]byte("other"), sealed)
	for bit := range 8 * len(sealed) {
		sealed[bit/8] ^= 1 << (bit % 8)
		refused(key, sealed)
		sealed[bit/8] ^= 1 << (bit % 8)
		refused(key, sealed[:bit/8])
	}
}
