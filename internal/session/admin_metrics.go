package session

import (
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/vhost"
)

// NoticeCounts counts traces or events.
type NoticeCounts = vhost.NoticeCounts

// Flow is what the clients of one protocol have done since the start.
type Flow struct {
	Protocol string
	vhost.Flow
}

// Flows returns those of AMQP 0-9-1 and of each other protocol that has had a client.
func (a *Admin) Flows() []Flow {
	var all []Flow
	for i, f := range a.registry.Flows() {
		if i == 0 || f.Connections > 0 {
			all = append(all, Flow{vhost.Protocols[i], f})
		}
	}
	return all
}

// NoFlows is Flows for a node that runs no broker.
func NoFlows() []Flow { return []Flow{{Protocol: vhost.Protocols[0]}} }

// SizeBounds returns the largest bodies in each class of Flow.Sizes but the last.
func SizeBounds() []int { return vhost.SizeBounds[:] }

// TakenFrom returns RabbitMQ's name for the type of queue at an index of Flow.Taken.
func TakenFrom(index int) string { return vhost.TypeModule(vhost.QueueTypes[index]) }

// TypeModule returns RabbitMQ's name for the queue's type.
func (q *Queue) TypeModule() string { return vhost.TypeModule(q.Type) }

// IsStream reports whether the queue can have groups.
func (q *Queue) IsStream() bool { return q.Type == queue.Stream }

// PID returns the name that events and metrics have for a channel, or with 0 for the connection.
func (c Connection) PID(channel uint16) string { return vhost.PID(c.ID, channel) }

// MostGroups returns how many consumer groups there are at most, and looks at no queue.
func (a *Admin) MostGroups() int {
	return int(a.registry.Quota().Used(quota.Topology) / quota.ReaderBytes)
}

// Notices counts the traces and the events since the start.
func (a *Admin) Notices() (traces, events NoticeCounts) { return a.registry.Notices() }

// Tracing reports whether the vhost's publishes and deliveries are traced.
func (v *VHost) Tracing() bool { return v.core().Tracing() }
