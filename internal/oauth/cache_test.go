package oauth

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// keyServer has one key at a time, which is a number.
type keyServer struct {
	cache[int]
	key, fetches atomic.Int64
	down         atomic.Bool
}

func newKeyServer(t *testing.T) *keyServer {
	s := new(keyServer)
	s.key.Store(1)
	s.background = newBackground()
	t.Cleanup(s.background.close)
	s.fetch = func(context.Context) (*int, error) {
		s.fetches.Add(1)
		if s.down.Load() {
			time.Sleep(requestTimeout)
			return nil, errors.New("no answer")
		}
		return new(int(s.key.Load())), nil
	}
	return s
}

func (s *keyServer) knows(key int) bool {
	got, err := s.get(context.Background(), func(have *int) bool { return *have == key })
	return err == nil && *got == key
}

func TestAFloodNeitherReachesTheKeyServerNorKeepsANewKeyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := newKeyServer(t), time.Now()
		var flood sync.WaitGroup
		for range 50 {
			flood.Go(func() {
				for time.Since(start) < time.Minute {
					s.knows(-1)
				}
			})
		}
		time.Sleep(31 * time.Second)
		if at := time.Now(); !s.knows(1) || time.Since(at) > 0 {
			t.Error("a known key is refused, or waits")
		}
		s.key.Store(2)
		if at := time.Now(); !s.knows(2) || time.Since(at) > fetchInterval {
			t.Error("the new key is refused, or waits too long")
		}
		flood.Wait()
		if n, most := s.fetches.Load(), int64(time.Minute/fetchInterval)+1; n > most {
			t.Errorf("%d fetches in a minute, want at most %d", n, most)
		}
	})
}

func TestAWithdrawnKeyEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newKeyServer(t)
		s.knows(1)
		s.key.Store(2)
		time.Sleep(freshFor)
		if s.knows(1) {
			t.Error("the key is still taken")
		}

		s.down.Store(true)
		s.knows(3)
		s.down.Store(false)
		s.key.Store(3)
		time.Sleep(freshFor)
		if s.knows(2) {
			t.Error("an outage that is long over lets the key in")
		}
	})
}

func TestKnownKeysOutlastAnOutageForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newKeyServer(t)
		s.knows(1)
		s.down.Store(true)
		time.Sleep(time.Hour)
		if !s.knows(1) || s.knows(2) {
			t.Error("the keys are not those that were known")
		}
		if at := time.Now(); !s.knows(1) || time.Since(at) > 0 {
			t.Error("a known key waits for a server that is down")
		}
		time.Sleep(usableFor)
		if s.knows(1) {
			t.Error("the key is still taken")
		}
		s.down.Store(false)
		if !s.knows(1) {
			t.Error("the key is not taken once the server is back")
		}
	})
}

func TestCloseEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newKeyServer(t)
		s.knows(1)
		time.AfterFunc(time.Millisecond, s.background.close)
		if at := time.Now(); s.knows(2) || s.knows(3) || time.Since(at) > time.Millisecond {
			t.Error("it went on waiting")
		}
	})
}
