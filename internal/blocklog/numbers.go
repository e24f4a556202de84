package blocklog

// SkipTo has the next message numbered past seq. No log misses the numbers in between,
// since the logs of a group share them anyway.
func (g *Group) SkipTo(seq uint64) { g.lastSeq = max(g.lastSeq, seq) }

// Resident is Load for those who can do without the message. It has nothing fetched.
func (r Ref) Resident() *Entry {
	s := r.segment
	if s.removed || s.lost || s.entries == nil {
		return nil
	}
	return &s.entries[r.position]
}
