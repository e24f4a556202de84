package commit

import (
	"errors"
	"testing"
	"testing/synctest"
)

// reserveAll has n publishers ask for room one after another. Each reports its
// place in the line when it has got some.
func reserveAll(j *Committer, n int, bytes int64) <-chan int {
	admitted := make(chan int, n)
	for i := range n {
		go func() {
			j.Reserve(bytes)
			admitted <- i
		}()
		synctest.Wait()
	}
	return admitted
}

func TestReservationsFillOneCutAtATime(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Committer, store slowStore) {
		const bytes = fullBytes / 2
		put(j, "a", 1)
		j.Sync()
		synctest.Wait()
		admitted := reserveAll(j, 6, bytes)
		for cut := range 3 {
			if len(admitted) != 2 {
				t.Fatalf("%d were let into cut %d, want 2", len(admitted), cut)
			}
			if places := <-admitted + <-admitted; places != 4*cut+1 {
				t.Fatalf("cut %d was not given to the first in line", cut)
			}
			for range 2 {
				for range bytes / MaxRecordBytes {
					put(j, "b", MaxRecordBytes)
				}
				j.Release(bytes)
			}
			if synctest.Wait(); len(admitted) > 0 {
				t.Fatal("room that was used was given out again")
			}
			store.finish(nil)
		}
	})
}

func TestUnusedRoomGoesToTheNextInLine(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Committer, _ slowStore) {
		admitted := reserveAll(j, 3, fullBytes)
		j.Release(fullBytes)
		if synctest.Wait(); len(admitted) != 2 {
			t.Fatalf("%d were let in, want 2", len(admitted))
		}
		j.Release(fullBytes)
	})
}

func TestAFailedJournalKeepsNobodyWaitingForRoom(t *testing.T) {
	inBubble(t, func(t *testing.T, j *Committer, store slowStore) {
		put(j, "a", 1)
		j.Sync()
		admitted := reserveAll(j, 3, fullBytes)
		if store.finish(errors.New("no disk")); len(admitted) != 3 {
			t.Fatalf("%d of 3 go on", len(admitted))
		}
	})
}
