package persistence

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// adviseLogs turns read-ahead off for the logs being written, and back on for
// the one just sealed. Read-ahead builds large folios, and a sync writes a
// whole folio however little of it changed: 220 KiB for a commit of 1 KiB.
// Commits of megabytes gain more from large folios than they lose, so a value
// log keeps read-ahead if the one before it was filled by such.
//
// It is only a hint. A failure costs speed, and so would an address that has
// been mapped to something else since it was looked up.
func adviseLogs(active activeLogs, previous *activeLogs) {
	const bulkBytes = 3 << 19
	if previous == nil {
		advise(active.log, syscall.MADV_RANDOM)
	} else if previous.log != active.log {
		advise(previous.log, syscall.MADV_NORMAL)
		sealed, err := os.Stat(previous.log)
		if err != nil || sealed.Size() < bulkBytes*int64(active.logStartTs-previous.logStartTs) {
			advise(active.log, syscall.MADV_RANDOM)
		}
	}
	if previous == nil || previous.wal != active.wal {
		advise(active.wal, syscall.MADV_RANDOM)
	}
}

// advise applies advice to a file that Badger has mapped, but does not expose.
func advise(path string, advice uintptr) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return
	}
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return
	}
	defer func() { _ = maps.Close() }()
	suffix := []byte(" " + path)
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		if !bytes.HasSuffix(lines.Bytes(), suffix) {
			continue
		}
		var start, end uintptr
		if _, err := fmt.Sscanf(lines.Text(), "%x-%x", &start, &end); err == nil {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, advice)
		}
		return
	}
}
