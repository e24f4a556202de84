package cluster

import (
	"context"
	"time"

	"github.com/settmq/settmq/persistence"
)

// Tenure is the store of one broker on the leader. Apply returns once a majority
// has synced the commit, and fails with ErrDeposed when leadership is lost. Its
// Local space is not replicated, and lasts no longer than it does.
//
// Until it is closed it shows no other leader's commits, and the node applies none.
type Tenure struct {
	cluster *Cluster
	state   *state
	tenure  *tenure // the core's side of it
}

// Lead waits until this node leads the cluster and has applied all its log.
func (c *Cluster) Lead(ctx context.Context) (t *Tenure, err error) {
	err = c.await(ctx, func(k *core) (bool, error) {
		if k.vacant() {
			t = &Tenure{c, k.state, k.beginTenure()}
			c.tenure = t
		}
		return t != nil, nil
	})
	return t, err
}

// Open tells the cluster that the broker now takes clients.
func (t *Tenure) Open() {
	_ = t.cluster.do(func(*core) error { // a failure ends the tenure too
		t.tenure.serving = true
		return nil
	})
}

// Ending is closed when the broker should stop. Before a hand-over it can still
// commit, and so stop in good order.
func (t *Tenure) Ending() <-chan struct{} { return t.tenure.ending }

// Current waits until it is certain that no other node leads, and fails if the
// tenure ends first. It is asked after each read from a client, so that a leader
// which was frozen or cut off answers nothing from a state that is out of date.
func (t *Tenure) Current() error {
	const lookEvery = 2 * time.Millisecond
	for t.cluster.now() >= time.Duration(t.tenure.lease.Load()) {
		select {
		case <-t.Ending():
			return ErrDeposed
		case <-time.After(lookEvery):
		}
	}
	return nil
}

// Apply implements persistence.Store.
func (t *Tenure) Apply(commit *persistence.Commit) error {
	done := make(chan error, 1)
	err := t.cluster.do(func(k *core) error {
		k.commit(t.tenure, commit, func(err error) { done <- err })
		return nil
	})
	if err != nil {
		return err
	}
	return <-done
}

// Last implements persistence.Store.
func (t *Tenure) Last() uint64 { return t.state.position().Number }

// Get implements persistence.Store.
func (t *Tenure) Get(s persistence.Space, key []byte) ([]byte, error) { return t.state.get(s, key) }

// Scan implements persistence.Store.
func (t *Tenure) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	_, err := t.state.scan(r, visit)
	return err
}

// Close ends the tenure. The broker reads no more.
func (t *Tenure) Close() error {
	return t.cluster.do(func(k *core) error {
		if k.tenure == t.tenure {
			k.endTenure()
		}
		return nil
	})
}
