package stream

import (
	"encoding/binary"
	"errors"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/persistence"
)

// Group is the stored record of a consumer group. It goes into the same batch as the
// group's pointers, so what the group has not acknowledged is always either among
// those or from Next on.
type Group struct {
	// Stream and ID are the ids of the stream and of the group's own log.
	Stream, ID uint64
	Name       string
	// Next is the first sequence number that the group has no pointer to yet.
	Next      uint64
	Arguments field.Table
}

// Key returns the key of the group's record.
func (g *Group) Key() []byte { return commit.KindGroup.Key(g.Stream, g.ID) }

// Write adds the record to a batch.
func (g *Group) Write(batch *commit.Batch) {
	key := g.Key()
	batch.Put(persistence.Replicated, key, commit.Seal(key, field.Append(nil, field.Table{
		{Name: "name", Value: field.String(g.Name)},
		{Name: "next", Value: field.Int(int64(g.Next))},
		{Name: "arguments", Value: field.Nested(g.Arguments)},
	})))
}

// LoadGroups hands each stored group to open, as commit.Load does.
func LoadGroups(store persistence.Store, open func(Group) error, damaged func(key []byte, err error)) error {
	return commit.Load(store, commit.KindGroup, func(key, value []byte) error {
		record, err := field.Decode(value)
		if err != nil || len(key) != len(commit.KindGroup.Key(0, 0)) {
			return errors.New("malformed consumer group")
		}
		g := Group{Stream: binary.BigEndian.Uint64(key[1:]), ID: binary.BigEndian.Uint64(key[9:])}
		name, _ := record.Get("name")
		position, _ := record.Get("next")
		arguments, _ := record.Get("arguments")
		next, _ := position.AsInt()
		g.Name, _ = name.AsString()
		g.Arguments, _ = arguments.AsTable()
		g.Next = uint64(next)
		return open(g)
	}, damaged)
}
