package check

import (
	"encoding/json"
	"sync"

	"github.com/rs/zerolog"
)

// errorLog collects what the broker logs as errors, which is how it tells of
// damage that it works around.
type errorLog struct {
	mu     sync.Mutex
	events []event
}

type event struct{ Error, Key string }

func (l *errorLog) logger() zerolog.Logger { return zerolog.New(l).Level(zerolog.ErrorLevel) }

func (l *errorLog) Write(line []byte) (int, error) {
	var e event
	if err := json.Unmarshal(line, &e); err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, e)
	return len(line), nil
}

func (l *errorLog) take() []event {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := l.events
	l.events = nil
	return events
}
