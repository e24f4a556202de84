package diskstore

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore/internal/badgerfile"
)

// Loss is damage that Open found.
type Loss struct {
	File    string // the damaged file, if that is known
	Problem string
	KeptAs  string // the copy of the file as it was found
}

func damaged(format string, args ...any) error {
	return badgerfile.Damage(fmt.Sprintf(format, args...))
}

// inspection is what a directory holds. Making one changes nothing.
type inspection struct {
	dir    *directory
	files  files
	losses []Loss

	tables          manifest
	manifestCurrent bool              // the file says what tables does
	tableTs         map[uint64]uint64 // the newest timestamp in each table
	walEntries      []badgerfile.Entry

	head      head
	headTs    uint64 // of the transaction that head was read from
	witnessed head
	confirmed uint64 // the last commit that is known to have been synced

	log     *commitLog
	records []record // of the commits after head
}

// note keeps damage as a loss, and returns any other error.
func (in *inspection) note(file string, err error) error {
	if d, ok := errors.AsType[badgerfile.Damage](err); ok {
		in.lose(file, "%s", string(d))
		return nil
	}
	return err
}

func (in *inspection) lose(file, format string, args ...any) {
	in.losses = append(in.losses, Loss{File: file, Problem: fmt.Sprintf(format, args...)})
}

func (in *inspection) lost(file string) bool {
	return slices.ContainsFunc(in.losses, func(l Loss) bool { return l.File == file })
}

// catchFault turns the failure to read a mapped file into an error.
func catchFault(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if _, fault := cause.(interface{ Addr() uintptr }); fault {
			err = fmt.Errorf("the disk fails to read a table: %v", cause)
		} else if cause != nil {
			panic(cause)
		}
	}()
	return read()
}

// inspect leaves the log open, even with an error.
func inspect(dir *directory, readOnly bool) (in *inspection, err error) {
	in = &inspection{dir: dir}
	if in.files, err = dir.list(); err != nil {
		return in, err
	}
	if in.witnessed, in.confirmed, err = dir.readWitness(); err != nil {
		return in, err
	}
	if err := errors.Join(in.readDamage(), in.readKeyRegistry(), in.readValueLogs(), catchFault(in.readBadger)); err != nil {
		return in, err
	}
	return in, in.readLog(readOnly)
}

// damageNote is a file that keeps a directory from opening, until a repair or a
// restore has finished. Format 1 also listed lost ranges of keys there.
type damageNote struct {
	Loss string `json:"loss"`
}

func (dir *directory) writeDamage(problem string) error {
	data, err := json.Marshal(damageNote{problem})
	if err != nil {
		return err
	}
	return dir.replace(damageName, writeAll(data))
}

