package cluster

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// member is one data directory's place in the cluster.
type member struct {
	ID      uint64
	Name    string
	Address string
	Learner bool `json:",omitempty"`
	// Added marks an address given to Add. It outranks a node's list of peers,
	// which may be older.
	Added bool `json:",omitempty"`
}

// roster is the replicated list of members. It is never changed in place.
type roster struct {
	Members []member // oldest first
	Removed []uint64 `json:",omitempty"` // the latest ids, so that their owners can be told
}

const removedKept = 64

func (r roster) byID(id uint64) (member, bool) {
	if i := slices.IndexFunc(r.Members, func(m member) bool { return m.ID == id }); i >= 0 {
		return r.Members[i], true
	}
	return member{}, false
}

// byName returns the newest member of that name. There are two while a wiped
// node takes its own place.
func (r roster) byName(name string) (member, bool) {
	for _, m := range slices.Backward(r.Members) {
		if m.Name == name {
			return m, true
		}
	}
	return member{}, false
}

// after returns the roster once a change of one member is made.
func (r roster) after(kind pb.ConfChangeType, m member) roster {
	members := slices.Clone(r.Members)
	i := slices.IndexFunc(members, func(other member) bool { return other.ID == m.ID })
	switch kind {
	case pb.ConfChangeAddLearnerNode:
		m.Learner = true
		return roster{append(members, m), r.Removed}
	case pb.ConfChangeAddNode:
		members[i].Learner = false
		return roster{members, r.Removed}
	default:
		kept := r.Removed[max(0, len(r.Removed)-removedKept+1):]
		return roster{slices.Delete(members, i, i+1), append(slices.Clone(kept), m.ID)}
	}
}

func (r roster) confState() *pb.ConfState {
	cs := new(pb.ConfState)
	for _, m := range r.Members {
		if m.Learner {
			cs.Learners = append(cs.Learners, m.ID)
		} else {
			cs.Voters = append(cs.Voters, m.ID)
		}
	}
	return cs
}
