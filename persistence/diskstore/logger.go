package diskstore

import (
	"fmt"
	"strings"
)

// badgerLogger is the only place where Badger reports some failures, such as that
// of a flush.
type badgerLogger struct{ d *Disk }

func (l badgerLogger) Errorf(format string, args ...any) {
	switch {
	case strings.HasPrefix(format, "Unable to read: "), strings.HasPrefix(format, "Invalid read: "):
		// The reader is told, and one damaged value must not stop the store.
		l.d.logger.Debug().Msg(logLine(format, args))
	case strings.HasPrefix(format, "Key: "): // more on the same
	default:
		_ = l.d.fail(fmt.Errorf("badger: %s", logLine(format, args)))
	}
}

func (l badgerLogger) Warningf(format string, args ...any) {
	l.d.logger.Warn().Msg("badger: " + logLine(format, args))
}

func (badgerLogger) Infof(string, ...any)  {}
func (badgerLogger) Debugf(string, ...any) {}

func logLine(format string, args []any) string {
	return strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
}
