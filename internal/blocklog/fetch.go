package blocklog

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/settmq/settmq/persistence"
)

// Fetch is the read of one block that a log has missed. A log never reads for
// itself, since its queue's lock and the gate would then wait for the disk, and
// with them the committer and everybody else. It answers "not now" and leaves a
// Fetch, which the caller reads with no lock held and then installs.
type Fetch struct {
	source   *stored
	segment  *segment
	from, to uint64
	reload   bool    // of a segment's entries, and not of a span's next block
	kind     keyKind // of that segment
	unread   int     // of the span
	version  uint64

	once      sync.Once
	installed bool // guarded by the group's mutex

	// The result. With damage, last says which block it is in.
	block *segment
	next  []*segment // small blocks that follow it
	bytes int64
	last  uint64
	more  bool // the span has another block, although its count is used up
	err   error
}

// miss asks for the block of s that holds from, or the first one after it.
func (l *Log) miss(s *segment, from uint64) {
	g := l.group
	if s.fetch == nil && !g.failing {
		s.fetch = &Fetch{
			source: l.snapshot(), segment: s, from: max(from, s.first), to: s.last,
			reload: !s.span, kind: s.kind, unread: s.unread, version: l.version,
		}
		g.fetches = append(g.fetches, s.fetch)
		g.fetching++
	}
	g.missed = s.fetch
}

// TakeFetches appends the reads that the group's logs have asked for. The caller
// owes each its Read and Install, and the queue another look after that.
func (g *Group) TakeFetches(into []*Fetch) []*Fetch {
	for _, f := range g.fetches {
		if !f.installed {
			into = append(into, f)
		}
	}
	g.fetches, g.missed = nil, nil
	return into
}

// Missed returns the read that the last miss under this lock waits for, or nil.
// Somebody else may have asked for it first.
func (g *Group) Missed() *Fetch { return g.missed }

// Fetching reports whether a read is under way.
func (g *Group) Fetching() bool { return g.fetching > 0 }

// Failing reports that the store could not be read. Nothing is lost by that, and
// nothing more is asked for until Retry.
func (g *Group) Failing() bool { return g.failing }

// Retry lets the logs ask for blocks again.
func (g *Group) Retry() { g.failing = false }

// ReadMissed reads what was just missed, and reports whether there was anything. It
// keeps the lock, so it is for the rare step that cannot be put off.
func (g *Group) ReadMissed() bool {
	f := g.missed
	if f == nil {
		return false
	}
	f.Read()
	f.Install()
	return true
}

// ReadMissedUnlocking is ReadMissed for a caller outside the gate. It gives up the
// group's mutex during the read.
func (g *Group) ReadMissedUnlocking() bool {
	f := g.missed
	if f == nil {
		return false
	}
	g.Report()
	g.mu.Unlock()
	f.Read()
	g.mu.Lock()
	f.Install()
	return true
}

// Read needs no lock. It waits if somebody else is reading already, and returns
// about how many bytes were read.
func (f *Fetch) Read() int64 {
	f.once.Do(func() {
		// A second try costs little beside taking a passing fault for damage.
		f.read()
		if f.err != nil {
			f.read()
		}
		f.bytes = segmentBytes
		if f.block == nil {
			return
		}
		n, bytes := f.block.measure()
		f.bytes += int64(n)*entryBytes + bytes
		if f.bytes < smallBytes && n < f.unread && !f.reload {
			f.readOn(f.unread - n)
		}
	})
	return f.bytes
}

// readOn adds the blocks that follow a small one, since a seek costs more than they do.
// It stops before anything unusual, and before the last of the span's count.
func (f *Fetch) readOn(unread int) {
	l := f.source
	_ = l.scanBlocks(f.last+1, f.to, func(b block) bool { // the next fetch meets the fault again
		if _, purged := l.holeAt(b.last); purged || b.kind == kindLarge {
			return false
		}
		s, err := l.segmentOf(b)
		if err != nil {
			return false
		}
		n, bytes := s.measure()
		unread -= n
		if unread <= 0 {
			return false
		}
		f.next, f.bytes = append(f.next, s), f.bytes+segmentBytes+int64(n)*entryBytes+bytes
		return f.bytes < smallBytes*2
	})
}

func (f *Fetch) read() {
	l := f.source
	b, found := block{last: f.to, kind: f.kind}, true
	f.last = 0
	if f.reload {
		b.value, f.err = l.group.store.committer.Store().Get(l.area.space, l.key(b.last, b.kind))
		if errors.Is(f.err, persistence.ErrNotFound) {
			f.err = fmt.Errorf("%w: it is missing", persistence.ErrDamaged)
		}
		f.last = b.last
	} else {
		b, found, f.err = l.nextBlock(f.from, f.to)
	}
	if f.err != nil || !found {
		return
	}
	f.last = b.last
	f.block, f.err = l.segmentOf(b)
	if f.err != nil || f.reload {
		return
	}
	// Normally the rest of a span whose count is used up is empty. After damage
	// the count can be too low, and it must not hide a message.
	if n, _ := f.block.measure(); f.unread > 0 && n >= f.unread && b.last < f.to {
		_, more, err := l.nextBlock(b.last+1, f.to)
		f.more = more || err != nil
	}
}

// Install gives the log what Read has read, unless the log has changed so that it
// no longer fits. It needs the group's mutex.
func (f *Fetch) Install() {
	if f.installed {
		return
	}
	s, l, g := f.segment, f.segment.log, f.segment.log.group
	f.installed, s.fetch = true, nil
	g.fetching--
	l.installs++
	g.fetches = slices.DeleteFunc(g.fetches, func(other *Fetch) bool { return other == f })
	if g.missed == f {
		g.missed = nil
	}
	defer func() { f.block, f.next = nil, nil }()
	if f.reload && f.err == nil && f.block.positions != s.positions {
		f.err = fmt.Errorf("%w: it holds other messages than it did", persistence.ErrDamaged)
	}
	switch {
	case s.removed, s.span == f.reload, s.entries != nil, !f.reload && f.version != l.version:
	case f.err != nil && (f.last == 0 || !errors.Is(f.err, persistence.ErrDamaged)):
		if !g.failed {
			g.reportDamage(f.err)
		}
		g.failing, g.failed = true, true
	case f.reload:
		l.reload(s, f)
	case s.behind:
		l.pageInPassed(s, f)
	default:
		l.pageIn(s, f)
		for _, next := range f.next {
			if !s.removed {
				l.pageIn(s, &Fetch{block: next, last: next.last})
			}
		}
	}
	g.failed = g.failed && f.err != nil
}
