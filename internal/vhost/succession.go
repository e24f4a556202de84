package vhost

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/persistence"
)

// In a cluster a session outlasts the leader, and so does all that it has declared: every
// queue is stored, an exclusive one with the id of its owner. The next leader keeps those
// until their owners have had the time to come to it. So nothing is unroutable meanwhile,
// and nobody else gets an exclusive queue's name.

// ErrBereft refuses a session that comes back after its exclusive queues or its MQTT session
// were given up.
var ErrBereft = reply.ConnectionForced.Errorf("this node was cut off from the cluster, which has given up what the connection had to itself")

// succession is what a vhost has from the last leader. Its lock guards it.
type succession struct {
	absent   map[uint64]*Access // stand-ins for the owners of exclusive queues
	consumed []*queue.Queue     // auto-delete ones that are not durable, and have had a consumer
}

// leaders numbers a cluster's leaders from 1.
type leaders struct {
	// crashed is the last one that did not stop in good order, or 0.
	present, crashed uint64
}

// countLeader also gives this one ids for its sessions that no other has had.
func (r *Registry) countLeader() error {
	const sessionBits = 40
	key, store, l := commit.KindNode.Named("leaders"), r.Env.Committer.Store(), &r.leaders
	switch value, err := commit.Read(store, persistence.Replicated, key); {
	case err == nil && len(value) == 16:
		l.present, l.crashed = binary.BigEndian.Uint64(value), binary.BigEndian.Uint64(value[8:])
	case err == nil, errors.Is(err, persistence.ErrDamaged):
		l.present, l.crashed = store.Last(), store.Last() // each has made a commit
	case !errors.Is(err, persistence.ErrNotFound):
		return err
	}
	if !r.Env.Blocks.FoundClean() {
		l.crashed = l.present
	}
	l.present++
	r.Env.Committer.Put(key, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, l.present), l.crashed))
	r.sessionIDs.Store(l.present << sessionBits)
	return nil
}

// Leader returns the number of this broker among its cluster's leaders.
func (r *Registry) Leader() uint64 { return r.leaders.present }

// loadSuccession needs the gate.
func (r *Registry) loadSuccession() error {
	err := errors.Join(r.loadProgress(), r.loadLogins())
	if err == nil && r.config.Replicated {
		err = r.countLeader()
	}
	return err
}

// inherit notes a queue that has been loaded.
func (v *VHost) inherit(q *queue.Queue, consumed bool) {
	s := &v.succession
	if consumed {
		s.consumed = append(s.consumed, q)
	}
	if q.Owner == 0 {
		return
	}
	if s.absent == nil {
		s.absent = map[uint64]*Access{}
	}
	if s.absent[q.Owner] == nil {
		r := v.registry
		owner := &Access{registry: r, vhost: v, id: q.Owner, op: queue.Op{Env: r.Env}, exclusive: map[*queue.Queue]struct{}{}}
		s.absent[q.Owner], v.owners[q.Owner] = owner, owner
	}
	s.absent[q.Owner].exclusive[q] = struct{}{}
}

// disinherit deletes the queues that a single node would not have stored. It may have been
// a member, or have a cluster's backup.
func (v *VHost) disinherit(op *queue.Op) {
	for _, q := range v.queues {
		if !q.Lasting() {
			_, _ = v.deleteQueue(op, q, queue.Condition{}) // with no condition it cannot fail
		}
	}
	v.succession = succession{}
	clear(v.owners)
}

// noteConsumed has the next leader delete an auto-delete queue whose consumers do not come to it.
func (a *Access) noteConsumed(q *queue.Queue) {
	if !q.AutoDelete || q.Lasting() || !q.Kept {
		return
	}
	_ = a.change(func(v *VHost) error { // a vhost that is deleted needs nothing more
		if v.queues[q.Name] == q {
			v.storeQueue(q, flagField("consumed", true))
		}
		return nil
	})
}

// handsOver reports whether the sessions that close now are going on to the next leader.
func (r *Registry) handsOver() bool { return r.config.Replicated && r.Env.Stopping() }

// ConnectCarried is Connect for a session that can outlast the leader. With an id other than
// 0 it has done so, and gets back its exclusive queues. holds says that it cannot do without
// what it has had to itself.
func (r *Registry) ConnectCarried(id uint64, holds bool, user *auth.User, vhost string, client Client) (*Access, error) {
	if id == 0 {
		a, err := r.Connect(user, vhost, client)
		if err == nil {
			a.tracker = r.newTracker(a.id)
		}
		return a, err
	}
	t := r.claimTracker(id)
	var a *Access
	err := ErrBereft
	if !holds || !t.bereft {
		a, err = r.connect(id, user, vhost, client)
	}
	if err != nil {
		t.keep()
		return nil, err
	}
	a.tracker = t
	a.resuming.Store(true)
	if t.bereft {
		t.setBereft(false) // it has had nothing to lose
	}
	v := a.vhost
	v.mu.Lock()
	defer v.mu.Unlock()
	if standIn := v.succession.absent[id]; standIn != nil {
		delete(v.succession.absent, id)
		a.exclusive, v.owners[id] = standIn.exclusive, a
	}
	return a, nil
}

// Resumed ends the making again of a session's channels and consumers, of which no events tell.
func (a *Access) Resumed() { a.resuming.Store(false) }

// ID returns the session's id, which in a cluster no other session has had.
func (a *Access) ID() uint64 { return a.id }

// Holds reports whether the session has an exclusive queue or an MQTT client's session.
func (a *Access) Holds() bool {
	a.vhost.mu.RLock()
	defer a.vhost.mu.RUnlock()
	return len(a.exclusive) > 0 || a.intake.clientID != ""
}

// Abandon comes before Close if the session's node is out of reach. The session may come
// back, unless it loses something that it holds.
func (a *Access) Abandon() {
	t := a.tracker
	if a.registry.handsOver() {
		return
	}
	if a.Holds() {
		t.setBereft(true)
	}
	a.tracker = nil
	if t.stored {
		t.keep()
	}
}

func (t *tracker) setBereft(bereft bool) {
	op := t.registry.begin()
	defer op.End()
	t.bereft = bereft
	t.touch()
}

// untrack is part of Close.
func (a *Access) untrack() {
	if a.tracker != nil {
		a.op.Begin()
		defer a.op.End()
		a.tracker.remove()
	}
}

// GiveUpAbsent deletes what belongs to the sessions that have not come to this leader, and
// the auto-delete queues that only they consumed from.
func (r *Registry) GiveUpAbsent() {
	for _, v := range r.VHosts() {
		v.mu.Lock()
		s := v.succession
		v.succession = succession{}
		v.mu.Unlock()
		for _, id := range slices.Sorted(maps.Keys(s.absent)) {
			if r.handsOver() {
				return
			}
			t := r.claimTracker(id)
			t.setBereft(true)
			t.keep()
			s.absent[id].Close()
		}
		for _, q := range s.consumed {
			op := r.begin()
			if !r.handsOver() {
				v.deleteQueueIf(op, q, queue.Condition{IfUnused: true, Abandoned: true})
			}
			op.End()
			r.Env.Committer.Throttle()
		}
		if r.damaged.Load() == 0 && !r.handsOver() { // or a member may only be unreadable
			v.deleteOrphanedShares()
		}
	}
}

// Suspend ends a connection's hold and changes nothing, so that the next leader can give it back.
func (s *MQTTSession) Suspend() {
	v := s.vhost
	v.mu.Lock()
	defer v.mu.Unlock()
	v.registry.Env.Clock.Stop(&s.timer)
	close(s.holder.done)
	s.holder = nil
}
