package blocklog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// IndexClass is the class under which a group's Index lies in the store. No log has it.
const IndexClass = 0xFFFD

// PostingBytes is what a change to an index costs in a budget.
const PostingBytes = keyBytes

// Place is where a message lies in its group. The zero Place stands for nowhere.
type Place struct {
	Class uint16
	Seq   uint64
}

// Posting is one of the messages that have a key.
type Posting struct {
	// Number tells it from the others, and stays the same when the message moves.
	Number uint64
	Place
}

// Index finds a group's messages by key. It lies in the store beside their blocks and
// changes in the same commits. A change reads nothing, and memory holds only the changes
// that are not committed yet.
type Index struct {
	// log has no entries. That its state is stored says that the index is complete.
	log      *Log
	prefix   []byte
	complete bool

	changes  map[Key][]Posting // for the next batch; of two with one number the later counts
	writing  map[Key][]Posting // in the commit that is under way
	searches []*Search
}

// NewIndex returns the group's index, which goes with the log of the given class.
func (g *Group) NewIndex(class uint16, durable bool) *Index {
	x := new(Index)
	for _, l := range g.logs {
		if l.class == class {
			x.log, x.complete = l, true
		}
	}
	if x.log == nil {
		x.log = g.NewLog(class, durable)
	}
	if observer := g.store.tuning.Observer; observer != nil {
		observer.Indexed(g.id, class)
	}
	x.prefix, g.index = keysPrefix(x.log.area, g.id, IndexClass), x
	return x
}

// Complete reports whether MarkComplete has been called, in this run or an earlier one.
func (x *Index) Complete() bool { return x.complete }

// MarkComplete records that every message is in the index.
func (x *Index) MarkComplete() {
	x.complete, x.log.stale, x.log.group.changed = true, true, true
	x.log.written = x.log.written || x.log.durable
}

// Put notes where a message is.
func (x *Index) Put(key Key, p Posting) {
	if x.changes == nil {
		x.changes = map[Key][]Posting{}
	}
	changes := x.changes[key]
	if n := len(changes); n > 0 && changes[n-1].Number == p.Number {
		changes[n-1] = p
	} else {
		x.changes[key] = append(changes, p)
	}
	for _, s := range x.searches {
		if f := s.found[key]; f != nil {
			f.changes = append(f.changes, p)
		}
	}
	g := x.log.group
	g.changed, g.unwritten, x.log.written = true, g.unwritten+PostingBytes, true
}

// Delete takes a message out of the index.
func (x *Index) Delete(key Key, number uint64) { x.Put(key, Posting{Number: number}) }

func (x *Index) storeKey(key Key, number uint64) []byte {
	b := append(make([]byte, 0, len(x.prefix)+len(key)+9), x.prefix...)
	return append(binary.BigEndian.AppendUint64(append(b, key[:]...), number), byte(kindRecord))
}

const placeBytes = 2 + 8

func (p Place) append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(dst, p.Class), p.Seq)
}

func decodePlace(key, sealed []byte) (Place, error) {
	value, err := commit.Unseal(key, sealed)
	if err != nil || len(value) != placeBytes {
		return Place{}, cmp.Or(err, fmt.Errorf("%w: malformed entry of an index", persistence.ErrDamaged))
	}
	return Place{binary.BigEndian.Uint16(value), binary.BigEndian.Uint64(value[2:])}, nil
}

func (x *Index) write(batch *commit.Batch) {
	if x == nil || len(x.changes) == 0 {
		return
	}
	changes, space := x.changes, x.log.area.space
	x.changes, x.writing = nil, changes
	batch.Later(func() error {
		for key, postings := range changes {
			for _, p := range postings {
				if b := x.storeKey(key, p.Number); p.Seq == 0 {
					batch.Delete(space, b)
				} else {
					batch.PutFresh(space, b, commit.Seal(b, p.append(batch.Buffer(placeBytes+commit.SealBytes))))
				}
			}
		}
		return nil
	})
	batch.After(func() {
		x.log.group.mu.Lock()
		defer x.log.group.mu.Unlock()
		x.writing = nil
	})
}

