package vhost

import (
	"cmp"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/retained"
	"github.com/settmq/settmq/internal/topic"
)

// MQTTExtra is what publishing a message does beyond enqueuing it.
type MQTTExtra struct {
	// PacketID, if not 0, is that of a message with QoS 2, and is remembered.
	PacketID uint16
	// Retain has the message retained.
	Retain bool
	will   bool
}

// Publish is Access.Publish for a run with an extra for each message. It stops before one
// that the limit on retained messages has no room for, and then returns its index and why.
func (s *MQTTSession) Publish(a *Access, run []Publication, extras []MQTTExtra) (stored bool, n int, err error) {
	n = len(run)
	if !slices.ContainsFunc(extras, func(x MQTTExtra) bool { return x != MQTTExtra{} }) {
		return a.Publish(run), n, nil
	}
	if slices.ContainsFunc(extras, func(x MQTTExtra) bool { return x.Retain }) {
		s.vhost.mqtt.retaining.Lock()
		defer s.vhost.mqtt.retaining.Unlock()
		n, err = s.vhost.admitRetained(run, extras)
	}
	stored = a.publish(run[:n], func(routed *queue.Routed, step []Publication) (bool, error) {
		own := extras[:len(step)]
		extras = extras[len(step):]
		return s.enqueue(a, routed, step, own)
	})
	return stored, n, err
}

// enqueue begins one operation, so a crash keeps a message, its identifier and its retained
// copy together or not at all.
func (s *MQTTSession) enqueue(a *Access, routed *queue.Routed, step []Publication, extras []MQTTExtra) (stored bool, err error) {
	var copies []message.Message
	exactlyOnce := false
	for i, x := range extras {
		exactlyOnce = exactlyOnce || x.PacketID != 0 || x.will
		if m := step[i].Message; x.Retain {
			copies = append(copies, topic.RetainedCopy(m))
			routed.AddCost(retained.Cost(m) + commit.KeyBytes)
		}
	}
	admitted, err := a.op.Admit(routed)
	if err != nil {
		return false, err
	}
	if exactlyOnce {
		admitted.AwaitCommit() // or a subscriber could get it before a crash, and again after
	}
	admitted.Enqueue(func(i int) { step[i].Refused = true })
	stored = len(copies) > 0 || (exactlyOnce && s.stored)
	for _, m := range copies {
		s.vhost.mqtt.retained.Put(m)
	}
	for i, x := range extras {
		if x.PacketID != 0 && !step[i].Refused {
			s.received.Add(x.PacketID)
		}
		if x.will {
			s.will = message.Message{}
		}
	}
	if exactlyOnce {
		s.touch()
	}
	return stored, nil
}

// defaultRetainedBytes is the limit of a broker that has none on its memory.
const defaultRetainedBytes = 256 << 20

// Retained returns what the retained messages of all vhosts count for, and how far that may go.
// It is half of the quota for definitions, so they never keep a queue from being declared on their own.
func (r *Registry) Retained() (used, limit int64) {
	return r.retainedBytes.Load(), cmp.Or(r.quota.Limit(quota.Topology)/2, defaultRetainedBytes)
}

// admitRetained returns how many messages of a run fit. One that is no larger than its topic's
// last is always let in.
func (v *VHost) admitRetained(run []Publication, extras []MQTTExtra) (int, error) {
	r := v.registry
	used, limit := r.Retained()
	room := limit - used
	if all := r.quota.Limit(quota.Topology); all > 0 {
		room = min(room, all-r.quota.Used(quota.Topology))
	}
	var h topic.Header
	for i, x := range extras {
		m := run[i].Message
		if !x.Retain || m.BodySize() == 0 || !h.Read(m) {
			continue
		}
		growth := max(retained.Cost(m)-v.mqtt.retained.Cost(h.Topic), 0)
		if growth > 0 && growth > room {
			return i, reply.ResourceError.Errorf("cannot retain a message for %.100q: the broker's limit of %s for retained messages is reached",
				h.Topic, humanize.IBytes(uint64(limit)))
		}
		room -= growth
	}
	return len(run), nil
}

// Replay enqueues some of the retained messages that match a filter, from a topic on, in a
// queue that the user has bound with it. It returns the topic to go on from, or "" at the end.
// It fails if the disk has no room or the queue has yet to be rid of earlier steps, and can then
// be tried again. So a client that subscribes over and over and takes nothing cannot fill the disk.
func (s *MQTTSession) Replay(a *Access, name, filter, from string) (next string, err error) {
	aheadMessages, aheadBytes := 8192, int64(8<<20)
	if from == "" { // a subscriber that is merely behind does not have to catch up first
		aheadMessages, aheadBytes = 8*aheadMessages, 8*aheadBytes
	}
	v := s.vhost
	q := v.Queue(name)
	if q == nil {
		return "", nil
	}
	if ahead := q.Stats(); ahead.Ready > aheadMessages || ahead.ReadyBytes > aheadBytes {
		return from, commit.ErrBusy
	}
	v.mqtt.retaining.Lock()
	defer v.mqtt.retaining.Unlock()
	matches, next := v.mqtt.retained.Match(filter, from, v.committer().StepBytes())
	if len(matches) == 0 {
		return next, nil
	}
	sorted := sorters.Get().(*sorter)
	defer sorted.release()
	var h topic.Header
	exactlyOnce := false
	for _, m := range matches {
		exactlyOnce = exactlyOnce || (h.Read(m) && h.QoS == 2)
		sorted.routed.Add(m, []*queue.Queue{q})
	}
	admitted, err := a.op.Admit(&sorted.routed)
	if err != nil {
		return from, err
	}
	defer a.op.End()
	if exactlyOnce {
		admitted.AwaitCommit()
	}
	admitted.Enqueue(func(int) {}) // a full queue has counted what it refuses
	return next, nil
}
