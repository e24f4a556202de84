package cluster

import pb "go.etcd.io/raft/v3/raftpb"

// apply takes committed entries into the state. It waits for the store to keep
// up, and for a deposed broker to stop reading: to that one, another leader's
// deletes would look like damage.
func (c *core) apply() error {
	for len(c.committed) > 0 && c.unflushed < 2*c.tuning.flushBytes && (c.leadership == nil || c.leadership.err == nil) {
		m := c.committed[0]
		c.committed[0], c.committed = nil, c.committed[1:]
		for _, e := range m.GetEntries() {
			if err := c.applyEntry(e); err != nil {
				return err
			}
		}
		c.respond(m.GetResponses())
	}
	// An entry that is dropped soon never gets from the store's own log into Badger.
	if c.unnoted >= c.tuning.flushBytes/2 && c.leads() {
		c.unnoted = 0
		c.sendNotes()
	}
	return nil
}

func (c *core) applyEntry(e *pb.Entry) error {
	const entryWeight = 256
	number := c.assembler.at.Number
	w, moved, err := c.assembler.take(e)
	if err != nil {
		return err
	}
	c.applied = e.GetIndex()
	p := c.proposal()
	if p != nil && e.GetType() == pb.EntryNormal {
		c.leadership.inFlight -= int64(len(e.GetData()))
	}
	if !moved {
		return nil
	}
	own := p != nil && c.assembler.at.Number > number
	if own {
		w.writes, w.bytes = append(w.writes, p.local...), w.bytes+p.localBytes
	}
	c.state.advance(c.assembler.at, w.writes)
	c.unflushed += w.bytes + entryWeight
	c.unnoted += w.bytes
	c.mend(w.writes)
	if own {
		c.shareRoom()
		c.leadership.answer(nil)
	}
	if w.change != nil {
		c.raft.ApplyConfChange(w.change)
		c.tidyDue = true
		c.finishChange(nil)
	}
	return nil
}
