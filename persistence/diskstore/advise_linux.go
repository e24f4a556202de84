package diskstore

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// setReadAhead is for a file that Badger has mapped, but does not expose. One that
// is being written goes without: read-ahead builds large folios, and a sync writes a
// whole folio however little of it changed, which doubles what a backlog writes.
//
// It is only a hint. A failure costs speed, and so would an address that has
// been mapped to something else since it was looked up.
func setReadAhead(path string, on bool) {
	advice := uintptr(syscall.MADV_RANDOM)
	if on {
		advice = syscall.MADV_NORMAL
	}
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
