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
	"github.com/dgraph-io/badger/v4/y"

	"github.com/settmq/settmq/persistence"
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
	add(d.level1InKeyOrder(tables))
	for _, r := range runs {
		defer r.stop()
	}
	runs = slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !r.advance() })
	heap.Init(&runs)

	var b tableBuilder
	defer b.finish()
	var key []byte
	hidden := false // older versions of key are
	for len(runs) > 0 && err == nil {
		e := runs[0].entry
		if !bytes.Equal(y.ParseKey(e.key), key) {
			key, hidden = append(key[:0], y.ParseKey(e.key)...), false
			if b.bytes >= min(tableBytes, d.options.memtableBytes) {
				err = write(b.finish())
			}
		}
		seenByAll := e.ts() <= discardTs
		if !hidden && (!seenByAll || !e.deletes()) {
			b.add(e)
		}
		hidden = hidden || seenByAll
		if runs[0].advance() {
			heap.Fix(&runs, 0)
		} else {
			heap.Pop(&runs)
		}
	}
	if err == nil && b.bytes > 0 {
		err = write(b.finish())
	}
	return err
}

func (d *Disk) level1InKeyOrder(tables manifest) (numbers []uint64) {
	infos := slices.DeleteFunc(d.db.Tables(), func(t badger.TableInfo) bool { return tables[t.ID] == 0 })
	slices.SortFunc(infos, func(a, b badger.TableInfo) int { return y.CompareKeys(a.Left, b.Left) })
	for _, t := range infos {
		numbers = append(numbers, t.ID)
	}
	return numbers
}

// entriesOf yields the entries of some tables in turn, or sets failure.
func (d *Disk) entriesOf(numbers []uint64, failure *error) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		more := true
		for i := 0; more && i < len(numbers); i++ {
			err := d.readTable(numbers[i], func(t *tableFile) error {
				for e := range t.entries() {
					more = yield(e)
					if !more {
						break
					}
				}
				return nil
			})
			if err != nil {
				*failure, more = err, false
			}
		}
	}
}

func (d *Disk) readTable(n uint64, use func(*tableFile) error) error {
	return catchFault(func() error {
		t, err := mapTable(d.dir.tablePath(n))
		defer t.close()
		switch {
		case err == nil:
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
	entry *entry
	next  func() (*entry, bool)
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
	order := y.CompareKeys(h[i].entry.key, h[j].entry.key)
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
		err := d.readTable(n, func(t *tableFile) (err error) {
			before = len(t.data)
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
func (d *Disk) thinned(t *tableFile) (data []byte, err error) {
	discardTs, first := d.readers.oldest(), true
	data = filtered(t.entries(), func(e *entry) bool {
		keep := first || e.deletes() || e.isHead() || e.ts() > discardTs
		first = false
		if !keep && err == nil {
			err = d.lookUp(y.ParseKey(e.key), discardTs, func(item *badger.Item) error {
				keep = item.Version() == e.ts()
				return nil
			})
			if errors.Is(err, persistence.ErrNotFound) {
				err = nil
			}
		}
		return keep
	})
	return data, err
}
