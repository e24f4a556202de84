package blocklog

// Read returns a run of unread messages, the first being the oldest from the
// given sequence number on, without taking them or paging them in. It is for
// logs that lose messages only from the front. The run is empty at the end, and
// if the store cannot be read. It never changes, so it can be used unlocked.
func (l *Log) Read(from uint64) []Entry {
	// Most readers are near the back.
	s := l.back
	for s != nil && s != l.head && s.prev != nil && s.prev.last >= from {
		s = s.prev
	}
	for ; s != nil && l.head != nil; s = s.next {
		if s.last < from {
			continue
		}
		if s.entries != nil {
			if run := s.unreadFrom(s.entries, from); len(run) > 0 {
				return run
			}
			continue
		}
		for at := max(from, s.first); ; {
			b, found, err := l.nextBlock(at, s.last)
			if err != nil {
				l.group.reportDamage(err)
				return nil
			}
			if !found {
				break
			}
			at = b.last + 1
			stored, err := l.segmentOf(b)
			if err != nil {
				l.group.reportDamage(err)
				continue
			}
			marks := s
			if s.span {
				marks = stored
			}
			if run := marks.unreadFrom(stored.entries, from); len(run) > 0 {
				return run
			}
		}
	}
	return nil
}

func (s *segment) unreadFrom(entries []Entry, from uint64) []Entry {
	i := s.cursor
	for i < len(entries) && (s.settled.has(i) || entries[i].Seq < from) {
		i++
	}
	return entries[i:len(entries):len(entries)]
}
