package badgerfile

import (
	"bytes"
	"hash/crc32"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
)

// Watch finds damage that reaches tables while Badger has them open.
//
// Badger takes a block that fails its checksum for the end of its table, and tells
// nobody, so keys read as absent or as they once were. So each read is repeated on a
// second mapping of each table, where an early end can be seen.
//
// Badger checks a table's index only as it opens the table. So the roots of the indexes
// are checked before each read, and the rest every so often.
//
// A Watch does not change, and the zero value has no tables.
type Watch struct {
	level0 []*watched
	level1 []*watched // in the order of their keys
}

type watched struct {
	*Table
	number      uint64
	first, last []byte    // of its keys
	probes      sync.Pool // they hold only memory, so none is closed

	indexSum uint32
	opened   time.Time
	trusted  atomic.Int64 // for how long after that
}

// indexTrust is how long the rest of an index is used before it is checked again. It is
// too large to check for each read.
const indexTrust = 100 * time.Millisecond

// With returns a Watch that also has those tables of dir that w lacks. It shares the
// others with w. Even after an error the result is the one to close.
func (w *Watch) With(dir string, tables Levels) (*Watch, error) {
	next := &Watch{slices.Clone(w.level0), slices.Clone(w.level1)}
	known := map[uint64]bool{}
	for _, t := range slices.Concat(w.level0, w.level1) {
		known[t.number] = true
	}
	defer func() {
		slices.SortFunc(next.level1, func(a, b *watched) int { return bytes.Compare(a.first, b.first) })
	}()
	for n, level := range tables {
		if known[n] {
			continue
		}
		t, err := watch(dir, n)
		switch {
		case err != nil:
			return next, err
		case level == 0:
			next.level0 = append(next.level0, t)
		default:
			next.level1 = append(next.level1, t)
		}
	}
	return next, nil
}

func watch(dir string, n uint64) (*watched, error) {
	opened, err := OpenTable(filepath.Join(dir, TableName(n)))
	if err != nil {
		return nil, err
	}
	t := &watched{Table: opened, number: n, first: opened.firstKey(), last: opened.lastKey(), opened: time.Now()}
	t.indexSum = crc32.ChecksumIEEE(t.index)
	return t, nil
}

// Close unmaps the tables, also for the watches that w was made from.
func (w *Watch) Close() {
	for _, t := range slices.Concat(w.level0, w.level1) {
		t.Close()
	}
}

// Level1 returns the numbers of the tables of level 1, in the order of their keys.
func (w *Watch) Level1() (numbers []uint64) {
	for _, t := range w.level1 {
		numbers = append(numbers, t.number)
	}
	return numbers
}

// level1From returns the tables of level 1 that do not end before key.
func (w *Watch) level1From(key []byte) []*watched {
	return w.level1[sort.Search(len(w.level1), func(i int) bool { return bytes.Compare(w.level1[i].last, key) >= 0 }):]
}

func (t *watched) checkIndex() error {
	if age := time.Since(t.opened); age >= time.Duration(t.trusted.Load()) {
		if crc32.ChecksumIEEE(t.index) != t.indexSum {
			return t.badIndex()
		}
		t.trusted.Store(int64(age + indexTrust))
	}
	return nil
}

func checkRoots(level0, level1 []*watched) error {
	for _, level := range [...][]*watched{level0, level1} {
		for _, t := range level {
			if !t.rootIsSound() {
				return t.badIndex()
			}
		}
	}
	return nil
}

// nearest returns the tables of level 1 that one move can reach.
func nearest(level1 []*watched) []*watched { return level1[:min(2, len(level1))] }

// BeforeAll comes before Badger reads any or all of its tables.
func (w *Watch) BeforeAll() error { return checkRoots(w.level0, w.level1) }

// BeforeGet comes before Badger looks key up.
func (w *Watch) BeforeGet(key []byte) error { return checkRoots(w.level0, nearest(w.level1From(key))) }

// AfterGet checks what Badger has rested on to look key up at ts.
func (w *Watch) AfterGet(key []byte, ts uint64) error {
	var sought []byte
	hash := y.Hash(key)
	for _, level := range [...][]*watched{w.level0, nearest(w.level1From(key))} {
		for _, t := range level {
			if bytes.Compare(key, t.first) < 0 || bytes.Compare(key, t.last) > 0 {
				continue
			}
			if sought == nil {
				sought = y.KeyWithTs(key, ts)
			}
			if err := t.checkIndex(); err != nil {
				return err
			}
			if t.reader.DoesNotHave(hash) || t.endsBefore(sought) {
				continue
			}
			p := t.probe()
			sound := p.seek(sought)
			t.probes.Put(p)
			if !sound {
				return t.badBlock()
			}
		}
	}
	return nil
}

