package commit

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// AllowanceBytes is what an account may hold although its pool is short, so that
	// ordinary messages never wait for those who hoard.
	AllowanceBytes = 128 << 10
	// StallTime is how long a client may sit on memory, and how long another waits for it.
	StallTime = 3 * time.Second
	// stallCheck is how often the holders are looked at while their pool is short.
	stallCheck = 100 * time.Millisecond
)

// Pool is memory that connections hold and that cannot be paged out: bodies on
// their way in, open transactions, or deliveries on their way out.
//
// The one who spends, pays. When the pool is short, those who ask for much wait,
// and if that lasts, the heaviest of those who have stalled are evicted. One account
// at a time may overdraw the pool. That lets in a message larger than the pool, and
// ends the deadlock of several that each hold half of what they need.
type Pool struct {
	limit int64

	mu        sync.Mutex // guards the rest, and the accounts
	used      int64
	holders   map[*Account]struct{}
	line      []*Account // oldest first
	overdrawn *Account
	checking  bool
}

// NewPool returns a pool of the given size. A nil *Pool has no limit.
func NewPool(limit int64) *Pool { return &Pool{limit: limit, holders: map[*Account]struct{}{}} }

// Used returns the bytes that the pool's accounts hold.
func (p *Pool) Used() int64 {
	if p == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// Limit returns the size of the pool, or 0 for no limit.
func (p *Pool) Limit() int64 {
	if p == nil {
		return 0
	}
	return p.limit
}

// Dwarfs reports whether so many bytes are small beside the pool.
func (p *Pool) Dwarfs(bytes int64) bool { return p == nil || bytes < p.limit/4 }

// Account is what one connection holds of a pool. A nil *Account has no limit.
type Account struct {
	pool *Pool
	// wake and evict are called with the pool locked, and only leave word.
	wake  func()
	evict func(held int64)

	held    int64     // credit included
	credit  int64     // granted while it waited, and not yet charged
	wanted  int64     // not 0 while it is in line
	queued  time.Time // when it got in line
	evicted bool

	// How long the broker has waited for the client since its last progress, and when
	// the present wait began, or 0. Time that the broker takes itself never counts.
	waited, waitingSince atomic.Int64
}

// Open returns a new account. wake is called when a charge that failed is worth
// another try. evict asks the client to end, and so give back what it holds.
func (p *Pool) Open(wake func(), evict func(held int64)) *Account {
	if p == nil {
		return nil
	}
	return &Account{pool: p, wake: wake, evict: evict}
}

// Charge takes bytes from the pool, or reports that the account has to wait.
func (a *Account) Charge(bytes int64) bool {
	if a == nil {
		return true
	}
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.credit >= bytes {
		a.credit -= bytes
		return true
	}
	more := bytes - a.credit
	if p.grant(a, more, len(p.line) == 0) {
		a.credit = 0
		return true
	}
	if a.wanted == 0 {
		p.line, a.queued = append(p.line, a), time.Now()
	}
	a.wanted = more
	p.serveLine()
	return false
}

// ChargeSpare is Charge for memory that only makes the client faster. It takes from
// the first half of the pool and never waits in line, so nobody is evicted for it.
func (a *Account) ChargeSpare(bytes int64) bool {
	if a == nil {
		return true
	}
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case a.credit >= bytes:
		a.credit -= bytes
	case a.held+bytes <= AllowanceBytes && p.used <= p.limit, len(p.line) == 0 && p.used+bytes <= p.limit/2:
		p.add(a, bytes)
	default:
		return false
	}
	return true
}

// Force charges memory that is in use already.
func (a *Account) Force(bytes int64) {
	if a == nil || bytes == 0 {
		return
	}
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.pool.add(a, bytes)
}

// Refund gives bytes back, which counts as progress.
func (a *Account) Refund(bytes int64) {
	if a == nil || bytes == 0 {
		return
	}
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(a, -bytes)
	a.Progress()
	p.serveLine()
}

// Forgo gives up a charge that is no longer wanted, whether it has been granted or not.
func (a *Account) Forgo() {
	if a == nil {
		return
	}
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.withdraw(a, a.credit)
}

// Progress notes that the client has moved a good part of what it holds.
func (a *Account) Progress() {
	if a == nil {
		return
	}
	a.waited.Store(0)
	if since := a.waitingSince.Load(); since != 0 {
		a.waitingSince.CompareAndSwap(since, time.Now().UnixNano())
	}
}

