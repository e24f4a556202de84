package persistence

import (
	"fmt"
	"strings"
)

// badgerLogger is more than a log. It is the only place where Badger reports
// some failures, and the only way into the middle of a compaction or of a
// value log's collection. Badger calls it from the goroutine doing the work,
// with no lock held at the lines matched here; tests fail if one of them goes.
type badgerLogger struct{ d *Disk }

func (l badgerLogger) Errorf(format string, args ...any) {
	switch {
	case strings.HasPrefix(format, "Unable to read: "), strings.HasPrefix(format, "Invalid read: "):
		// The reader is told, and one damaged value must not stop the store.
		l.d.log.Debug().Msg(logLine(format, args))
	case strings.HasPrefix(format, "Key: "): // more on the same
	default:
		_ = l.d.fail(fmt.Errorf("badger: %s", logLine(format, args)))
	}
}

func (l badgerLogger) Warningf(format string, args ...any) {
	l.d.log.Warn().Msg("badger: " + logLine(format, args))
}

func (l badgerLogger) Infof(format string, args ...any) {
	switch format {
	case "Attempting to compact with %+v\n":
		l.d.beforeCompaction()
	case "Rewriting fid: %d":
		n, _ := args[0].(uint32)
		l.d.beforeCollection(n)
	case "Total entries: %d. Moved: %d":
		read, _ := args[0].(int)
		l.d.beforeLogRemoval(read)
	}
}

func (l badgerLogger) Debugf(format string, args ...any) {
	if strings.HasPrefix(format, "[%d] LOG Compact. Added %d keys.") {
		keys, _ := args[1].(uint64)
		l.d.beforeTable(keys)
	}
}

func logLine(format string, args []any) string {
	return strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
}

// interruption is the panic with which a hook above leaves the call into Badger
// that it is part of. Badger offers no other way to end one early.
type interruption struct{ err error }

// interruptible runs call, and returns its error or its interruption's.
func (d *Disk) interruptible(call func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interruption:
			err = cause.err
		default:
			err = d.unreadable(cause)
		}
	}()
	return call()
}