func (in *inspection) readDamage() error {
	data, err := os.ReadFile(in.dir.join(damageName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		var note damageNote
		_ = json.Unmarshal(data, &note) // that it is there says enough
		in.lose("", "%s", cmp.Or(note.Loss, "an earlier start found that keys were lost"))
	}
	return err
}

func (in *inspection) readKeyRegistry() error {
	const name = badger.KeyRegistryFileName
	if _, err := os.ReadFile(in.dir.join(name)); errors.Is(err, fs.ErrNotExist) {
		return nil // it holds nothing, since nothing is encrypted
	} else if err != nil {
		return err
	}
	if _, err := badger.OpenKeyRegistry(badger.KeyRegistryOptions{Dir: in.dir.path, ReadOnly: true}); err != nil {
		in.lose(name, "%s is unreadable", name)
	}
	return nil
}

// readValueLogs looks at their headers. A value is checked when it is read.
func (in *inspection) readValueLogs() error {
	for _, n := range in.files.valueLogs {
		f, err := os.Open(in.dir.valueLogPath(n))
		if err != nil {
			return err
		}
		var header [badgerfile.LogHeaderBytes]byte
		_, err = f.ReadAt(header[:], 0)
		_ = f.Close()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err == nil && !badgerfile.SoundLogHeader(header) {
			in.lose(valueLogName(n), "the header of %s is unreadable", valueLogName(n))
		}
	}
	return nil
}

// tableSummary is what an inspection keeps of a table.
type tableSummary struct {
	newestTs uint64
	heads    []badgerfile.Entry // the newest
	problem  error
}

func summarize(path string) (tableSummary, error) {
	t, err := badgerfile.CheckTable(path)
	if err != nil {
		return tableSummary{}, err
	}
	defer t.Close()
	s := tableSummary{newestTs: t.NewestTs(), problem: t.Damage()}
	err = t.Each(func(e *badgerfile.Entry) bool {
		if isHead(e) {
			s.heads = append(s.heads, e.Clone())
		}
		return false
	})
	return s, err
}

func isHead(e *badgerfile.Entry) bool { return string(e.Key()) == headKey }

// readBadger finds the tables that count, and Badger's last whole batch.
func (in *inspection) readBadger() error {
	// Badger would cut a write-ahead log at its first bad entry, so what a crash left of
	// those is read here, and Badger is given a table.
	var all []badgerfile.Entry // whole or not
	var afterBreak head
	for _, n := range in.files.wals {
		data, err := os.ReadFile(in.dir.walPath(n))
		if err != nil {
			return err
		}
		whole, beyond := badgerfile.ParseWAL(data)
		in.walEntries, all = append(in.walEntries, whole...), slices.Concat(all, whole, beyond)
		if h, _ := newestHead(beyond); h.ts > afterBreak.ts {
			afterBreak = h
		}
	}
	tables, err := in.readTables()
	if err != nil {
		return err
	}
	var heads []badgerfile.Entry
	var tablesTs uint64
	in.tableTs = map[uint64]uint64{}
	for n := range in.tables {
		in.tableTs[n] = tables[n].newestTs
		heads, tablesTs = append(heads, tables[n].heads...), max(tablesTs, tables[n].newestTs)
	}
	in.head, in.headTs = newestHead(slices.Concat(heads, in.walEntries))

	// The head moves only once all before it is synced, so a crash breaks nothing
	// but the transactions after it.
	if reached := in.walReaches(tablesTs); reached < in.head.ts || afterBreak.ts > reached+1 || in.witnessed.ts > in.head.ts {
		in.loseWALs(max(in.head.number, afterBreak.number, in.witnessed.number))
		in.walEntries = all
		in.head, in.headTs = newestHead(slices.Concat(heads, all))
	}
	if tablesTs > in.headTs {
		if len(in.losses) == 0 {
			in.lose("", "the record of the last commit is gone")
		}
		in.head.number, in.head.ts = max(in.head.number, in.witnessed.number), tablesTs
	}
	return nil
}

func (in *inspection) loseWALs(number uint64) {
	for _, n := range in.files.wals {
		in.lose(walName(n), "write-ahead log %s is unreadable or cut short, somewhere before commit %d", walName(n), number+1)
	}
	if len(in.losses) == 0 {
		in.lose("", "a write-ahead log is missing, with commits up to %d", number)
	}
}

// newestHead returns the head that the newest transaction wrote, and its timestamp.
func newestHead(entries []badgerfile.Entry) (newest head, ts uint64) {
	for i := range entries {
		if e := &entries[i]; isHead(e) && e.Ts() > ts {
			if h, ok := decodeHead(e.Value()); ok {
				newest, ts = h, e.Ts()
			}
		}
	}
	return newest, ts
}

// walReaches returns how far the write-ahead logs go on from ts without a gap.
func (in *inspection) walReaches(ts uint64) uint64 {
	for i := range in.walEntries {
		if e := &in.walEntries[i]; isHead(e) && e.Ts() == ts+1 {
			ts++
		}
	}
	return ts
}

// readTables sets in.tables, and sums up every table that is there or should be.
func (in *inspection) readTables() (map[uint64]tableSummary, error) {
	listed, current, problem := in.dir.readManifest()
	if problem != nil && !errors.Is(problem, persistence.ErrDamaged) {
		return nil, problem
	}
	if f := in.files; len(f.tables)+len(f.wals)+len(f.valueLogs) == 0 && !exists(in.dir.join(manifestName)) {
		in.tables = manifest{} // a new store
		return nil, nil
	}
	tables := map[uint64]tableSummary{}
	for _, n := range slices.Concat(in.files.tables, listed.numbers()) {
		if _, done := tables[n]; !done {
			s, err := summarize(in.dir.tablePath(n))
			if err != nil {
				return nil, err
			}
			tables[n] = s
		}
	}
	in.tables, in.manifestCurrent = listed, current
	if problem == nil {
		in.dropUnfinishedFlush(tables)
		problem = in.checkUnlisted(tables)
	}
	if problem != nil {
		// Timestamps say which entry counts, so any table can lie in level 0.
		_ = in.note(manifestName, problem)
		in.tables, in.manifestCurrent = manifest{}, false
		for _, n := range in.files.tables {
			in.tables[n] = 0
		}
	}
	for _, n := range in.tables.numbers() {
		_ = in.note(tableName(n), tables[n].problem)
	}
	return tables, nil
}

func (in *inspection) listedTs(tables map[uint64]tableSummary, except uint64) (ts uint64) {
	for n := range in.tables {
		if n != except {
			ts = max(ts, tables[n].newestTs)
		}
	}
	return ts
}

// dropUnfinishedFlush forgets a newest table that is not whole, if its write-ahead
// log is still there. Badger lists a table before its name is synced.
func (in *inspection) dropUnfinishedFlush(tables map[uint64]tableSummary) {
	n := highest(in.tables.level(0))
	if ts := in.listedTs(tables, n); n > 0 && tables[n].problem != nil && in.walReaches(ts) > ts {
		delete(in.tables, n)
		in.manifestCurrent = false
	}
}

// checkUnlisted tells a table that a crash left from one that the manifest has
// lost, since damage there can look like its end.
func (in *inspection) checkUnlisted(tables map[uint64]tableSummary) error {
	reached := in.walReaches(in.listedTs(tables, 0))
	missing := slices.ContainsFunc(in.tables.numbers(), func(n uint64) bool { return !exists(in.dir.tablePath(n)) })
	for _, n := range in.files.tables {
		if _, listed := in.tables[n]; listed || tables[n].problem != nil {
			continue
		}
		if h, _ := newestHead(tables[n].heads); missing || h.ts > reached {
			return damaged("%s is cut short, and does not list table %s", manifestName, tableName(n))
		}
	}
	return nil
}

func (in *inspection) readLog(readOnly bool) (err error) {
	flag := os.O_RDWR
	if readOnly {
		flag = os.O_RDONLY
	}
	if in.log, err = openLog(in.dir.join(logName), flag); errors.Is(err, fs.ErrNotExist) {
		err = nil
		if in.head.hasLog() {
			in.lose(logName, "%s is missing", logName)
		}
	}
	if err = in.note(logName, err); err == nil && in.log != nil {
		in.records, err = in.log.recordsAfter(in.head.number)
	}
	if err != nil || len(in.losses) > 0 {
		return err
	}
	last := in.head.number
	for _, r := range in.records {
		if r.previous != last {
			in.lose(logName, "%s has lost the commits between %d and %d", logName, last, r.number)
			return nil
		}
		last = r.number
	}
	if last < in.confirmed {
		in.lose(logName, "commit %d was synced, but the store ends at commit %d", in.confirmed, last)
	}
	return nil
}
