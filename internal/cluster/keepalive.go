package cluster

import (
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

// keepalive keeps heartbeats from waiting behind work. They come from the core, which
// may be applying a large commit, reading the disk, or waiting for a CPU behind thousands
// of clients. While it does not tick, each control connection repeats by itself the last
// heartbeat or answer to one, and the last note.
//
// To Raft that is a network which duplicates messages, so it bears on no promise and
// renews no lease. It ends after timing.patience, so that a node which hangs is replaced.
type keepalive struct {
	heartbeat, note sentAt
}

type sentAt struct {
	outgoing
	at time.Duration
}

// remember is shown all that the core sends on a connection.
func (k *keepalive) remember(o outgoing, now time.Duration) {
	switch kind := o.message.GetType(); {
	case o.note != nil:
		k.note = sentAt{o, now}
	case kind == pb.MsgHeartbeat, kind == pb.MsgHeartbeatResp:
		k.heartbeat = sentAt{o, now}
	}
}

// due returns what to repeat now, given when the core last ticked.
func (k *keepalive) due(t timing, ticked, now time.Duration) (repeats []outgoing) {
	if stall := now - ticked; stall < t.heartbeat() || stall > t.patience() {
		return nil
	}
	for _, last := range []sentAt{k.heartbeat, k.note} {
		// What the core had stopped sending by itself is not taken up again.
		if last.at > 0 && ticked-last.at < time.Duration(t) {
			repeats = append(repeats, last.outgoing)
		}
	}
	return repeats
}
