package cluster

import (
	"encoding/json"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/settmq/settmq/persistence"
)

// An ordinary entry is one part of a commit: a byte of these flags, then the
// commit's encoding with some of its writes. Parts follow each other with
// nothing between, so anything else means that their commit was abandoned.
const (
	firstPart = 1 << iota
	lastPart
)

// nextPart encodes the writes that fit in about limit bytes, and returns the rest.
func nextPart(number uint64, writes []persistence.Write, first bool, limit int) (data []byte, rest []persistence.Write, err error) {
	const framingBytes = 24
	n, size := 0, framingBytes
	for ; n < len(writes); n++ {
		grown := size + framingBytes + len(writes[n].Key) + len(writes[n].Value)
		if grown > limit && n > 0 {
			break
		}
		size = grown
	}
	data = make([]byte, 1, size)
	if first {
		data[0] |= firstPart
	}
	if n == len(writes) {
		data[0] |= lastPart
	}
	data, err = (&persistence.Commit{Number: number, Writes: writes[:n]}).AppendBinary(data)
	return data, writes[n:], err
}

// assembler turns entries back into whole commits and rosters.
type assembler struct {
	at     position
	writes []persistence.Write // of the parts so far
	bytes  int64
	open   bool
}

// whole is what takes a state to the assembler's position.
type whole struct {
	writes []persistence.Write
	bytes  int64
	change *pb.ConfChange
}

// take reports whether e has moved the position.
func (a *assembler) take(e *pb.Entry) (w whole, moved bool, err error) {
	data, next := e.GetData(), a.at
	next.point = point{e.GetIndex(), e.GetTerm()}
	switch {
	case e.GetType() == pb.EntryConfChange:
		w.change, next.Roster = new(pb.ConfChange), roster{}
		if err = proto.Unmarshal(data, w.change); err == nil {
			err = json.Unmarshal(w.change.GetContext(), &next.Roster)
		}
	case len(data) > 0:
		if err = a.takePart(data); err == nil && data[0]&lastPart == 0 {
			return w, false, nil
		}
		w.writes, w.bytes = a.writes, a.bytes
		next.Number++
	}
	if err != nil {
		return w, false, fmt.Errorf("applying entry %d of the Raft log: %w", e.GetIndex(), err)
	}
	*a = assembler{at: next}
	return w, true, nil
}

func (a *assembler) takePart(data []byte) error {
	var part persistence.Commit
	if err := part.Decode(data[1:]); err != nil {
		return err
	}
	switch {
	case part.Number != a.at.Number+1:
		return fmt.Errorf("it holds commit %d, but the next is %d", part.Number, a.at.Number+1)
	case data[0]&firstPart != 0:
		a.writes, a.bytes, a.open = part.Writes, 0, true
	case a.open:
		a.writes = append(a.writes, part.Writes...)
	default:
		return fmt.Errorf("commit %d has no beginning", part.Number)
	}
	a.bytes += int64(len(data))
	return nil
}
