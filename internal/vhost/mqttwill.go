package vhost

import (
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/topic"
)

// willRetry is how often a will is tried again that the disk has no room for.
const willRetry = time.Second

func (s *MQTTSession) publishDueWill(a *Access, now clock.Time) {
	if s.will.IsZero() || s.willDue > now {
		return
	}
	s.publishWill(a)
	if !s.will.IsZero() {
		a.op.Begin()
		s.willDue = now.Add(willRetry)
		a.op.End()
	}
}

// publishWill leaves the will where it is if the disk has no room.
func (s *MQTTSession) publishWill(a *Access) {
	var h topic.Header
	h.Read(s.will)
	run := []Publication{{Message: s.will}}
	if _, _, err := s.Publish(a, run, []MQTTExtra{{Retain: h.Retain, will: true}}); err != nil {
		a.registry.config.Logger.Warn().Str("vhost", a.vhost.Name).Str("client_id", s.clientID).Err(err).Msg("a will is published and not retained")
		_, _, _ = s.Publish(a, run, []MQTTExtra{{will: true}}) // only retaining fails
	}
	s.vhost.mu.Lock()
	defer s.vhost.mu.Unlock()
	s.recount()
}

// shedWill bounds the wills that wait, for their delay or for the disk. Nothing can be refused to a
// client that has gone, so one that overdraws the quota is published early, or failing that dropped.
func (s *MQTTSession) shedWill(a *Access) {
	q := a.registry.quota
	if limit := q.Limit(quota.Topology); s.will.IsZero() || limit == 0 || q.Used(quota.Topology) <= limit {
		return
	}
	s.publishWill(a)
	outcome := "published early"
	if !s.will.IsZero() {
		outcome = "dropped"
		_ = a.change(func(*VHost) error { // a vhost that is deleted needs nothing more
			s.will = message.Message{}
			s.changed()
			return nil
		})
	}
	a.registry.config.Logger.Warn().Str("vhost", a.vhost.Name).Str("client_id", s.clientID).
		Msgf("a will is %s, since the limit on definitions leaves it no room to wait", outcome)
}
