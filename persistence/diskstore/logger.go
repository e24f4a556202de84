package diskstore

import (
	"errors"
	"fmt"
	"strings"
)

// Badger reports some failures only to its log, such as that of a flush, and those stop
// the store. It also logs each value that it cannot read, which must not. They are told
// apart by what follows: a read that finds its value unreadable withdraws the complaint.
// A failed flush is logged again every second, so no such read can hide it for long.
type badgerLogger struct{ d *Disk }

func (l badgerLogger) Errorf(format string, args ...any) {
	err := errors.New("badger: " + logLine(format, args))
	l.d.logger.Debug().Msg(err.Error())
	l.d.complaint.CompareAndSwap(nil, &err)
}

// badgerFailed is failed for the holder of writeMu, which also heeds Badger's log.
func (d *Disk) badgerFailed() error {
	if d.complaint.Load() == nil {
		return d.failed()
	}
	d.dbMu.Lock()
	defer d.dbMu.Unlock()
	return d.heedComplaint()
}

// heedComplaint needs dbMu, so that no read is under way that may yet withdraw it.
func (d *Disk) heedComplaint() error {
	if err := d.complaint.Load(); err != nil {
		return d.fail(*err)
	}
	return d.failed()
}

func (l badgerLogger) Warningf(format string, args ...any) {
	l.d.logger.Warn().Msg("badger: " + logLine(format, args))
}

func (badgerLogger) Infof(string, ...any)  {}
func (badgerLogger) Debugf(string, ...any) {}

func logLine(format string, args []any) string {
	return strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
}
