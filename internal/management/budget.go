package management

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// smallAnswerBytes and smallBodyBytes are what a request may use without asking.
	// That is about what its connection costs anyway.
	smallAnswerBytes = 64 << 10
	smallBodyBytes   = 4 << 10
	// itemBytes is what a list holds for each item while it is sorted and written.
	itemBytes = 96

	// largeAnswers is how many are worked on at once, since each keeps a core busy.
	largeAnswers = 4

	maxWait          = 20 * time.Second
	maxSharesPerUser = 256
	// lookInterval is how often a request that waits looks for a slow client.
	lookInterval = 100 * time.Millisecond
)

var errBusy = unavailable("too many large requests are in progress; try again")

// budget bounds the memory of requests in progress. A request takes one share,
// before it uses the memory, and waits if there is no room. One that is larger
// than the whole budget runs alone.
//
// A share is held at the client's pace. So while a request waits, the holders
// whose clients have stalled are cut off, and so are other users' slow ones. The
// next to go on is one of the user who holds least, and among equals they take turns.
type budget struct {
	limit      int64
	maxHolders int
	// farewell is how long a client that is cut off has to read why.
	farewell time.Duration

	mu      sync.Mutex
	used    int64
	byUser  map[string]int64
	holders []*share
	waiting []*share // in order of arrival
	grants  uint64
}

type share struct {
	budget  *budget
	bytes   int64
	user    string
	client  *client
	granted chan struct{}
	// served is the number of the latest grant to its user.
	served uint64
}

// newBudgets scales with the broker's memory limit, of which 0 is none.
func newBudgets(memoryLimit int64) (answers, bodies *budget) {
	const least, most = 8 << 20, 256 << 20
	limit := int64(most)
	if memoryLimit > 0 {
		limit = min(max(memoryLimit/8, least), most)
	}
	return &budget{limit: limit, maxHolders: largeAnswers, byUser: map[string]int64{}},
		&budget{limit: limit / 2, maxHolders: math.MaxInt, farewell: closeGrace, byUser: map[string]int64{}}
}

// take returns once s is granted. Whatever it returns, s is to be released.
func (b *budget) take(ctx context.Context, s *share) error {
	if !b.join(s) {
		return errBusy
	}
	look, giveUp := time.NewTicker(lookInterval), time.NewTimer(maxWait)
	defer look.Stop()
	defer giveUp.Stop()
	for {
		select {
		case <-s.granted:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-giveUp.C:
			return errBusy
		case <-look.C:
			b.makeRoomFor(s)
		}
	}
}

func (b *budget) join(s *share) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := 0
	for _, other := range slices.Concat(b.holders, b.waiting) {
		if other.user == s.user {
			own, s.served = own+1, max(s.served, other.served)
		}
	}
	if own >= maxSharesPerUser {
		return false
	}
	s.granted = make(chan struct{})
	b.waiting = append(b.waiting, s)
	b.grant()
	return true
}

// shrink gives back what a share, if it is not nil, has beyond bytes.
func (s *share) shrink(bytes int64) {
	if s == nil {
		return
	}
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if spare := s.bytes - bytes; spare > 0 && slices.Contains(b.holders, s) {
		s.bytes = bytes
		b.charge(s.user, -spare)
		b.grant()
	}
}

// release does nothing for nil, or a second time.
func (s *share) release() {
	if s == nil {
		return
	}
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.holders, s); i >= 0 {
		b.holders = slices.Delete(b.holders, i, i+1)
		b.charge(s.user, -s.bytes)
	}
	b.leaveLine(s)
	b.grant()
}

func (b *budget) charge(user string, bytes int64) {
	b.used += bytes
	b.byUser[user] += bytes
	if b.byUser[user] == 0 {
		delete(b.byUser, user)
	}
}

func (b *budget) leaveLine(s *share) {
	b.waiting = slices.DeleteFunc(b.waiting, func(other *share) bool { return other == s })
}

// next returns the share to grant next, or nil. Nothing overtakes it, or a large
// one might wait for ever.
func (b *budget) next() (next *share) {
	for _, s := range b.waiting {
		if next == nil || cmp.Or(cmp.Compare(b.byUser[s.user], b.byUser[next.user]), cmp.Compare(s.served, next.served)) < 0 {
			next = s
		}
	}
	return next
}

func (b *budget) fits(s *share, holders int, used int64) bool {
	return holders == 0 || (holders < b.maxHolders && used+s.bytes <= b.limit)
}

func (b *budget) grant() {
	for s := b.next(); s != nil && b.fits(s, len(b.holders), b.used); s = b.next() {
		b.grants++
		for _, other := range b.waiting {
			if other.user == s.user {
				other.served = b.grants
			}
		}
		b.leaveLine(s)
		b.holders = append(b.holders, s)
		b.charge(s.user, s.bytes)
		close(s.granted)
	}
}

// makeRoomFor cuts off as many slow clients as stand in the way of s, if it is next.
func (b *budget) makeRoomFor(s *share) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next() != s {
		return
	}
	holders, used := len(b.holders), b.used
	for _, h := range b.holders {
		if !b.fits(s, holders, used) && h.client.cutOffIfSlow(h.user == s.user, b.farewell) {
			holders, used = holders-1, used-h.bytes
		}
	}
}

func (r *request) newShare(b *budget, bytes int64) *share {
	s := &share{budget: b, bytes: bytes, client: r.client}
	if r.user != nil {
		s.user = r.user.Name
	}
	return s
}

// reserve comes before a request gathers what it answers with. It is called at
// most once, so that no request waits while it holds what others wait for.
func (r *request) reserve(bytes int64) error {
	if bytes <= smallAnswerBytes {
		return nil
	}
	r.answerShare = r.newShare(r.server.answers, bytes)
	return r.server.answers.take(r.Context(), r.answerShare)
}

func (r *request) reserveItems(n int) error { return r.reserve(int64(n) * itemBytes) }

// keep says how much of what a request has reserved it still needs.
func (r *request) keep(bytes int64) {
	if bytes <= smallAnswerBytes {
		r.answerShare.release()
	} else {
		r.answerShare.shrink(bytes)
	}
}
