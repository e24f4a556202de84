package management

import (
	"github.com/settmq/settmq/internal/management/metrics"
	"github.com/settmq/settmq/internal/quota"
)

func (s *Server) shares() []metrics.Share {
	q, blocks := s.registry.Quota(), s.registry.Env.Blocks
	return []metrics.Share{
		{Name: "topology", Used: q.Used(quota.Topology), Limit: q.Limit(quota.Topology)},
		{Name: "clients", Used: q.Used(quota.Clients), Limit: q.Limit(quota.Clients)},
		{Name: "messages", Used: blocks.Resident(), Limit: blocks.Budget()},
		{Name: "incoming", Used: s.config.Incoming.Used(), Limit: s.config.Incoming.Limit()},
		{Name: "outgoing", Used: s.config.Outgoing.Used(), Limit: s.config.Outgoing.Limit()},
	}
}

// addBudget adds to a node's object.
func (s *Server) addBudget(node object) {
	shares := object{}
	for _, u := range s.shares() {
		shares[u.Name] = object{"used": u.Used, "limit": u.Limit}
	}
	node["budget"], node["queues_waiting_for_room"] = shares, s.registry.Env.Committer.Waiting()
}
