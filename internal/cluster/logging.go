package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"
)

// raftLogger keeps Raft's running commentary at debug level, since the core
// logs what an operator needs by name. Raft's panics become the node's failure.
type raftLogger struct{ log zerolog.Logger }

func (l raftLogger) Debug(...any)                   {}
func (l raftLogger) Debugf(string, ...any)          {}
func (l raftLogger) Info(v ...any)                  { l.Infof("%s", fmt.Sprint(v...)) }
func (l raftLogger) Infof(f string, v ...any)       { l.log.Debug().Msgf("raft: "+f, v...) }
func (l raftLogger) Warning(v ...any)               { l.Info(v...) }
func (l raftLogger) Warningf(f string, v ...any)    { l.Infof(f, v...) }
func (l raftLogger) Error(v ...any)                 { l.Errorf("%s", fmt.Sprint(v...)) }
func (l raftLogger) Errorf(f string, v ...any)      { l.log.Error().Msgf("raft: "+f, v...) }
func (l raftLogger) Fatal(v ...any)                 { l.Panic(v...) }
func (l raftLogger) Fatalf(format string, v ...any) { l.Panicf(format, v...) }
func (l raftLogger) Panic(v ...any)                 { panic(fmt.Sprint(v...)) }
func (l raftLogger) Panicf(format string, v ...any) { panic(fmt.Sprintf(format, v...)) }

// complain logs a lasting trouble when it begins, and then twice a minute.
func (c *Cluster) complain(what, peer string, err error) {
	const every, distinct = 30 * time.Second, 64
	key := what + peer
	if errors.Is(err, ErrRefused) || errors.Is(err, errWrongSecret) || peer == "" {
		key += err.Error()
	}
	c.complaintsMu.Lock()
	defer c.complaintsMu.Unlock()
	for old, at := range c.complaints {
		if time.Since(at) > every {
			delete(c.complaints, old)
		}
	}
	if _, told := c.complaints[key]; told || len(c.complaints) >= distinct || c.ctx.Err() != nil {
		return
	}
	c.complaints[key] = time.Now()
	event := c.log.Warn().Err(err)
	if peer != "" {
		event = event.Str("peer", peer)
	}
	event.Msg(what)
}
