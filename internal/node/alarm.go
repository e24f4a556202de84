package node

import "github.com/settmq/settmq/internal/vhost"

// adoptAlarms has r, unless it is nil, follow the node's alarms from now on.
func (n *Node) adoptAlarms(r *vhost.Registry) {
	n.alarmsMu.Lock()
	defer n.alarmsMu.Unlock()
	n.alarmed = r
	if r != nil {
		for source, reason := range n.alarms {
			r.SetAlarm(source, reason)
		}
	}
}

func (n *Node) setAlarm(source, reason string) {
	n.alarmsMu.Lock()
	defer n.alarmsMu.Unlock()
	if n.alarms[source] == reason {
		return
	}
	n.alarms[source] = reason
	if n.front != nil && source == vhost.MemoryAlarm { // the others reach every member through the leader
		n.front.carrier.SetAlarm(reason)
	}
	if n.alarmed != nil {
		n.alarmed.SetAlarm(source, reason)
	}
}
