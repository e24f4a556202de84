package diskstore

import (
	"bytes"
	"container/heap"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// A compaction by Badger that cannot create a file drops its keys and reports
// success, one that meets a bad block drops the rest of the table, and one that
// fills the disk kills the process. So its tables are merged here, with ordinary
// writes, and take the place of the old ones while Badger is closed.

// flush moves the memtable into a table, and returns all the tables and the
// garbage in them.
func (d *Disk) flush() (tables manifest, ts uint64, garbageBytes int64, _ error) {
	err := d.reopen(func() (err error) {
		ts = d.head.ts
		garbageBytes, _ = d.garbage.inTables()
		tables, _, err = d.dir.readManifest()
		return err
	})
	// A merge drops deletes, after which an older copy could bring a definition back.
	d.saveDefinitions()
	return tables, ts, garbageBytes, err
}

// mergeTables merges all tables into level 1, without what no reader can see.
func (d *Disk) mergeTables() error {
	old, ts, garbageBytes, err := d.flush()
	if err != nil {
		return err
	}
	var merged []string
	defer func() {
		for _, path := range merged {
			_ = os.Remove(path) // it is there only after an error
		}
	}()
	discardTs := d.readers.oldest()
	err = catchFault(func() error {
		return d.merge(old, discardTs, func(data []byte) error {
			merged = append(merged, d.dir.join(fmt.Sprintf("%d.merge%s", len(merged), temporarySuffix)))
			return d.writeTable(merged[len(merged)-1], data)
		})
	})
	if err == nil {
		err = d.reopen(func() error { return d.install(old, merged) })
	}
	if err != nil {
		return err
	}
	if discardTs < ts {
		d.reclaim.keptBefore = ts
		return fmt.Errorf("%w: a long read keeps old values", errPostponed)
	}
	d.garbage.dropFromTables(garbageBytes)
	d.logger.Debug().Int("tables", len(merged)).Msg("reclaimed space in the tables")
	return nil
}

func (d *Disk) writeTable(path string, data []byte) error {
	if err := d.halted(); err != nil {
		return err
	}
	release, err := d.reserve(int64(len(data)) + d.flushBytes())
	if err != nil {
		return err
	}
	defer release()
	if err := writeSynced(path, writeAll(data)); err != nil {
		return fmt.Errorf("%w: %w", errPostponed, err)
	}
	return nil
}

// merge hands the merged tables to write, in order.
func (d *Disk) merge(tables manifest, discardTs uint64, write func([]byte) error) (err error) {
	// Of two entries with one key and timestamp, that of the earlier run counts.
	var runs runHeap
	add := func(numbers []uint64) {
		next, stop := iter.Pull(d.entriesOf(numbers, &err))
		runs = append(runs, &run{rank: len(runs), next: next, stop: stop})
	}
	for _, n := range slices.Backward(tables.level(0)) {
		add([]uint64{n})
	}
	add(d.watch.Load().Level1())
	for _, r := range runs {
		defer r.stop()
	}
	runs = slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !r.advance() })
	heap.Init(&runs)

	var b badgerfile.Builder
	defer b.Finish()
	var key []byte
	hidden := false // older versions of key are
	for len(runs) > 0 && err == nil {
		e := runs[0].entry
		if !bytes.Equal(e.Key(), key) {
			key, hidden = append(key[:0], e.Key()...), false
			if b.Bytes() >= min(tableBytes, d.options.memtableBytes) {
				err = write(b.Finish())
			}
		}
		seenByAll := e.Ts() <= discardTs
		if !hidden && (!seenByAll || !e.Deletes()) {
			b.Add(e)
		}
		hidden = hidden || seenByAll
		if runs[0].advance() {
			heap.Fix(&runs, 0)
		} else {
			heap.Pop(&runs)
		}
	}
	if err == nil && b.Bytes() > 0 {
		err = write(b.Finish())
	}
	return err
}

