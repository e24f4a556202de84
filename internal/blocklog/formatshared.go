package blocklog

import (
	"encoding/binary"
	"slices"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

// This file is the stored form of runs and of the blocks that refer to them;
// docs/storage.md describes it.

// The tags of a shared block's pieces. A higher one is a run's number plus pieceRun.
const (
	pieceSettled = iota
	pieceOwn
	pieceRun
)

func runBytes(r *Run) int { return int(r.bytes) + len(r.messages)*binary.MaxVarintLen32 }

func appendRun(dst []byte, r *Run) []byte {
	for _, m := range r.messages {
		dst = append(binary.AppendUvarint(dst, uint64(m.Size())), m.Bytes()...)
	}
	return dst
}

// decodeRun returns messages that alias value.
func decodeRun(value []byte) (messages []message.Message, err error) {
	r := reader{rest: value, bad: len(value) == 0}
	for len(r.rest) > 0 && !r.bad {
		m, err := message.FromBytes(r.bytes(r.uint()))
		messages = append(messages, m)
		r.bad = r.bad || err != nil || len(messages) > maxPositions
	}
	return messages, r.end("run")
}

func appendBodyRef(dst []byte, b bodyRef) []byte {
	for _, v := range []uint64{b.commit, b.index, b.size, uint64(b.checksum)} {
		dst = binary.AppendUvarint(dst, v)
	}
	return dst
}

func (r *reader) bodyRef() bodyRef {
	b := bodyRef{commit: r.uint(), index: r.uint(), size: r.uint(), checksum: uint32(r.uint())}
	r.bad = r.bad || b.size == 0 || b.size > maxBodyBytes
	return b
}

func (r *reader) bodyRefs() []bodyRef {
	n := r.uint()
	r.bad = r.bad || n > maxPositions
	var refs []bodyRef
	for ; n > 0 && !r.bad; n-- {
		refs = append(refs, r.bodyRef())
	}
	return refs
}

// decodeReferences returns the bodies that a block refers to.
func decodeReferences(kind keyKind, value []byte) ([]bodyRef, error) {
	if kind == kindLarge {
		_, body, err := decodeLarge(value)
		if err != nil {
			return nil, err
		}
		return []bodyRef{body}, nil
	}
	r := reader{rest: value}
	refs := r.bodyRefs()
	if r.bad {
		return nil, r.end("shared block")
	}
	return refs, nil
}

// neededRuns returns the runs of which some message is not settled.
func neededRuns(shares []share, settled *bitmap) (runs []*Run) {
	for _, sh := range shares {
		for i := sh.position; i < sh.position+sh.count && !slices.Contains(runs, sh.run); i++ {
			if !settled.has(int(i)) {
				runs = append(runs, sh.run)
			}
		}
	}
	return runs
}

// blockBound bounds a block of any kind, given what its segment holds itself.
func blockBound(resident int64, runs int) int {
	return int(resident) + runs*4*binary.MaxVarintLen64 + commit.SealBytes
}

// appendShared packs entries, of which shares lie in runs. refs names those runs.
// Messages that follow each other in a run and came at one time make one piece.
func appendShared(dst []byte, entries []Entry, settled *bitmap, shares []share, runs []*Run, refs []bodyRef) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(refs)))
	for _, ref := range refs {
		dst = appendBodyRef(dst, ref)
	}
	dst = binary.AppendUvarint(dst, uint64(len(entries)))
	prev := new(Entry)
	for i := 0; i < len(entries); i++ {
		if len(shares) > 0 && i == int(shares[0].position+shares[0].count) {
			shares = shares[1:]
		}
		e := &entries[i]
		if settled.has(i) {
			dst = append(dst, pieceSettled)
			continue
		}
		if len(shares) == 0 || i < int(shares[0].position) {
			dst = appendStamps(append(dst, pieceOwn), e, prev)
			dst = append(binary.AppendUvarint(dst, uint64(e.Message.Size())), e.Message.Bytes()...)
			prev = e
			continue
		}
		sh, first := shares[0], i
		for i+1 < int(sh.position+sh.count) && !settled.has(i+1) && entries[i+1].follows(&entries[i]) {
			i++
		}
		dst = binary.AppendUvarint(dst, uint64(pieceRun+slices.Index(runs, sh.run)))
		dst = appendStamps(dst, e, prev)
		dst = binary.AppendUvarint(dst, uint64(int(sh.index)+first-int(sh.position)))
		dst = binary.AppendUvarint(dst, uint64(i+1-first))
		prev = &entries[i]
	}
	return dst
}

func (e *Entry) follows(prev *Entry) bool {
	return e.Seq == prev.Seq+1 && e.Enqueued == prev.Enqueued && e.Expires == prev.Expires
}

// decodeShared fills the entries, runs and shares of s. Its own messages alias value.
func decodeShared(value []byte, s *segment, load func(bodyRef) (*Run, error)) error {
	r := reader{rest: value}
	refs := r.bodyRefs()
	n := r.uint()
	r.bad = r.bad || n == 0 || n > maxPositions
	if r.bad {
		return r.end("shared block")
	}
	for _, ref := range refs {
		run, err := load(ref)
		if err != nil {
			return err
		}
		s.runs = append(s.runs, run)
	}
	s.entries = make([]Entry, n)
	prev := new(Entry)
	for i := uint64(0); i < n && !r.bad; i++ {
		tag, e := r.uint(), &s.entries[i]
		if tag == pieceSettled {
			s.settled.set(int(i))
			continue
		}
		r.stamps(e, prev)
		r.bad = r.bad || e.Seq <= prev.Seq
		prev = e
		if tag == pieceOwn {
			var err error
			e.Message, err = message.FromBytes(r.bytes(r.uint()))
			r.bad = r.bad || err != nil
			continue
		}
		index, count := r.uint(), r.uint()
		if tag-pieceRun >= uint64(len(s.runs)) || count == 0 || count > n-i || index > maxPositions || index+count > uint64(len(s.runs[tag-pieceRun].messages)) {
			r.bad = true
			break
		}
		run := s.runs[tag-pieceRun]
		s.addShare(share{run, uint16(i), uint16(index), uint16(count)})
		for k := range count {
			s.entries[i+k] = Entry{run.messages[index+k], e.Seq + k, e.Enqueued, e.Expires}
		}
		i += count - 1
		prev = &s.entries[i]
	}
	return r.end("shared block")
}
