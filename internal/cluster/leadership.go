package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/settmq/settmq/persistence"
)

// Leadership is the store of one broker on the leader. Apply returns once a majority
// has synced the commit, and fails with ErrDeposed when leadership is lost. Its
// Local space is not replicated, and lasts no longer than it does.
//
// Until it is closed it shows no other leader's commits, and the node applies none.
type Leadership struct {
	cluster    *Cluster
	state      *state
	leadership *leadership // the core's side of it
}

// Lead waits until this node leads the cluster and has applied all its log.
func (c *Cluster) Lead(ctx context.Context) (t *Leadership, err error) {
	err = c.await(ctx, func(k *core) (bool, error) {
		if k.vacant() {
			t = &Leadership{c, k.state, k.beginLeadership()}
			c.leadership = t
		}
		return t != nil, nil
	})
	return t, err
}

// Open tells the cluster that the broker now takes clients.
func (t *Leadership) Open() {
	_ = t.cluster.do(func(*core) error { // a failure ends the leadership too
		t.leadership.serving = true
		return nil
	})
}

// Ending is closed when the broker should stop. Before a hand-over it can still
// commit, and so stop in good order.
func (t *Leadership) Ending() <-chan struct{} { return t.leadership.ending }

// Current waits until it is certain that no other node leads, and fails if the
// leadership ends first. It is asked after each read from a client, so that a leader
// which was frozen or cut off answers nothing from a state that is out of date.
func (t *Leadership) Current() error {
	const lookEvery = 2 * time.Millisecond
	for t.cluster.now() >= time.Duration(t.leadership.lease.Load()) {
		select {
		case <-t.Ending():
			return ErrDeposed
		case <-time.After(lookEvery):
		}
	}
	return nil
}

// Falters is asked before the sessions of a member are given up, whose link has ended. It
// reports whether the leadership ends instead. It does if this node has been the silent one, or if
// the member is back with its sessions. Those then go to the next leadership, even if that is
// on this node, and so keep what they hold.
func (t *Leadership) Falters(back bool) bool {
	ending := true
	if t.Current() == nil {
		_ = t.cluster.do(func(k *core) error { // a failure ends the leadership too
			l := t.leadership
			if !l.asked && ((l.lapsed > 0 && k.now()-l.lapsed < k.timing.silence()) || (back && k.mayBeginAnew())) {
				k.logger.Warn().Msg("a member's link was broken; its sessions and all others are taken over anew")
				l.askToEnd()
			}
			ending = l.asked
			return nil
		})
	}
	return ending
}

// Begin implements commit.Pipelined.
func (t *Leadership) Begin(commit *persistence.Commit, done func(error)) {
	taken := false
	err := t.cluster.do(func(k *core) error {
		taken = true
		k.commit(t.leadership, commit, done)
		return nil
	})
	if !taken {
		t.cluster.fail(err) // which has answered the earlier commits
		done(err)
	}
}

// Apply implements persistence.Store.
func (t *Leadership) Apply(commit *persistence.Commit) error {
	done := make(chan error, 1)
	t.Begin(commit, func(err error) { done <- err })
	return <-done
}

// Last implements persistence.Store.
func (t *Leadership) Last() uint64 { return t.state.position().Number }

// Get implements persistence.Store. Damage that the cluster can repair ends the leadership.
func (t *Leadership) Get(s persistence.Space, key []byte) ([]byte, error) {
	value, err := t.state.get(s, key)
	if errors.Is(err, persistence.ErrDamaged) {
		err = cmp.Or(t.stumble(s, key), err)
	}
	return value, err
}

// Scan implements persistence.Store, and treats damage as Get does.
func (t *Leadership) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	var stumbled error
	_, err := t.state.scan(r, func(key, value []byte) bool {
		if value == nil && !r.KeysOnly {
			stumbled = t.stumble(r.Space, key)
		}
		return stumbled == nil && visit(key, value)
	})
	if errors.Is(err, persistence.ErrDamaged) {
		t.cluster.fail(err)
		return errRepairing
	}
	return cmp.Or(err, stumbled)
}

// Close ends the leadership. The broker reads no more.
func (t *Leadership) Close() error {
	return t.cluster.do(func(k *core) error {
		if k.leadership == t.leadership {
			k.endLeadership()
		}
		return nil
	})
}
