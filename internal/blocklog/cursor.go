package blocklog

// Cursor is one reader's way through the messages of a log that are passed over, and
// then through the unread ones. It only moves forward, so while a log has cursors nothing
// but their Skip may pass its messages. Any number can stand in different places, and
// each keeps the block that it is in from collapsing into a span.
type Cursor struct {
	log  *Log
	from uint64 // it has nothing before this sequence number

	at       *segment // near from, or removed since
	position int
	// first is the passed message at that position, without the message itself, so that
	// looking at it again does not page it back in. Its Seq is 0 if there is none.
	first Entry
}

// NewCursor returns a cursor before the log's first message.
func (l *Log) NewCursor() Cursor { return Cursor{log: l} }

// Log returns the cursor's log.
func (c *Cursor) Log() *Log { return c.log }

// Close lets go of the cursor's block.
func (c *Cursor) Close() { c.moveTo(nil) }

func (c *Cursor) moveTo(s *segment) {
	left := c.at
	if s == left {
		return
	}
	c.at, c.position = s, 0
	if s != nil {
		s.cursors++
	}
	if left == nil {
		return
	}
	left.cursors--
	l := c.log
	switch {
	case left.removed || left.behind || left.cursors > 0:
	case !l.durable || left.stored():
		l.collapse(left)
	case left.passed > 0 && !left.lingers:
		left.lingers, l.lingering = true, append(l.lingering, left)
	}
}

// collapseLingering collapses the segments that cursors left before they were stored.
func (l *Log) collapseLingering() {
	for len(l.lingering) > 0 && (l.lingering[0].removed || l.lingering[0].stored()) {
		if s := l.lingering[0]; !s.removed {
			l.collapse(s)
		}
		l.lingering[0] = nil
		l.lingering = l.lingering[1:]
	}
}

func (c *Cursor) atPassed() bool {
	return c.first.Seq != 0 && !c.at.removed && !c.at.lost && c.at.isPassed(c.position)
}

// Head is Peek for those who do not need the message itself. Its Seq is 0 if there is none.
func (c *Cursor) Head() (head Entry, known bool) {
	switch {
	case c.atPassed():
		return c.first, true
	case !c.findPassed():
		return head, false
	case c.first.Seq != 0:
		return c.first, true
	case c.log.unread == 0:
		return head, true
	}
	return c.log.Head()
}

// Peek returns the next message. It returns nil if there is none, or if its block has to
// be fetched first. The entry is valid until the log changes.
func (c *Cursor) Peek() *Entry {
	switch {
	case c.atPassed() && c.at.entries != nil:
	case !c.findPassed():
		return nil
	case c.first.Seq == 0:
		return c.log.Peek()
	}
	return &c.at.entries[c.position]
}

// findPassed moves to the next message that is passed over, and reports whether it is
// known if there is one.
func (c *Cursor) findPassed() (known bool) {
	l := c.log
	c.first.Seq = 0
	if l.passed == 0 || c.from > l.lastPassed {
		return true
	}
	for s := c.seek(); s != nil && (s.used || s.behind); s = s.next {
		c.moveTo(s)
		mayHave := s.last >= c.from && (s.behind || (s.passed > 0 && !s.lost))
		if mayHave && s.entries == nil {
			l.miss(s, c.from)
			return false
		}
		for ; mayHave && c.position < s.cursor; c.position++ {
			if e := &s.entries[c.position]; s.isPassed(c.position) && e.Seq >= c.from {
				c.from, c.first = e.Seq, Entry{Seq: e.Seq, Enqueued: e.Enqueued, Expires: e.Expires}
				return true
			}
		}
		if s.unread == 0 {
			c.from = max(c.from, s.last+1)
		}
	}
	c.from = max(c.from, l.lastPassed+1)
	return true
}

// seek returns the first segment that ends at from or later, or one before it. If the
// cursor's own is gone, it comes from the nearer end of what has been read.
func (c *Cursor) seek() *segment {
	l, s := c.log, c.at
	if s == nil || s.removed {
		if c.from <= l.front.last || c.from-l.front.last < l.lastPassed-c.from {
			return l.front
		}
		s = l.back
		if l.head != nil {
			s = l.head
		}
	}
	for s.prev != nil && s.prev.last >= c.from {
		s = s.prev
	}
	return s
}

// Skip moves past the message that Peek has just returned, which stays in the log.
func (c *Cursor) Skip() {
	l := c.log
	if c.first.Seq != 0 {
		c.from, c.first.Seq = c.first.Seq+1, 0
		return
	}
	c.moveTo(l.head)
	takenTo := l.takenTo // it is not delivered, so a restart need not flag it
	r := l.Take()
	r.Pass()
	l.takenTo, c.from, c.position = takenTo, r.seq+1, int(r.position)
	l.collapseLingering()
}

// TakeInto takes the message that Peek has just returned.
func (c *Cursor) TakeInto(r *Ref) {
	if c.first.Seq == 0 {
		c.log.TakeInto(r)
		return
	}
	c.from, c.first.Seq = c.first.Seq+1, 0
	*r = c.log.takePassed(c.at, c.position)
}