// entriesOf yields the entries of some tables in turn, or sets failure.
func (d *Disk) entriesOf(numbers []uint64, failure *error) iter.Seq[*badgerfile.Entry] {
	return func(yield func(*badgerfile.Entry) bool) {
		more := true
		for i := 0; more && i < len(numbers); i++ {
			err := d.readTable(numbers[i], func(t *badgerfile.Table) error {
				return t.Each(func(e *badgerfile.Entry) bool {
					more = yield(e)
					return more
				})
			})
			if err != nil {
				*failure, more = err, false
			}
		}
	}
}

func (d *Disk) readTable(n uint64, use func(*badgerfile.Table) error) error {
	return catchFault(func() error {
		t, err := badgerfile.OpenTable(d.dir.tablePath(n))
		switch {
		case err == nil:
			defer t.Close()
			return errors.Join(use(t), d.halted())
		case errors.Is(err, persistence.ErrDamaged):
			return err
		}
		return fmt.Errorf("%w: %w", errPostponed, err)
	})
}

// run is a sorted source of a merge.
type run struct {
	rank  int
	entry *badgerfile.Entry
	next  func() (*badgerfile.Entry, bool)
	stop  func()
}

func (r *run) advance() (more bool) {
	r.entry, more = r.next()
	return more
}

type runHeap []*run

func (h runHeap) Len() int      { return len(h) }
func (h runHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(r any)   { *h = append(*h, r.(*run)) }

func (h runHeap) Less(i, j int) bool {
	order := h[i].entry.Compare(h[j].entry)
	return order < 0 || order == 0 && h[i].rank < h[j].rank
}

func (h *runHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// install puts merged tables in the place of old ones, with Badger closed.
func (d *Disk) install(old manifest, merged []string) error {
	tables, _, err := d.dir.readManifest()
	if err != nil {
		return err
	}
	n := highest(tables.numbers())
	for _, path := range merged {
		n++
		if err := os.Rename(path, d.dir.tablePath(n)); err != nil {
			return err
		}
		tables[n], d.syncedTables[n] = 1, true
	}
	for n := range old {
		delete(tables, n)
	}
	if err := syncDirectory(d.dir.handle); err != nil {
		return err
	}
	if err := d.dir.writeManifest(tables); err != nil {
		return err
	}
	// Oldest first, so that no value is left without its delete for a rebuilt
	// manifest to find.
	for _, n := range slices.Concat(old.level(1), old.level(0)) {
		if err := os.Remove(d.dir.tablePath(n)); err != nil {
			return err
		}
	}
	return nil
}

// thinTables is for a disk that has no room for a merge. It rewrites one table at
// a time without the values that were replaced or deleted. The deletes stay.
func (d *Disk) thinTables() error {
	tables, _, _, err := d.flush()
	if err != nil {
		return err
	}
	for _, n := range tables.numbers() {
		var data []byte
		var before int
		err := d.readTable(n, func(t *badgerfile.Table) (err error) {
			before = t.Bytes()
			data, err = d.thinned(t)
			return err
		})
		if err != nil {
			return err
		}
		if len(data) > before*7/8 {
			continue
		}
		path := d.dir.tablePath(n)
		if err := d.writeTable(path+temporarySuffix, data); errors.Is(err, errPostponed) {
			continue // a smaller one may fit
		} else if err != nil {
			return err
		}
		if err := d.reopen(func() error { return os.Rename(path+temporarySuffix, path) }); err != nil {
			return errors.Join(err, removeIfThere(path+temporarySuffix))
		}
		d.garbage.dropFromTables(int64(before - len(data)))
	}
	return nil
}

// thinned keeps the first entry, so that there is a table, and the heads, which
// recovery goes by.
func (d *Disk) thinned(t *badgerfile.Table) ([]byte, error) {
	var err error
	discardTs, first := d.readers.oldest(), true
	data, readErr := t.Filtered(func(e *badgerfile.Entry) bool {
		keep := first || e.Deletes() || isHead(e) || e.Ts() > discardTs
		first = false
		if !keep && err == nil {
			err = d.lookUp(e.Key(), discardTs, func(item *badger.Item) error {
				keep = item.Version() == e.Ts()
				return nil
			})
			if errors.Is(err, persistence.ErrNotFound) {
				err = nil
			}
		}
		return keep
	})
	return data, errors.Join(err, readErr)
}
