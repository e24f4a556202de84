package commit

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// answer is what became of the request at a place in the line.
type answer struct {
	place int
	room  Reservation
	err   error
}

// reserveAll has n publishers ask for room one after another.
func reserveAll(c *Committer, n int, bytes int64) <-chan answer {
	answers := make(chan answer, n)
	for i := range n {
		go func() {
			room, err := c.Reserve(Publish, bytes)
			answers <- answer{i, room, err}
		}()
		synctest.Wait()
	}
	return answers
}

func TestReservationsFillOneCutAtATime(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Committer, store slowStore) {
		const bytes = defaultCommitBytes / 2
		put(c, "a", 1)
		c.Sync()
		synctest.Wait()
		answers := reserveAll(c, 6, bytes)
		for batch := range 3 {
			if len(answers) != 2 {
				t.Fatalf("%d were let into cut %d, want 2", len(answers), batch)
			}
			pair := []answer{<-answers, <-answers}
			if pair[0].place+pair[1].place != 4*batch+1 {
				t.Fatalf("cut %d was not given to the first in line", batch)
			}
			for _, a := range pair {
				for range bytes / MaxRecordBytes {
					put(c, "b", MaxRecordBytes)
				}
				a.room.Release()
			}
			synctest.Wait()
			if len(answers) > 0 {
				t.Fatal("room that was used was given out again")
			}
			store.finish(nil)
		}
	})
}

func TestUnusedRoomGoesToTheNextInLine(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Committer, _ slowStore) {
		answers := reserveAll(c, 3, defaultCommitBytes)
		for range 3 {
			synctest.Wait()
			if len(answers) != 1 {
				t.Fatalf("%d were let in, want 1", len(answers))
			}
			a := <-answers
			a.room.Release()
		}
	})
}

func TestAModestPublisherDoesNotQueueBehindLargeOnes(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Committer, _ slowStore) {
		large := reserveAll(c, 3, defaultCommitBytes)
		if small := reserveAll(c, 1, 1<<10); len(small) != 1 || len(large) != 1 {
			t.Fatalf("%d small and %d large reservations were made, want 1 of each", len(small), len(large))
		}
		for range 3 {
			a := <-large
			a.room.Release()
		}
	})
}

func TestAFailedCommitterKeepsNobodyWaitingForRoom(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Committer, store slowStore) {
		put(c, "a", 1)
		c.Sync()
		answers := reserveAll(c, 3, defaultCommitBytes)
		store.finish(errors.New("no disk"))
		if len(answers) != 3 {
			t.Fatalf("%d of 3 go on", len(answers))
		}
	})
}

func TestEachPurposeHasRoomWhenTheOneBeforeItHasNone(t *testing.T) {
	inBubble(t, func(t *testing.T, c *Committer, _ slowStore) {
		const margin, bytes = 16 << 20, 1 << 10
		var room atomic.Int64
		c.SetLimits(Limits{DiskRoom: room.Load, DiskMargin: margin})
		purposes := []Purpose{Publish, Move, Unblock, Rewrite, Define}
		for refused := range len(purposes) + 1 {
			for i, p := range purposes {
				r, err := c.Reserve(p, bytes)
				r.Release()
				if errors.Is(err, ErrNoRoom) != (i < refused) {
					t.Fatalf("with %d bytes of room, purpose %d gets %v", room.Load(), p, err)
				}
			}
			if refused < len(purposes) {
				room.Store(-margin / 16 * marginSixteenths[purposes[refused]])
			}
		}
		if left := margin + room.Load(); left < margin/2 {
			t.Fatalf("only %d bytes are kept for what frees space", left)
		}

		var woken atomic.Bool
		c.Poll(func() bool {
			woken.Store(c.Room(Move) >= bytes)
			return woken.Load()
		})
		time.Sleep(time.Minute)
		if woken.Load() || c.Waiting() != 1 {
			t.Fatal("a move was woken on a full disk")
		}
		room.Store(0)
		time.Sleep(time.Second)
		if !woken.Load() || c.Waiting() != 0 {
			t.Fatal("a move sleeps on although the disk has room")
		}
	})
}
