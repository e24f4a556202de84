package vhost

import (
	"maps"
	"slices"
	"strings"
)

// MemoryAlarm is the source of the alarm for memory.
const MemoryAlarm = "memory"

// SetAlarm raises the alarm of one source, such as "disk", or with an empty
// reason clears it. While any is raised, publishers are blocked.
func (r *Registry) SetAlarm(source, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.alarms[source] == reason {
		return
	}
	_, wasRaised := r.alarms[source]
	if reason == "" {
		delete(r.alarms, source)
		r.config.Logger.Info().Str("alarm", source).Msg("alarm cleared")
	} else {
		r.alarms[source] = reason
		r.config.Logger.Warn().Str("alarm", source).Str("reason", reason).Msg("alarm raised; publishers are blocked")
	}
	all := strings.Join(slices.Sorted(maps.Values(r.alarms)), " & ")
	r.alarm.Store(&all)
	// Short of memory alone, messages that have arrived go on: only in a queue can they
	// be paged out.
	_, memory := r.alarms[MemoryAlarm]
	r.Env.Committer.SetAlarm(len(r.alarms) > 1 || (len(r.alarms) == 1 && !memory))
	if reason == "" {
		r.emitAlarm("alarm.cleared", source)
	} else if !wasRaised {
		r.emitAlarm("alarm.set", source)
	}
	for s := range r.sessions {
		s.client.Recheck()
	}
}

// Alarm returns why publishers are blocked, or "".
func (r *Registry) Alarm() string {
	if reason := r.alarm.Load(); reason != nil {
		return *reason
	}
	return ""
}

// Alarms returns the reason of each source whose alarm is raised.
func (r *Registry) Alarms() map[string]string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return maps.Clone(r.alarms)
}
