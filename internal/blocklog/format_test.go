package blocklog

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/persistence"
)

// FuzzBlock gives any bytes to every decoder, as if their checksum had passed.
// What one accepts must be usable, and encode to something that reads the same.
func FuzzBlock(f *testing.F) {
	properties := message.Properties{Expiration: message.Some("50"), Priority: message.Some[uint8](3)}.Append(nil)
	m, err := message.New(message.Envelope{Exchange: "x", RoutingKey: "k", CC: []string{"c"}}, properties, []byte("body"))
	if err != nil {
		f.Fatal(err)
	}
	entries := []Entry{{m, 1, 100, 0}, {m, 2, 100, 900}, {m, 7, 90, 0}}
	f.Add(appendBlock(nil, entries, &bitmap{2}), uint16(2))
	f.Add(appendLarge(nil, &entries[1], bodyRef{9, 1, 70_000, 0xabcdef}), uint16(0))
	run := NewRun([]message.Message{m, m, m})
	f.Add(appendRun(nil, run), uint16(0))
	f.Add(appendShared(nil, entries, &bitmap{}, []share{{run, 1, 0, 2}}, []*Run{run}, []bodyRef{{9, 1, 100, 7}}), uint16(0))
	f.Add(appendRecord(nil, &segment{positions: 70, settled: bitmap{5, 1}, returns: map[uint16]uint32{1: 3}}), uint16(69))
	f.Add(state{first: 1, last: 900, takenTo: 4, live: 7, liveBytes: 1 << 33, expiring: true}.append(nil), uint16(0))

	f.Fuzz(func(t *testing.T, data []byte, positions uint16) {
		accepted := func(err error) bool {
			if err != nil && !errors.Is(err, persistence.ErrDamaged) {
				t.Fatalf("%v is not reported as damage", err)
			}
			return err == nil
		}
		var absent, absentAgain bitmap
		if entries, err := decodeBlock(data, &absent); accepted(err) {
			again, err := decodeBlock(appendBlock(nil, entries, &absent), &absentAgain)
			if err != nil || absent != absentAgain || len(again) != len(entries) {
				t.Fatalf("the block does not read back: %v", err)
			}
			for i, e := range entries {
				a := again[i]
				if a.Seq != e.Seq || a.Enqueued != e.Enqueued || a.Expires != e.Expires || !bytes.Equal(a.Message.Bytes(), e.Message.Bytes()) {
					t.Fatalf("entry %d reads back as %+v, want %+v", i, a, e)
				}
				if !absent.has(i) {
					_, _, _ = e.Message.Envelope(), e.Message.Properties(), e.Message.Body()
				}
			}
		}
		if e, body, err := decodeLarge(data); accepted(err) {
			again, bodyAgain, err := decodeLarge(appendLarge(nil, &e, body))
			if err != nil || again.Seq != e.Seq || again.Expires != e.Expires || bodyAgain != body || body.size > maxBodyBytes {
				t.Fatalf("%+v reads back as %+v: %v", body, bodyAgain, err)
			}
		}
		if messages, err := decodeRun(data); accepted(err) {
			if again, err := decodeRun(appendRun(nil, NewRun(messages))); err != nil || len(again) != len(messages) {
				t.Fatalf("the run does not read back: %v", err)
			}
		}
		if s := new(segment); accepted(decodeShared(data, s, func(bodyRef) (*Run, error) { return NewRun(run.messages), nil })) {
			refs, err := decodeReferences(kindShared, data)
			again := new(segment)
			if err == nil {
				err = decodeShared(appendShared(nil, s.entries, &s.settled, s.shares, s.runs, refs), again, func(bodyRef) (*Run, error) { return run, nil })
			}
			same := func(a, b Entry) bool {
				return a.Seq == b.Seq && a.Expires == b.Expires && bytes.Equal(a.Message.Bytes(), b.Message.Bytes())
			}
			if err != nil || again.settled != s.settled || !slices.EqualFunc(again.entries, s.entries, same) {
				t.Fatalf("the shared block does not read back: %v", err)
			}
		}
		s := &segment{positions: int(positions%maxPositions) + 1}
		if accepted(decodeRecord(data, s)) {
			again, encoded := &segment{positions: s.positions}, appendRecord(nil, s)
			if err := decodeRecord(encoded, again); err != nil || again.settled != s.settled || !maps.Equal(again.returns, s.returns) {
				t.Fatalf("the record does not read back: %v", err)
			}
		}
		if st, err := decodeState(data); accepted(err) {
			if again, err := decodeState(st.append(nil)); err != nil || again != st {
				t.Fatalf("%+v reads back as %+v: %v", st, again, err)
			}
		}
	})
}