// probe is an iterator that remembers the last gap that it has found. A gap stays one
// whatever becomes of the file, so reads in order need not seek again in a table that has
// nothing near them.
type probe struct {
	it      *table.Iterator
	gapFrom []byte // there is no entry from here to the iterator's; nil if that is not known
}

func (t *watched) probe() *probe {
	if p, ok := t.probes.Get().(*probe); ok {
		return p
	}
	return &probe{it: t.reader.NewIterator(0)}
}

// seek needs an entry at or after sought, which must not change afterwards.
func (p *probe) seek(sought []byte) (sound bool) {
	p.gapFrom = nil
	p.it.Seek(sought)
	if p.it.Valid() {
		p.gapFrom = sought
	}
	return p.it.Valid()
}

// next needs a further entry.
func (p *probe) next() (sound bool) {
	p.gapFrom = nil
	p.it.Next()
	return p.it.Valid()
}

func (p *probe) inGap(key []byte) bool {
	return p.gapFrom != nil && y.CompareKeys(p.gapFrom, key) <= 0 && y.CompareKeys(key, p.it.Key()) <= 0
}

func (t *watched) endsBefore(sought []byte) bool {
	return y.CompareKeys(t.reader.Biggest(), sought) < 0
}

// Trail follows an iterator of Badger's from where that seeks. It stays behind the
// iterator, so that it checks no block before Badger has read it.
type Trail struct {
	watch  *Watch
	start  []byte
	level1 []*watched // from the one that the iterator is in
	legs   []leg      // one for each table of level 0 and one for level 1, the hindmost first
	few    [6]leg     // room for the usual number
}

// leg is a trail's place in a run of tables.
type leg struct {
	tables []*watched // those that are left
	key    []byte     // no entry before this one is left; with its timestamp
	probe  *probe     // of the first table
	begun  bool       // the probe is at key, and has checked its way there
}

func (t *Trail) legOf(tables []*watched) leg {
	l := leg{tables: tables, key: tables[0].reader.Smallest(), probe: tables[0].probe()}
	if l.probe.inGap(t.start) {
		l.key = l.probe.it.Key()
	}
	return l
}

// Start begins t anew. It comes before the iterator seeks key at ts.
func (t *Trail) Start(w *Watch, key []byte, ts uint64) error {
	t.Close()
	t.watch, t.start, t.level1 = w, y.KeyWithTs(key, ts), w.level1From(key)
	t.legs = t.few[:0]
	for i, in := range w.level0 {
		if !in.endsBefore(t.start) {
			t.legs = append(t.legs, t.legOf(w.level0[i:i+1]))
		}
	}
	if len(t.level1) > 0 {
		t.legs = append(t.legs, t.legOf(t.level1))
	}
	slices.SortFunc(t.legs, func(a, b leg) int { return y.CompareKeys(a.key, b.key) })
	for i := range t.legs {
		if err := t.legs[i].tables[0].checkIndex(); err != nil {
			return err
		}
	}
	return t.BeforeStep()
}

// Follows reports whether t was started with w.
func (t *Trail) Follows(w *Watch) bool { return t.watch == w }

// BeforeStep comes before the iterator steps.
func (t *Trail) BeforeStep() error { return checkRoots(t.watch.level0, nearest(t.level1)) }

// Reach checks the way that the iterator has come, up to the version of key at ts.
func (t *Trail) Reach(key []byte, ts uint64) error {
	for len(t.legs) > 0 {
		l := &t.legs[0]
		if order := bytes.Compare(y.ParseKey(l.key), key); order > 0 || order == 0 && y.ParseTs(l.key) < ts {
			break
		}
		if err := t.advance(l); err != nil {
			return err
		}
		if len(l.tables) == 0 {
			t.legs = t.legs[1:]
			continue
		}
		for i := 1; i < len(t.legs) && y.CompareKeys(t.legs[i].key, t.legs[i-1].key) < 0; i++ {
			t.legs[i], t.legs[i-1] = t.legs[i-1], t.legs[i]
		}
	}
	return nil
}

func (t *Trail) advance(l *leg) error {
	in, sound := l.tables[0], false
	switch {
	case !l.begun && !in.endsBefore(t.start):
		if err := in.checkIndex(); err != nil {
			return err
		}
		l.begun, sound = true, l.probe.seek(t.start)
	case l.begun && !bytes.Equal(l.key, in.reader.Biggest()):
		sound = l.probe.next()
	default:
		in.probes.Put(l.probe)
		l.tables = l.tables[1:]
		if len(l.tables) > 0 { // so this is level 1
			*l, t.level1 = t.legOf(l.tables), l.tables
		}
		return nil
	}
	if !sound {
		return in.badBlock()
	}
	l.key = l.probe.it.Key()
	return nil
}

// Close ends t, which must be done before its Watch is closed.
func (t *Trail) Close() {
	for i := range t.legs {
		t.legs[i].tables[0].probes.Put(t.legs[i].probe)
	}
	*t = Trail{}
}