// Search keeps the postings of some keys in memory and up to date, so that whoever needs
// them inside the gate does not wait for the disk there. A key is watched from before it
// is read, and what changes from then on overrules what the read finds.
type Search struct {
	index *Index
	found map[Key]*found
}

// found is what a search knows of a key: all its postings numbered from one number to another.
type found struct {
	from, to        uint64
	stored, changes []Posting
}

// NewSearch begins a search, which the caller has to Close.
func (x *Index) NewSearch() *Search {
	s := &Search{index: x, found: map[Key]*found{}}
	x.searches = append(x.searches, s)
	return s
}

// Close ends the search.
func (s *Search) Close() {
	s.index.searches = slices.DeleteFunc(s.index.searches, func(other *Search) bool { return other == s })
}

// ReadUnlocking reads up to limit of the postings of a key that are numbered from one
// number to another, in place of those that it has read before. It is called outside the
// gate, and gives up the group's mutex meanwhile. With persistence.ErrDamaged, the search
// has what could be read. After any other error the group is Failing.
func (s *Search) ReadUnlocking(key Key, from, to uint64, limit int) error {
	x := s.index
	f := &found{from: from, to: to, changes: slices.Concat(x.writing[key], x.changes[key])}
	s.found[key] = f

	g := x.log.group
	g.mu.Unlock()
	stored, err := x.read(key, from, to, limit)
	if err != nil {
		stored, err = x.read(key, from, to, limit) // a second try costs little beside taking a passing fault for damage
	}
	g.mu.Lock()

	f.stored = stored
	if len(stored) == limit {
		f.to = stored[limit-1].Number
	}
	if err != nil && g.noteFault(err) {
		delete(s.found, key)
	}
	return err
}

// read needs no lock.
func (x *Index) read(key Key, from, to uint64, limit int) (postings []Posting, err error) {
	store, space, first := x.log.group.store.committer.Store(), x.log.area.space, x.storeKey(key, from)
	visit := func(key, sealed []byte) bool {
		number, _ := splitKey(key)
		if place, bad := decodePlace(key, sealed); bad == nil {
			postings = append(postings, Posting{number, place})
		} else {
			err = bad
		}
		return len(postings) < limit
	}
	if from < to {
		scanErr := store.Scan(persistence.Range{Space: space, From: first, To: append(x.storeKey(key, to), 0)}, visit)
		return postings, cmp.Or(scanErr, err)
	}
	sealed, getErr := store.Get(space, first)
	switch {
	case getErr == nil:
		visit(first, sealed)
	case !errors.Is(getErr, persistence.ErrNotFound):
		err = getErr
	}
	return postings, err
}

// Postings returns the postings of a key as they are now, in order, from a number on. They
// are all that there are up to the number to. It fails if they have not been read.
func (s *Search) Postings(key Key, from uint64) (postings []Posting, to uint64, ok bool) {
	f := s.found[key]
	if f == nil || from < f.from || from > f.to {
		return nil, 0, false
	}
	all := slices.DeleteFunc(slices.Concat(f.stored, f.changes), func(p Posting) bool { return p.Number < from || p.Number > f.to })
	slices.SortStableFunc(all, func(a, b Posting) int { return cmp.Compare(a.Number, b.Number) })
	postings = all[:0]
	for i, p := range all {
		if superseded := i+1 < len(all) && all[i+1].Number == p.Number; !superseded && p.Seq != 0 {
			postings = append(postings, p)
		}
	}
	return postings, f.to, true
}

// noteFault reports a read that has failed, and whether it is worth trying again after Retry.
func (g *Group) noteFault(err error) (passing bool) {
	passing = !errors.Is(err, persistence.ErrDamaged)
	if !passing || !g.failed {
		g.reportDamage(err)
	}
	if passing {
		g.failing, g.failed = true, true
	}
	return passing
}

// KeepKeys is KeepCold for a log whose entries are no messages, but list keys of the index.
func (l *Log) KeepKeys() {
	l.KeepCold()
	if observer := l.group.store.tuning.Observer; observer != nil {
		observer.KeysListed(l.group.id, l.class)
	}
}
