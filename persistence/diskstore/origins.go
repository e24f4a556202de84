package diskstore

import (
	"iter"
	"slices"

	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// Badger does not say in which value log a value lies, but it gives the timestamp of the
// transaction that wrote it, and a transaction writes to one value log.
//
// In a directory of format 1 Badger has moved values under their old timestamps, so a
// transaction may have several. Its values are then charged to each of them, which can
// only keep a file longer.

// origins holds the value logs of each transaction that has values in one. Transactions
// are kept in groups of consecutive timestamps, since most neighbours share a file.
type origins map[uint64][]origin

const groupTransactions = 64

// origin has a bit for each transaction of a group that has values in a value log.
type origin struct{ valueLog, transactions uint64 }

func (o origins) add(ts, valueLog uint64) {
	group, bit := ts/groupTransactions, uint64(1)<<(ts%groupTransactions)
	known := o[group]
	if i := slices.IndexFunc(known, func(k origin) bool { return k.valueLog == valueLog }); i >= 0 {
		known[i].transactions |= bit
	} else {
		o[group] = append(known, origin{valueLog, bit})
	}
}

// of yields the value logs of the transaction at ts.
func (o origins) of(ts uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for _, k := range o[ts/groupTransactions] {
			if k.transactions>>(ts%groupTransactions)&1 != 0 && !yield(k.valueLog) {
				return
			}
		}
	}
}

func (o origins) forget(valueLog uint64) {
	for group, known := range o {
		o[group] = slices.DeleteFunc(known, func(k origin) bool { return k.valueLog == valueLog })
		if len(o[group]) == 0 {
			delete(o, group)
		}
	}
}

// findOrigins reads those of earlier runs from the tables, which held every key at the start.
func (d *Disk) findOrigins() error {
	tables, err := d.tables()
	g := &d.garbage
	note := func(e *badgerfile.Entry) bool {
		if n, long := e.ValueLog(); long {
			g.mu.Lock()
			defer g.mu.Unlock()
			if g.logs[n] != nil {
				g.origins.add(e.Ts(), n)
			}
		}
		return true
	}
	for i := 0; err == nil && i < len(tables); i++ {
		err = d.readTable(tables[i].ID, func(t *badgerfile.Table) error { return t.Each(note) })
	}
	return err
}
