package commit

import (
	"testing"
	"testing/synctest"
	"time"
)

const poolBytes = 64 << 20

// holder is a client of a pool, who leaves when evicted.
type holder struct {
	*Account
	woken, evicted chan struct{}
}

func hold(t *testing.T, p *Pool, bytes int64) *holder {
	h := &holder{woken: make(chan struct{}, 1), evicted: make(chan struct{})}
	h.Account = p.Open(func() { h.woken <- struct{}{} }, func(int64) {
		close(h.evicted)
		go h.Close()
	})
	t.Cleanup(h.Close)
	h.Charge(bytes)
	return h
}

func happened(c chan struct{}) bool {
	synctest.Wait()
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestOnlyTheHeaviestWhoStallIsEvictedAndOnlyForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(poolBytes)
		light, served, heavy := hold(t, p, 10<<20), hold(t, p, 35<<20), hold(t, p, 30<<20)
		light.AwaitClient()
		heavy.AwaitClient()
		time.Sleep(time.Hour)
		if happened(light.evicted) || happened(heavy.evicted) {
			t.Fatal("a client was evicted although nobody waits")
		}
		if small := hold(t, p, 0); !small.Charge(AllowanceBytes) {
			t.Fatal("an ordinary message has to wait")
		}

		waiter := hold(t, p, 20<<20)
		if happened(waiter.woken) {
			t.Fatal("the pool was overdrawn twice")
		}
		time.Sleep(StallTime + time.Second)
		if happened(light.evicted) || happened(served.evicted) || !happened(heavy.evicted) || !happened(waiter.woken) {
			t.Fatal("want only the heavy client evicted, and its memory given to the one who waits")
		}
	})
}

func TestATrickleIsAStallButTheBrokersOwnTimeIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(poolBytes)
		slow, steady := hold(t, p, 40<<20), hold(t, p, 60<<20)
		hold(t, p, 50<<20)
		for second := range time.Duration(10) {
			if happened(slow.evicted) != (second >= 2*StallTime/time.Second) {
				t.Fatalf("after %d seconds, half of them its own, the eviction is wrong", second)
			}
			slow.AwaitClient()
			steady.AwaitClient()
			time.Sleep(time.Second / 2)
			slow.ClientAnswered()
			steady.ClientAnswered()
			steady.Progress()
			time.Sleep(time.Second / 2)
		}
		if happened(steady.evicted) {
			t.Fatal("a client that makes progress was evicted")
		}
	})
}

func TestNobodyIsEvictedForAShortWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(poolBytes)
		busy := hold(t, p, 1<<20)
		busy.AwaitClient()
		time.Sleep(time.Minute)
		first, _, third := hold(t, p, 30<<20), hold(t, p, 30<<20), hold(t, p, 30<<20)
		time.Sleep(time.Second)
		first.Refund(30 << 20)
		if !happened(third.woken) || happened(busy.evicted) {
			t.Fatal("want the third served in its turn, and the busy client left alone")
		}
	})
}
