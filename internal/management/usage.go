package management

// addBudget adds to a node's object.
func (s *Server) addBudget(node object) {
	shares := object{}
	for _, u := range s.admin.Shares() {
		shares[u.Name] = object{"used": u.Used, "limit": u.Limit}
	}
	node["budget"], node["queues_waiting_for_room"] = shares, s.admin.WaitingForRoom()
}
