package management

import "github.com/settmq/settmq/internal/quota"

// usage is how much is taken of one of the shares into which the broker divides its
// memory and disk. A limit of 0 is none.
type usage struct {
	name        string
	used, limit int64
}

func (s *Server) usages() []usage {
	q, blocks := s.registry.Quota(), s.registry.Env.Blocks
	return []usage{
		{"topology", q.Used(quota.Topology), q.Limit(quota.Topology)},
		{"clients", q.Used(quota.Clients), q.Limit(quota.Clients)},
		{"messages", blocks.Resident(), blocks.Budget()},
		{"incoming", s.config.Incoming.Used(), s.config.Incoming.Limit()},
		{"outgoing", s.config.Outgoing.Used(), s.config.Outgoing.Limit()},
	}
}

// addBudget adds to a node's object.
func (s *Server) addBudget(node object) {
	shares := object{}
	for _, u := range s.usages() {
		shares[u.name] = object{"used": u.used, "limit": u.limit}
	}
	node["budget"], node["queues_waiting_for_room"] = shares, s.registry.Env.Committer.Waiting()
}

func (s *Server) writeBudgetMetrics(x *exposition) {
	usages := s.usages()
	byShare := func(name, help string, value func(usage) int64) {
		x.family(name, help)
		for _, u := range usages {
			x.series(name, float64(value(u)), "share", u.name)
		}
	}
	byShare("settmq_budget_used_bytes", "What is taken of a share of the broker's memory.", func(u usage) int64 { return u.used })
	byShare("settmq_budget_limit_bytes", "The size of that share, or 0 for no limit.", func(u usage) int64 { return u.limit })
	x.single(metric{"settmq_queues_waiting_for_room", "Queues and delayed exchanges whose work waits for room on the disk.", float64(s.registry.Env.Committer.Waiting())})
}
