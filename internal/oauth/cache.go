package oauth

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// fetchInterval is the least time between the end of one fetch and the next, however
	// many tokens name keys that nobody has.
	fetchInterval = 2 * time.Second
	// freshFor is how long a key may still be taken once the issuer has withdrawn it.
	freshFor = 5 * time.Minute
	// usableFor is how long a document serves while its server cannot be reached.
	usableFor = 24 * time.Hour
)

var errClosed = errors.New("the broker is stopping")

// background runs fetches, which outlast the logins that ask for them.
type background struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex // orders a start with the close
	running sync.WaitGroup
}

func newBackground() *background {
	b := new(background)
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

func (b *background) start(do func(context.Context)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() == nil {
		b.running.Go(func() { do(b.ctx) })
	}
}

func (b *background) close() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.running.Wait()
}

// cache holds one of an issuer's documents. All who need a newer one share the next fetch. They
// wait for its turn and are not refused, so that a flood of unknown key ids cannot keep out
// the first token of a new key.
type cache[T any] struct {
	background *background
	fetch      func(context.Context) (*T, error)

	mu             sync.Mutex
	value          *T
	fetched, tried time.Time
	err            error         // of the last fetch
	next           chan struct{} // closed when the coming fetch has ended; nil if none is coming
}

// get returns the document. It fetches it anew if it is old or does not suffice, and the
// result may still not suffice.
func (c *cache[T]) get(ctx context.Context, suffices func(*T) bool) (*T, error) {
	value, next := c.look(suffices)
	if value != nil {
		return value, nil
	}
	select {
	case <-next:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.background.ctx.Done():
		return nil, errClosed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil && !c.serves(suffices) {
		return nil, c.err
	}
	return c.value, nil
}

// look returns the document, or else what to wait for.
func (c *cache[T]) look(suffices func(*T) bool) (*T, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	serves := c.serves(suffices)
	if serves && time.Since(c.fetched) < freshFor {
		return c.value, nil
	}
	if c.next == nil {
		c.next = make(chan struct{})
		turn := c.tried.Add(fetchInterval)
		c.background.start(func(ctx context.Context) { c.refresh(ctx, turn) })
	}
	if serves && c.err != nil && time.Since(c.tried) < freshFor { // a server that is known to be down delays nobody
		return c.value, nil
	}
	return nil, c.next
}

func (c *cache[T]) serves(suffices func(*T) bool) bool {
	return c.value != nil && time.Since(c.fetched) < usableFor && suffices(c.value)
}

func (c *cache[T]) refresh(ctx context.Context, turn time.Time) {
	select {
	case <-time.After(time.Until(turn)):
	case <-ctx.Done():
		return
	}
	value, err := c.fetch(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tried, c.err = time.Now(), err
	if err == nil {
		c.value, c.fetched = value, c.tried
	}
	close(c.next)
	c.next = nil
}
