package vhost

import (
	"maps"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// A shared subscription is one durable queue, which its members consume. It goes with the
// last session that is a member, connected or not.

// MQTTShareArgument marks the queue of a shared subscription.
const MQTTShareArgument = "x-mqtt-share"

// mqttShareBytes bounds the shared subscriptions of one session, which are in its record.
const mqttShareBytes = 192 << 10

func shareCost(name string, subscription field.Table) int64 { return quota.Size(subscription, name) }

// Shares returns what Join was given, by queue.
func (s *MQTTSession) Shares() map[string]field.Table { return maps.Clone(s.shares) }

// Join makes the session a member, or replaces what it keeps of its subscription. It comes
// before the queue is declared, so that the last member's leaving cannot take that away.
func (s *MQTTSession) Join(a *Access, name string, subscription field.Table) error {
	_, member := s.shares[name]
	room := a.admit(shareCost(name, subscription), s.stored)
	return a.change(func(v *VHost) error {
		if !member {
			if s.cost()+room.bytes > mqttShareBytes {
				return reply.PreconditionFailed.Errorf("the session has %d shared subscriptions, and no room for more", len(s.shares))
			}
			if err := room.check("join a shared subscription"); err != nil {
				return err
			}
			v.mqtt.members[name]++
		}
		if s.shares == nil {
			s.shares = map[string]field.Table{}
		}
		s.shares[name] = subscription
		s.changed()
		return nil
	})
}

// Leave undoes Join.
func (s *MQTTSession) Leave(a *Access, name string) {
	_ = a.change(func(*VHost) error { // a vhost that is deleted needs nothing more
		if _, member := s.shares[name]; member {
			s.leave(&a.op, name)
			s.changed()
		}
		return nil
	})
}

// leave needs the gate and the vhost's lock.
func (s *MQTTSession) leave(op *queue.Op, name string) {
	v := s.vhost
	delete(s.shares, name)
	v.mqtt.members[name]--
	if v.mqtt.members[name] == 0 {
		delete(v.mqtt.members, name)
		v.deleteUnshared(op, v.queues[name])
	}
}

func (v *VHost) isUnshared(q *queue.Queue) bool {
	_, shared := q.Arguments.Get(MQTTShareArgument)
	return shared && v.mqtt.members[q.Name] == 0
}

func (v *VHost) deleteUnshared(op *queue.Op, q *queue.Queue) {
	if q != nil && v.isUnshared(q) {
		_, _ = v.deleteQueue(op, q, queue.Condition{}) // with no condition it cannot fail
	}
}

// deleteOrphanedShares has the queues deleted whose members all ended with the last run.
func (v *VHost) deleteOrphanedShares() {
	var orphans []string
	v.mu.RLock()
	for name, q := range v.queues {
		if v.isUnshared(q) {
			orphans = append(orphans, name)
		}
	}
	v.mu.RUnlock()
	if len(orphans) == 0 {
		return
	}
	clock, timer := v.registry.Env.Clock, &v.mqtt.orphans
	timer.Fire = func() {
		more := v.removeSome(func(op *queue.Op) bool {
			v.deleteUnshared(op, v.queues[orphans[0]])
			orphans = orphans[1:]
			return len(orphans) > 0
		})
		if more {
			clock.Set(timer, clock.Now())
		}
	}
	clock.Set(timer, clock.Now())
}
