package backlog

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"
)

// Cursor is a place in a queue's delivery order. The zero Cursor is its start.
// It stays good while the queue changes.
type Cursor struct {
	turn uint64 // a queue.Turn, plus one
	// The last loose message that was seen; see classOf.
	looseClass, looseRank uint64
	seen                  map[uint64]uint64 // the last sequence number, by priority
}

// passage is how one message moves a cursor: among the loose ones, or in the lane of a priority.
type passage struct {
	loose             bool
	turn, class, rank uint64
}

func (c *Cursor) pass(p passage) {
	c.turn = p.turn
	if p.loose {
		c.looseClass, c.looseRank = p.class, p.rank
	} else {
		c.seen[p.class] = p.rank
	}
}

// String returns the text that ParseCursor reads.
func (c Cursor) String() string {
	numbers := []uint64{c.turn, c.looseClass, c.looseRank}
	for _, priority := range slices.Sorted(maps.Keys(c.seen)) {
		numbers = append(numbers, priority, c.seen[priority])
	}
	var b []byte
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

// ParseCursor reads a cursor. The empty text is the start.
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return Cursor{}, nil
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	var numbers []uint64
	for len(b) > 0 {
		n, size := binary.Uvarint(b)
		if size <= 0 || n == math.MaxUint64 {
			break
		}
		numbers, b = append(numbers, n), b[size:]
	}
	if err != nil || len(b) > 0 || len(numbers) < 3 || len(numbers)%2 == 0 {
		return Cursor{}, errors.New("the cursor is not one that an earlier page gave")
	}
	c := Cursor{numbers[0], numbers[1], numbers[2], map[uint64]uint64{}}
	for pair := range slices.Chunk(numbers[3:], 2) {
		c.seen[pair[0]] = pair[1]
	}
	return c, nil
}
