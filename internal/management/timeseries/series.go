// Package timeseries keeps how sets of counts have moved over the last day, in bounded memory.
//
// A series has a record only for the ticks at which a count has changed, so what is idle takes
// no more room. Its value at any tick is that of its last record up to then, and zero before
// the first. With age, all but the last record of each step are dropped. That leaves the values
// at the multiples of the step exact, and says nothing about those in between.
package timeseries

import (
	"encoding/binary"
	"time"
)

// Interval is the time between two ticks.
const Interval = 5 * time.Second

// MaxCounts is the most that one series has, so that a record's length fits a byte.
const MaxCounts = 24

// Tick numbers the intervals since 1970.
type Tick int64

// TickAt returns the last tick up to t.
func TickAt(t time.Time) Tick { return Tick(t.UnixMilli() / Interval.Milliseconds()) }

// Time returns when the tick is.
func (t Tick) Time() time.Time { return time.UnixMilli(int64(t) * Interval.Milliseconds()) }

const (
	minute = Tick(time.Minute / Interval)
	// Day is the age up to which a series is kept.
	Day = 24 * 60 * minute
	// recent is the age up to which every record is kept, however little room there is.
	recent = 2
)

// stepAt returns the distance between the ticks that are kept at an age. Each degree of
// coarseness doubles it.
func stepAt(age Tick, coarseness uint8) Tick {
	switch {
	case age <= recent:
		return 1
	case age <= 10*minute:
		return 1 << coarseness
	case age <= 60*minute:
		return minute << coarseness
	}
	return 10 * minute << coarseness
}

// Series is a value: its copies are not changed by later records. The zero Series is all zeros.
//
// A record is its tick, a mask of the counts that are not zero, and those counts, all as
// varints. Its length follows it, since a series is read from its end.
type Series struct {
	records []byte
	// coarseness holds for the ticks up to thinnedAt. Every later record is still there.
	coarseness uint8
	thinnedAt  Tick
}

func appendCounts(b []byte, counts []int64) []byte {
	var mask uint64
	for i, n := range counts {
		if n != 0 {
			mask |= 1 << i
		}
	}
	b = binary.AppendUvarint(b, mask)
	for _, n := range counts {
		if n != 0 {
			b = binary.AppendUvarint(b, uint64(n))
		}
	}
	return b
}

// last returns the last record's tick and counts, and where it starts. There must be one.
func last(records []byte) (at Tick, counts []byte, start int) {
	end := len(records) - 1
	start = end - int(records[end])
	tick, size := binary.Uvarint(records[start:])
	return Tick(tick), records[start+size : end], start
}

// add reports whether the counts differ from the last.
func (s *Series) add(at Tick, counts []int64) bool {
	var buffer [256]byte
	head := binary.AppendUvarint(buffer[:0], uint64(at))
	record := appendCounts(head, counts)
	before := []byte{0}
	if len(s.records) > 0 {
		_, before, _ = last(s.records)
	}
	if string(before) == string(record[len(head):]) {
		return false
	}
	record = append(record, byte(len(record)))
	if size := len(s.records) + len(record); size > cap(s.records) {
		s.records = append(make([]byte, 0, size+size/4), s.records...) // append would double it
	}
	s.records = append(s.records, record...)
	return true
}

// Until returns the series as it was at a tick.
func (s Series) Until(tick Tick) Series {
	for len(s.records) > 0 {
		at, _, start := last(s.records)
		if at <= tick {
			break
		}
		s.records = s.records[:start]
	}
	return s
}

// Count returns the last value of one count.
func (s Series) Count(index int) int64 {
	if len(s.records) == 0 {
		return 0
	}
	_, counts, _ := last(s.records)
	mask, size := binary.Uvarint(counts)
	if mask&(1<<index) == 0 {
		return 0
	}
	var n uint64
	for wanted := mask & (2<<index - 1); wanted != 0; wanted &= wanted - 1 {
		counts = counts[size:]
		n, size = binary.Uvarint(counts)
	}
	return int64(n)
}

// Known returns the last tick, up to the given one, at which the series is exact.
func (s Series) Known(tick, now Tick) Tick {
	for {
		step := stepAt(now-tick, s.coarseness)
		if tick >= s.thinnedAt-recent || tick%step == 0 {
			return tick
		}
		tick -= tick % step // which may be old enough for a longer step
	}
}

// thinned returns the series without the records that no known tick has for its last.
func (s Series) thinned(now Tick) Series {
	s.thinnedAt = now
	var kept [][]byte
	size := 0
	for rest, tick := s, now; ; {
		if rest = rest.Until(tick); len(rest.records) == 0 {
			break
		}
		at, _, start := last(rest.records)
		kept, size = append(kept, rest.records[start:]), size+len(rest.records)-start
		if now-at >= Day {
			break
		}
		tick = s.Known(at-1, now)
	}
	s.records = make([]byte, 0, size+size/4)
	for i := len(kept) - 1; i >= 0; i-- {
		s.records = append(s.records, kept[i]...)
	}
	return s
}
