package bench

import (
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/settmq/settmq/internal/field"
)

// This file has the arguments and headers that the workloads for streams,
// deduplication, history, per-key order and delays add to the plain ones.

const keyHeader = "key"

// forPeer returns the workload that the peer runs, which has none of settmq's own
// features, and whether there is one.
func (w Workload) forPeer() (Workload, bool) {
	w.Deduplicate, w.History, w.Keys = false, false, 0
	return w, w.DueRate == 0
}

func (w Workload) queueArguments() field.Table {
	queueType := "classic"
	if w.Quorum {
		queueType = "quorum"
	} else if w.Stream {
		queueType = "stream"
	}
	arguments := field.Table{{Name: "x-queue-type", Value: field.String(queueType)}}
	if w.Deduplicate {
		arguments = arguments.With("x-message-deduplication", field.Bool(true)).With("x-cache-ttl", field.Int(600_000))
	}
	if w.History {
		arguments = arguments.With("x-history-age", field.String("1h"))
	}
	if w.Keys > 0 {
		arguments = arguments.With("x-message-group-header", field.String(keyHeader))
	}
	return arguments
}

func (w Workload) consumerArguments() field.Table {
	if w.Stream {
		return field.Table{{Name: "x-stream-offset", Value: field.String("first")}}
	}
	return nil
}

// ownHeader returns the header whose value differs from message to message, with
// a value to be overwritten, or nil.
func (w Workload) ownHeader() field.Table {
	switch {
	case w.Deduplicate:
		return field.Table{{Name: "x-deduplication-header", Value: field.String(uniqueWord)}}
	case w.Keys > 0:
		return field.Table{{Name: keyHeader, Value: field.String(uniqueWord)}}
	case w.DueRate > 0:
		return field.Table{{Name: "x-delay", Value: field.Int(1 << 62)}}
	}
	return nil
}

// setOwnHeader overwrites the value with which frames ends. For a delayed message
// it returns when that is due, and otherwise 0.
func (w *Workload) setOwnHeader(frames []byte, sequence uint64, now time.Duration) (due time.Duration) {
	if w.DueRate > 0 {
		due = w.firstDue() + time.Duration(w.dueRank(sequence))*time.Second/time.Duration(w.DueRate)
		delay := max((due - now).Round(time.Millisecond), time.Millisecond)
		binary.BigEndian.PutUint64(frames[len(frames)-8:], uint64(delay.Milliseconds()))
		return now + delay
	}
	if w.Keys > 0 {
		sequence = w.keyOf(sequence)
	}
	var word [8]byte
	binary.BigEndian.PutUint64(word[:], sequence)
	hex.Encode(frames[len(frames)-len(uniqueWord):], word[:])
	return 0
}

// keyOf draws keys as if at random, so that some come again while still out. The
// arithmetic is SplitMix64's.
func (w *Workload) keyOf(sequence uint64) uint64 {
	x := (sequence + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return (x ^ x>>31) % uint64(w.Keys)
}
