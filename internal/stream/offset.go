// Package stream owns the offsets of a stream and the positions of those who read
// it: where a consumer starts, what it has been handed, and a group's stored place.
//
// A stream's messages lie in one log, and a message's offset is its sequence number
// less one. A reader never has a copy of one. It has a pointer, which is looked up
// when the message is delivered.
package stream

import (
	"sort"
	"strconv"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
)

// OffsetHeader is both the consumer argument that says where to start, and the
// header that tells each delivery's offset.
const OffsetHeader = "x-stream-offset"

// Seek returns the sequence number that a value of OffsetHeader stands for, in a log
// whose newest is last. It needs the log's mutex, gives it up to read the store, and
// is called outside the gate.
func Seek(log *blocklog.Log, last uint64, offset field.Value, now clock.Time) (seq uint64, valid bool) {
	if n, ok := offset.AsInt(); ok {
		return uint64(max(n, 0)) + 1, true
	}
	text, _ := offset.AsString()
	since := clock.Time(-1)
	if seconds, ok := offset.AsTimestamp(); ok {
		since = clock.Time(min(seconds, 1<<40) * 1e6)
	} else if age, ok := ParseAge(text); ok && age > 0 {
		since = max(now.Add(-age), 0)
	}
	switch {
	case text == "first":
		return 1, true
	case text == "last":
		return max(last, 1), true
	case text == "next":
		return last + 1, true
	case since < 0:
		return 0, false
	}
	return 1 + uint64(sort.Search(int(last), func(i int) bool {
		run, _ := log.ReadUnlocking(uint64(i) + 1) // a failure is logged, and starts the consumer early
		return len(run) == 0 || run[0].Enqueued >= since
	})), true
}

var ageUnits = map[byte]time.Duration{
	's': time.Second, 'm': time.Minute, 'h': time.Hour, 'D': 24 * time.Hour, 'M': 30 * 24 * time.Hour, 'Y': 365 * 24 * time.Hour,
}

// ParseAge reads a value of x-max-age, such as 7D.
func ParseAge(text string) (time.Duration, bool) {
	if text == "" {
		return 0, false
	}
	unit := ageUnits[text[len(text)-1]]
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 63)
	if unit == 0 || err != nil {
		return 0, false
	}
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(n, uint64(century/unit))) * unit, true
}
