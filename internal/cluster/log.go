package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sort"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

const (
	// pieceBytes is the most of an entry that one key holds. A key is the
	// prefix, the index, the term, the type, the size, the checksum and the
	// piece's number, so a start learns the whole log without reading a value.
	pieceBytes  = 768 << 10
	entryPrefix = "e"
	entryKeyLen = 2 + 8 + 8 + 1 + 4 + 4 + 1

	// slotWeight is added to an entry's size where the log is measured, so that
	// a bound on bytes bounds the count too.
	slotWeight = 4 << 10
)

// slot is what memory always knows about an entry.
type slot struct {
	term           uint64
	size, checksum uint32
	kind           pb.EntryType
	end            int64     // the weight of the log up to and with this entry
	round          uint64    // that writes it
	entry          *pb.Entry // nil once it is only in the store
}

func (s *slot) pieces() int { return max(1, (int(s.size)+pieceBytes-1)/pieceBytes) }

func (s *slot) key(index uint64, piece int) []byte {
	key := append(make([]byte, 0, entryKeyLen), byte(commit.KindRaft), entryPrefix[0])
	key = binary.BigEndian.AppendUint64(key, index)
	key = append(binary.BigEndian.AppendUint64(key, s.term), byte(s.kind))
	key = binary.BigEndian.AppendUint32(key, s.size)
	return append(binary.BigEndian.AppendUint32(key, s.checksum), byte(piece))
}

// raftLog is Raft's log. It changes as soon as a write is queued, which is
// sound because Raft answers from its own copy until it hears of the sync.
type raftLog struct {
	store persistence.Store
	base  point
	slots []slot

	cached      int // entries at the end of slots that are in memory
	cachedBytes int64
}

