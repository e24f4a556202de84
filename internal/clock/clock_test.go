package clock

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const epoch Time = 1_000_000

func TestSoonerTakesZeroForNever(t *testing.T) {
	for _, c := range [][3]Time{{0, 0, 0}, {0, 5, 5}, {5, 0, 5}, {3, 5, 3}, {5, 3, 3}} {
		if got := Sooner(c[0], c[1]); got != c[2] {
			t.Errorf("Sooner(%d, %d) = %d", c[0], c[1], got)
		}
	}
}

func TestAdvanceFiresEachTimerAtItsLastDeadline(t *testing.T) {
	for seed := range uint64(50) {
		r, c := rand.New(rand.NewPCG(seed, 0)), Frozen(epoch)
		timers, due := make([]Timer, 20), map[int]Time{}
		var fired []Time
		for i := range timers {
			timers[i].Fire = func() {
				if due[i] != c.Now() {
					t.Fatalf("seed %d: timer %d fired at %d, want %d", seed, i, c.Now(), due[i])
				}
				fired = append(fired, c.Now())
				delete(due, i)
			}
		}
		for range 300 {
			switch i := r.IntN(len(timers)); r.IntN(4) {
			case 0:
				c.Stop(&timers[i])
				delete(due, i)
			case 1:
				end := c.Now() + Time(r.IntN(50))
				c.Advance(end.Sub(c.Now()))
				for i, at := range due {
					if at <= end {
						t.Fatalf("seed %d: timer %d was due at %d, and it is %d", seed, i, at, end)
					}
				}
				if c.Now() != end {
					t.Fatalf("seed %d: advanced to %d, want %d", seed, c.Now(), end)
				}
			default:
				due[i] = c.Now() + Time(r.IntN(200))
				c.Set(&timers[i], due[i])
			}
		}
		if len(fired) == 0 || !slices.IsSorted(fired) {
			t.Fatalf("seed %d: fired at %v", seed, fired)
		}
	}
}

func TestAdvanceFollowsTimersThatSetTimers(t *testing.T) {
	c, hops := Frozen(epoch), 0
	var timer Timer
	timer.Fire = func() {
		hops++
		c.Set(&timer, c.Now().Add(time.Hour))
	}
	c.Set(&timer, epoch.Add(time.Hour))
	c.Advance(210 * time.Minute)
	if hops != 3 || c.Offset() != 210*time.Minute {
		t.Errorf("%d hops in %v", hops, c.Offset())
	}
}

func TestTimeNeverGoesBack(t *testing.T) {
	c := Frozen(epoch)
	var firedAt Time
	c.Set(&Timer{Fire: func() { firedAt = c.Now() }}, epoch-100)
	c.Advance(-time.Hour)
	if firedAt != epoch || c.Now() != epoch {
		t.Errorf("an overdue timer fired at %d, and it is now %d", firedAt, c.Now())
	}
}

func TestRunningClockFiresByItself(t *testing.T) {
	c := New(24 * time.Hour)
	c.Start()
	defer c.Close()
	if ahead := time.Until(c.Now().Std()); ahead < 23*time.Hour {
		t.Errorf("the clock is %v ahead", ahead)
	}
	c.Set(&Timer{Fire: func() { t.Error("the later timer fired") }}, c.Now().Add(time.Hour))
	fired, at := make(chan Time, 1), c.Now().Add(2*time.Millisecond)
	c.Set(&Timer{Fire: func() { fired <- c.Now() }}, at)
	select {
	case now := <-fired:
		if now < at {
			t.Errorf("fired %v early", at.Sub(now))
		}
	case <-time.After(time.Minute):
		t.Error("the timer never fired")
	}
}
