package vhost

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/packetid"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/retained"
	"github.com/settmq/settmq/persistence"
)

func (v *VHost) openMQTT() {
	r := v.registry
	v.mqtt.sessions, v.mqtt.members = map[string]*MQTTSession{}, map[string]int{}
	v.mqtt.retained = retained.New(retained.Config{
		Committer: r.Env.Committer, Clock: r.Env.Clock, VHost: v.id, NewID: r.ids.next,
		Count: func(bytes int64) {
			r.retainedBytes.Add(bytes)
			v.tenant.Add(quota.Topology, bytes)
		},
	})
}

// thinOutRetained removes the retained messages of a vhost that is about to go, in steps.
func (v *VHost) thinOutRetained() {
	for more := true; more; v.committer().Throttle() {
		v.committer().Enter()
		more = v.mqtt.retained.Remove()
		v.committer().Leave()
	}
}

// deleteMQTT is part of deleting the vhost.
func (v *VHost) deleteMQTT() {
	v.mqtt.retained.Close()
	for _, s := range v.mqtt.sessions {
		v.registry.Env.Clock.Stop(&s.timer)
		v.tenant.Add(quota.Topology, -s.counted)
		s.counted = 0
		v.committer().Touch(s)
	}
}

// Collect implements commit.Writer.
func (s *MQTTSession) Collect(batch *commit.Batch) {
	s.touched = false
	if s.id == 0 {
		return
	}
	key := commit.KindSession.Key(s.vhost.id, s.id)
	if !s.stored || s.vhost.deleted {
		batch.Delete(persistence.Replicated, key)
		return
	}
	var shares field.Table
	for name, subscription := range s.shares {
		shares = append(shares, field.Field{Name: name, Value: field.Nested(subscription)})
	}
	var unreceived []byte
	for _, seq := range s.Unreceived() {
		unreceived = binary.BigEndian.AppendUint64(unreceived, seq)
	}
	number := func(name string, n int64) field.Field { return field.Field{Name: name, Value: field.Int(n)} }
	bytes := func(name string, b []byte) field.Field { return field.Field{Name: name, Value: field.Bytes(b)} }
	rec := field.Table{
		textField("name", s.clientID), textField("user", s.user), number("expiry", s.expiry.Microseconds()), number("ends", int64(s.ends)),
		number("queues", int64(s.queues)), bytes("received", s.received.Bytes()), bytes("released", s.released.Bytes()), bytes("unreceived", unreceived),
		bytes("will", s.will.Bytes()), number("will-due", int64(s.willDue)), {Name: "shares", Value: field.Nested(shares)},
	}
	batch.Later(func() error {
		batch.Put(persistence.Replicated, key, commit.Seal(key, field.Append(nil, rec)))
		return nil
	})
}

// loadMQTTSession is called inside the gate. One that was connected when the broker ended
// counts as disconnected now.
func (v *VHost) loadMQTTSession(id uint64, rec record) error {
	number := func(name string) int64 {
		n, _ := rec.get(name).AsInt()
		return n
	}
	received, errReceived := packetid.FromBytes([]byte(rec.text("received")))
	released, errReleased := packetid.FromBytes([]byte(rec.text("released")))
	var will message.Message
	var errWill error
	if b := rec.text("will"); b != "" {
		will, errWill = message.FromBytes([]byte(b))
	}
	if err := errors.Join(errReceived, errReleased, errWill); err != nil {
		return err
	}
	if v.mqtt.sessions[rec.text("name")] != nil {
		return fmt.Errorf("MQTT client %.100q has two sessions", rec.text("name"))
	}

	s := v.newMQTTSession(rec.text("name"))
	s.id, s.stored, s.user, s.received, s.released = id, true, rec.text("user"), received, released
	s.expiry, s.ends = time.Duration(number("expiry"))*time.Microsecond, clock.Time(number("ends"))
	s.queues, s.will, s.willDue = int(number("queues")), will, clock.Time(number("will-due"))
	own := v.queues[MQTTQueues(s.clientID)[1]]
	for b := []byte(rec.text("unreceived")); len(b) >= 8; b = b[8:] {
		seq := binary.BigEndian.Uint64(b)
		s.reserve(seq)
		if own != nil {
			own.SkipTo(seq) // or a new message could be taken for that one
		}
	}
	shares, _ := rec.get("shares").AsTable()
	s.shares = make(map[string]field.Table, len(shares))
	for _, share := range shares {
		s.shares[share.Name], _ = share.Value.AsTable()
		v.mqtt.members[share.Name]++
	}
	if s.ends == 0 {
		s.ends = v.registry.Env.Clock.Now().Add(s.expiry)
	}
	s.recount()
	s.arm()
	return nil
}

// loadMQTT reads the sessions and the retained messages, once the topology has been read.
func (r *Registry) loadMQTT(byID map[uint64]*VHost) error {
	store := r.Env.Committer.Store()
	err := commit.Load(store, commit.KindSession, func(key, value []byte) error {
		rec, err := field.Decode(value)
		if err != nil || len(key) != len(commit.KindSession.Key(0, 0)) {
			return fmt.Errorf("%w: malformed record", persistence.ErrDamaged)
		}
		v := byID[binary.BigEndian.Uint64(key[1:])]
		if v == nil {
			return errors.New("its vhost is missing")
		}
		return v.loadMQTTSession(binary.BigEndian.Uint64(key[9:]), record(rec))
	}, r.reportDamage)
	for _, v := range byID {
		if r.damaged.Load() == 0 && !r.config.Replicated { // or a member may only be unreadable
			v.deleteOrphanedShares()
		}
	}
	return errors.Join(err, retained.Load(store, func(id uint64) *retained.Store {
		if v := byID[id]; v != nil {
			return v.mqtt.retained
		}
		return nil
	}, r.reportDamage))
}