func loadLog(store persistence.Store) (*raftLog, error) {
	l := &raftLog{store: store}
	if err := readRecord(store, baseRecord, &l.base); err != nil {
		return nil, err
	}
	var gap error
	entries := persistence.Range{
		Space: persistence.Local, KeysOnly: true,
		From: commit.KindRaft.Named(entryPrefix), To: commit.KindRaft.Named(string(entryPrefix[0] + 1)),
	}
	err := store.Scan(entries, func(key, _ []byte) bool {
		if len(key) == entryKeyLen && key[entryKeyLen-1] > 0 {
			return true
		}
		if len(key) != entryKeyLen || binary.BigEndian.Uint64(key[2:]) != l.last()+1 {
			gap = fmt.Errorf("%w: the Raft log has a gap after entry %d", persistence.ErrDamaged, l.last())
			return false
		}
		l.push(slot{
			term: binary.BigEndian.Uint64(key[10:]), kind: pb.EntryType(key[18]),
			size: binary.BigEndian.Uint32(key[19:]), checksum: binary.BigEndian.Uint32(key[23:]),
		})
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("reading the Raft log: %w", err)
	}
	return l, gap
}

func (l *raftLog) last() uint64          { return l.base.Index + uint64(len(l.slots)) }
func (l *raftLog) at(index uint64) *slot { return &l.slots[index-l.base.Index-1] }

func (l *raftLog) push(s slot) {
	s.end = int64(s.size) + slotWeight
	if len(l.slots) > 0 {
		s.end += l.slots[len(l.slots)-1].end
	}
	l.slots = append(l.slots, s)
}

// append adds entries with r, in place of any from their first index on.
func (l *raftLog) append(r *round, entries []*pb.Entry) {
	keep := int(entries[0].GetIndex() - l.base.Index - 1)
	l.erase(r, keep, len(l.slots))
	l.slots = l.slots[:keep]
	for _, e := range entries {
		data := e.GetData()
		s := slot{term: e.GetTerm(), kind: e.GetType(), size: uint32(len(data)), checksum: commit.Checksum(nil, data), round: r.number, entry: e}
		l.push(s)
		l.cached++
		l.cachedBytes += int64(s.size) + slotWeight
		if len(data) == 0 {
			data = []byte{0} // a store has no empty value
		}
		for piece := range s.pieces() {
			r.put(persistence.Local, s.key(e.GetIndex(), piece), data[piece*pieceBytes:min((piece+1)*pieceBytes, len(data))])
		}
	}
}

// erase deletes slots[from:to] from the store and the cache.
func (l *raftLog) erase(r *round, from, to int) {
	for i := from; i < to; i++ {
		s := &l.slots[i]
		for piece := range s.pieces() {
			r.put(persistence.Local, s.key(l.base.Index+1+uint64(i), piece), nil)
		}
		l.uncache(s)
	}
}

func (l *raftLog) uncache(s *slot) {
	if s.entry != nil {
		s.entry = nil
		l.cached--
		l.cachedBytes -= int64(s.size) + slotWeight
	}
}

// evict drops the oldest entries from memory, but none that is not yet written.
func (l *raftLog) evict(limit int64, written uint64) {
	for l.cachedBytes > limit {
		s := &l.slots[len(l.slots)-l.cached]
		if s.round > written {
			return
		}
		l.uncache(s)
	}
}

// truncate drops the entries up to and with index.
func (l *raftLog) truncate(r *round, index uint64) {
	n, base := int(index-l.base.Index), point{index, l.at(index).term}
	l.erase(r, 0, n)
	l.base, l.slots = base, l.slots[n:]
	if len(l.slots) < n {
		l.slots = slices.Clone(l.slots)
	}
	r.add(record(baseRecord, base))
}

// restart empties the log, to go on from a snapshot.
func (l *raftLog) restart(r *round, base point) {
	l.erase(r, 0, len(l.slots))
	l.base, l.slots = base, nil
	r.add(record(baseRecord, base))
}

// within returns the lowest index after which the log weighs at most limit.
func (l *raftLog) within(limit int64) uint64 {
	if len(l.slots) == 0 {
		return l.base.Index
	}
	end := l.slots[len(l.slots)-1].end
	return l.base.Index + uint64(sort.Search(len(l.slots), func(i int) bool {
		return end-l.slots[i].end+int64(l.slots[i].size)+slotWeight <= limit
	}))
}

// weight returns that of the entries after one index and up to another, as far as the log has them.
func (l *raftLog) weight(after, through uint64) int64 {
	after, through = max(after, l.base.Index), min(through, l.last())
	if after >= through {
		return 0
	}
	first := l.at(after + 1)
	return l.at(through).end - first.end + int64(first.size) + slotWeight
}

func (l *raftLog) read(index uint64) (*pb.Entry, error) {
	s := l.at(index)
	if s.entry != nil {
		return s.entry, nil
	}
	var data []byte
	for piece := 0; piece < s.pieces() && s.size > 0; piece++ {
		b, err := l.store.Get(persistence.Local, s.key(index, piece))
		if errors.Is(err, persistence.ErrNotFound) {
			err = fmt.Errorf("%w: it is missing", persistence.ErrDamaged)
		}
		if err != nil {
			return nil, fmt.Errorf("reading entry %d of the Raft log: %w", index, err)
		}
		if piece > 0 {
			b = append(data, b...)
		}
		data = b
	}
	if commit.Checksum(nil, data) != s.checksum {
		return nil, fmt.Errorf("%w: entry %d of the Raft log fails its checksum", persistence.ErrDamaged, index)
	}
	return &pb.Entry{Index: &index, Term: new(s.term), Type: s.kind.Enum(), Data: data}, nil
}

// Entries is raft.Storage's, but for what storage does about damage.
func (l *raftLog) Entries(lo, hi, maxSize uint64) (entries []*pb.Entry, _ error) {
	const encodingBytes = 32
	if lo <= l.base.Index {
		return nil, raft.ErrCompacted
	}
	if hi > l.last()+1 {
		return nil, raft.ErrUnavailable
	}
	var size uint64
	for index := lo; index < hi; index++ {
		size += uint64(l.at(index).size) + encodingBytes
		if size > maxSize && index > lo {
			break
		}
		e, err := l.read(index)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// Term implements raft.Storage.
func (l *raftLog) Term(index uint64) (uint64, error) {
	switch {
	case index < l.base.Index:
		return 0, raft.ErrCompacted
	case index == l.base.Index:
		return l.base.Term, nil
	case index > l.last():
		return 0, raft.ErrUnavailable
	}
	return l.at(index).term, nil
}

// LastIndex implements raft.Storage.
func (l *raftLog) LastIndex() (uint64, error) { return l.last(), nil }

// FirstIndex implements raft.Storage.
func (l *raftLog) FirstIndex() (uint64, error) { return l.base.Index + 1, nil }
