package vhost

import (
	"slices"
	"strings"
	"time"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/topic"
)

// MQTTSessionState is an MQTT session at one moment.
type MQTTSessionState struct {
	ClientID, User    string
	Connected, Stored bool
	Expiry            time.Duration
	Ends              clock.Time
}

// Queues returns the names of the queues that the session may have.
func (s MQTTSessionState) Queues() [2]string { return MQTTQueues(s.ClientID) }

// MQTTSessionCount returns how many sessions there are.
func (v *VHost) MQTTSessionCount() int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return len(v.mqtt.sessions)
}

// MQTTSessions returns the sessions by client identifier.
func (v *VHost) MQTTSessions() []MQTTSessionState {
	v.mu.RLock()
	all := make([]MQTTSessionState, 0, len(v.mqtt.sessions))
	for _, s := range v.mqtt.sessions {
		connected := s.holder != nil && s.holder.yield != nil
		all = append(all, MQTTSessionState{s.clientID, s.user, connected, s.stored, s.expiry, s.ends})
	}
	v.mu.RUnlock()
	slices.SortFunc(all, func(a, b MQTTSessionState) int { return strings.Compare(a.ClientID, b.ClientID) })
	return all
}

// MQTTFilters returns the topic filters with which a session's queues are bound.
func (v *VHost) MQTTFilters(queues []string) []string {
	filters := []string{}
	for _, name := range queues {
		for _, b := range v.BindingsTo(name, false) {
			def := BindingOf(b)
			given, _ := def.Arguments.Get(binding.FilterArgument)
			filter, exact := given.AsString()
			if !exact {
				filter = topic.FilterOf(def.Key)
			}
			filters = append(filters, filter)
		}
	}
	return filters
}

// Retained returns some of the retained messages that match a filter and that the user could
// subscribe to, from a topic on. It returns the topic to go on from, or "" at the end.
func (a *Access) Retained(filter, from string, count int, bytes int64) (page []message.Message, next string) {
	page, next = a.vhost.mqtt.retained.Match(filter, from, bytes)
	page = slices.DeleteFunc(page, func(m message.Message) bool { return a.checkRetained(auth.Read, m) != nil })
	if len(page) > count {
		page, next = page[:count], topicOf(page[count])
	}
	return page, next
}

// DeleteRetained needs the rights of publishing an empty message to the topic, which would do
// the same but also reach its subscribers. Sync comes before the answer.
func (a *Access) DeleteRetained(name string) error {
	state := &a.vhost.mqtt
	state.retaining.Lock()
	defer state.retaining.Unlock()
	found, _ := state.retained.Match(name, "", 1)
	if len(found) == 0 {
		return reply.NotFound.Errorf("no retained message for %.100q", name)
	}
	if err := a.checkRetained(auth.Write, found[0]); err != nil {
		return err
	}
	a.op.Begin()
	defer a.op.End()
	a.needsSync = true
	state.retained.Delete(name)
	return nil
}

func (a *Access) checkRetained(right auth.Right, m message.Message) error {
	return a.intake.CheckTopic(right, m.Exchange(), topic.Key(topicOf(m)))
}

func topicOf(m message.Message) string {
	var h topic.Header
	h.Read(m)
	return h.Topic
}
