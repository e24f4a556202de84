package management

import (
	"cmp"
	"time"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/topic"
)

// shownSubscriptions is how many of a session's filters are listed.
const shownSubscriptions = 100

type mqttSession struct {
	vhost *session.VHost
	session.MQTTSessionState
}

func listMQTTSessions(r *request) error {
	const sessionBytes = 2 * itemBytes
	vhosts, n := r.vhosts(), 0
	for _, v := range vhosts {
		n += v.MQTTSessionCount()
	}
	if err := r.reserve(int64(n) * sessionBytes); err != nil {
		return err
	}
	var all []mqttSession
	for _, v := range vhosts {
		for _, s := range v.MQTTSessions() {
			all = append(all, mqttSession{v, s})
		}
	}
	return listing[mqttSession]{items: all, name: func(s mqttSession) string { return s.ClientID }, render: mqttSession.object, itemBytes: sessionBytes}.serve(r)
}

func (s mqttSession) object() value {
	o := object{
		"vhost": s.vhost.Name, "client_id": s.ClientID, "user": s.User, "connected": s.Connected, "kept": s.Stored,
		"expiry_interval": int64(s.Expiry.Seconds()), "expires_at": nil,
	}
	if !s.Connected && s.Ends != 0 {
		o["expires_at"] = s.Ends.Std().UnixMilli()
	}
	queues, messages := []string{}, 0
	for _, name := range s.Queues() {
		if q := s.vhost.Queue(name); q != nil {
			stats := q.Stats()
			queues, messages = append(queues, name), messages+stats.Ready+stats.Unacked
		}
	}
	o["queues"], o["messages"] = queues, messages
	filters := new(once[[]string])
	find := func() []string { return s.vhost.MQTTFilters(queues) }
	o["subscription_count"] = lazy(func() value { return len(*filters.get(find)) })
	o["subscriptions"] = lazy(func() value { return (*filters.get(find))[:min(len(filters.value), shownSubscriptions)] })
	return o
}

// listRetained answers with a page of the retained messages that match a filter, by topic.
func listRetained(r *request) error {
	count, v, err := r.browsing()
	if err != nil {
		return err
	}
	filter, next := cmp.Or(r.URL.Query().Get("filter"), "#"), r.URL.Query().Get("after")
	if err := topic.CheckFilter(filter); err != nil {
		return badRequest("filter: %v", err)
	}
	opened, err := r.session()
	if err != nil {
		return err
	}
	if err := r.reserveMessages(pageBytes); err != nil {
		return err
	}
	var page []message.Message
	for deadline := time.Now().Add(filterTimeout); ; {
		page, next = opened.Retained(filter, next, count, pageBytes)
		if len(page) > 0 || next == "" || time.Now().After(deadline) {
			break
		}
	}
	return r.ok(object{"next": orNull(next), "items": definitions.Maps(page, func(m message.Message) object {
		var h topic.Header
		h.Read(m)
		o := v.messageObject(m, false, 0)
		o["topic"], o["qos"] = h.Topic, h.QoS
		if h.Expires != 0 {
			o["expires_at"] = h.Expires / 1000
		}
		return o
	})})
}

func (s *Server) deleteRetained(r *request) error {
	name := r.URL.Query().Get("topic")
	if err := topic.CheckName(name); err != nil {
		return badRequest("topic: %v", err)
	}
	err := r.change(func(opened *session.Request) error { return opened.DeleteRetained(name) })
	if err == nil {
		s.config.Logger.Info().Str("user", r.user.Name).Str("vhost", r.vhost.Name).Str("topic", name).Msg("retained message deleted")
	}
	return r.deleted(err)
}
