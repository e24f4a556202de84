package check

import (
	"cmp"
	"encoding/json"
	"sync"

	"github.com/rs/zerolog"
)

// errorLog collects what the store and the broker log as errors, which is how
// both tell of damage that they work around.
type errorLog struct {
	mu     sync.Mutex
	events []event
}

type event struct{ Message, Error, Key string }

func (e event) String() string { return cmp.Or(e.Error, e.Message) }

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
