package blocklog

// Ref stands for a taken message until it is settled. It keeps only the
// bookkeeping of the message's block in memory, not the message.
type Ref struct {
	segment *segment
	seq     uint64
	refDetail
}

// refDetail stands apart because only a struct of up to four fields is kept in registers.
type refDetail struct {
	size     uint32
	position uint16
	priority uint8
}

// StandIn returns a Ref to a message on another node, which has only its Seq and BodySize.
func StandIn(seq uint64, bodySize int) Ref {
	return Ref{seq: seq, refDetail: refDetail{size: uint32(bodySize)}}
}

// Seq returns the message's sequence number.
func (r Ref) Seq() uint64 { return r.seq }

// BodySize returns the size of the message's body. It needs no lock.
func (r Ref) BodySize() int64 { return int64(r.size) }

// Priority returns the message's priority property.
func (r Ref) Priority() uint8 { return r.priority }

// Log returns the log that the message is in.
func (r Ref) Log() *Log { return r.segment.log }

// Recovered reports whether the message may have been delivered before the
// broker started.
func (r Ref) Recovered() bool { return r.seq <= r.segment.log.flagTo }

// Load returns the message, or nil if its block has to be fetched first or it is
// gone: damaged, or deleted with its group. A Ref that is gone is dropped and not
// settled, so that a block is never deleted for having failed to be read.
func (r Ref) Load() (e *Entry, gone bool) {
	s := r.segment
	switch {
	case s.removed || s.lost:
		s.log.group.missed = nil
		return nil, true
	case s.entries == nil:
		s.log.miss(s, s.first)
		return nil, false
	}
	return &s.entries[r.position], false
}

// Returns returns the count that SetReturns or Append gave the message.
func (r Ref) Returns() uint32 { return r.segment.returns[r.position] }

// SetReturns records how often the message has come back.
func (r Ref) SetReturns(n uint32) {
	if s := r.segment; !s.removed {
		s.setReturns(int(r.position), n)
		s.log.markDirty(s)
	}
}

func (s *segment) setReturns(position int, n uint32) {
	if s.returns == nil {
		s.returns = map[uint16]uint32{}
	}
	s.returns[uint16(position)] = n
}

// Settle removes the message for good. It is called once for each Ref.
func (r Ref) Settle() {
	s := r.segment
	if s.removed {
		return
	}
	l := s.log
	s.settled.set(int(r.position))
	if s.returns != nil {
		delete(s.returns, r.position)
	}
	if l.durable && !s.written {
		l.group.spared += entryBytes
		if len(s.runs) == 0 {
			l.group.spared += int64(s.entries[r.position].Message.Size())
		}
	}
	l.group.taken--
	s.live--
	l.live--
	l.liveBytes -= int64(r.size)
	l.afterSettle(s)
}
