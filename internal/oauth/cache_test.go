package oauth

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// keyServer has one key at a time, which is a number.
type keyServer struct {
	cache[int]
	key, fetches int
	down         bool
}

func newKeyServer(t *testing.T) *keyServer {
	s := &keyServer{key: 1}
	s.background = newBackground()
	t.Cleanup(s.background.close)
	s.fetch = func(context.Context) (*int, error) {
		s.fetches++
		if s.down {
			time.Sleep(requestTimeout)
			return nil, errors.New("no answer")
		}
		return new(s.key), nil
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
		synctest.Wait()
		s.key = 2
		if at := time.Now(); !s.knows(2) || time.Since(at) > fetchInterval {
			t.Error("the new key is refused, or waits too long")
		}
		flood.Wait()
		if most := int(time.Minute/fetchInterval) + 1; s.fetches > most {
			t.Errorf("%d fetches in a minute, want at most %d", s.fetches, most)
		}
	})
}

func TestAWithdrawnKeyEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newKeyServer(t)
		s.knows(1)
		s.key = 2
		time.Sleep(freshFor)
		if s.knows(1) {
			t.Error("the key is still taken")
		}
	})
}

func TestKnownKeysOutlastAnOutageForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newKeyServer(t)
		s.knows(1)
		s.down = true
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
		s.down = false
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