// AwaitClient says that it is the client's turn to read or write, until ClientAnswered.
func (a *Account) AwaitClient() {
	if a != nil {
		a.waitingSince.Store(time.Now().UnixNano())
	}
}

// ClientAnswered ends AwaitClient.
func (a *Account) ClientAnswered() {
	if a != nil {
		a.waited.Add(nanosSince(a.waitingSince.Swap(0)))
	}
}

func nanosSince(began int64) int64 {
	if began == 0 {
		return 0
	}
	return time.Now().UnixNano() - began
}

func (a *Account) stalled() bool {
	return time.Duration(a.waited.Load()+nanosSince(a.waitingSince.Load())) >= StallTime
}

// Close gives back all that the account holds.
func (a *Account) Close() {
	if a == nil {
		return
	}
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.withdraw(a, a.held)
}

// withdraw takes a out of the line, and takes back bytes that include its credit.
func (p *Pool) withdraw(a *Account, bytes int64) {
	if a.wanted > 0 {
		p.line = slices.DeleteFunc(p.line, func(other *Account) bool { return other == a })
	}
	a.wanted, a.credit = 0, 0
	p.add(a, -bytes)
	p.serveLine()
}

func (p *Pool) add(a *Account, bytes int64) {
	if a.held == 0 && bytes > 0 {
		p.holders[a] = struct{}{}
		a.Progress()
	}
	a.held += bytes
	p.used += bytes
	if a.held == 0 {
		delete(p.holders, a)
	}
	if p.overdrawn == a && a.held <= AllowanceBytes {
		p.overdrawn = nil
	}
	if p.used > 2*p.limit {
		p.checkSoon()
	}
}

// grant keeps the last quarter of the pool for light accounts, and a further one for
// the lightest. A heavy one gets nothing ahead of its turn.
func (p *Pool) grant(a *Account, bytes int64, itsTurn bool) bool {
	held, used := a.held+bytes, p.used+bytes
	if p.overdrawn != nil {
		used -= p.overdrawn.held
	}
	switch {
	case held <= AllowanceBytes && used <= p.limit/4*5, p.overdrawn == a:
	case held <= p.limit/16 && used <= p.limit:
	case !itsTurn:
		return false
	case used <= p.limit/4*3:
	case p.overdrawn == nil:
		p.overdrawn = a
	default:
		return false
	}
	p.add(a, bytes)
	return true
}

func (p *Pool) serveLine() {
	itsTurn := true
	p.line = slices.DeleteFunc(p.line, func(a *Account) bool {
		if !p.grant(a, a.wanted, itsTurn) {
			itsTurn = false
			return false
		}
		a.credit, a.wanted = a.credit+a.wanted, 0
		a.wake()
		return true
	})
	if len(p.line) > 0 {
		p.checkSoon()
	}
}

func (p *Pool) checkSoon() {
	if !p.checking {
		p.checking = true
		time.AfterFunc(stallCheck, p.evictStalled)
	}
}

// evictStalled frees as much as is wanted, from the heaviest down. Light holders
// go only when there are so many that they alone overrun the pool.
func (p *Pool) evictStalled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.checking = false
	short := p.used - 2*p.limit
	if p.overdrawn != nil {
		short -= p.overdrawn.held
	}
	if len(p.line) == 0 && short <= 0 {
		return
	}
	p.checkSoon()
	short = max(short, 0)
	// A worker that is busy does not read either. It is not closed for a line that moves.
	if len(p.line) > 0 && time.Since(p.line[0].queued) >= StallTime {
		for _, a := range p.line {
			short += a.wanted
		}
	}
	var stalled []*Account
	for a := range p.holders {
		if a.evicted {
			short -= a.held
		} else if a.stalled() {
			stalled = append(stalled, a)
		}
	}
	slices.SortFunc(stalled, func(x, y *Account) int { return cmp.Compare(y.held, x.held) })
	for _, a := range stalled {
		if short <= 0 || (a.held <= AllowanceBytes && p.used-a.held <= p.limit) {
			return
		}
		a.evicted = true
		short -= a.held
		a.evict(a.held)
	}
}

// EvictHeaviest is for a broker that is short of memory as a whole. Its clients are
// blocked and so never count as stalled, yet what they hold may be all that can be freed.
func (p *Pool) EvictHeaviest() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var heaviest *Account
	for a := range p.holders {
		if a.held > p.limit/16 && (heaviest == nil || a.held > heaviest.held) {
			heaviest = a
		}
	}
	if heaviest != nil && !heaviest.evicted {
		heaviest.evicted = true
		heaviest.evict(heaviest.held)
	}
}
