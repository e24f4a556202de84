package bench

import "fmt"

// looseOrder checks the messages of one publisher where only those of a key keep
// their order, or with no keys none do. A loss shows as a stall.
type looseOrder struct {
	workload Workload
	seen     map[uint64]uint64 // 64 sequence numbers to a word
	after    []uint64          // by key, one more than its latest sequence number
}

func newLooseOrder(w Workload) *looseOrder {
	if w.Keys == 0 && w.DueRate == 0 {
		return nil
	}
	return &looseOrder{w, map[uint64]uint64{}, make([]uint64, w.Keys)}
}

func (o *looseOrder) add(sequence uint64) error {
	word, bit := o.seen[sequence/64], uint64(1)<<(sequence%64)
	if word&bit != 0 {
		return fmt.Errorf("message %d was repeated", sequence)
	}
	o.seen[sequence/64] = word | bit
	if o.workload.Keys == 0 {
		return nil
	}
	after := &o.after[o.workload.keyOf(sequence)]
	if sequence < *after {
		return fmt.Errorf("message %d was overtaken by message %d of the same key", sequence, *after-1)
	}
	*after = sequence + 1
	return nil
}
