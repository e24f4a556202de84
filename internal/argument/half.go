package argument

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/settmq/settmq/internal/field"
)

// The arguments of an exchange of type x-half-message.
const (
	HalfType       = "x-half-type"
	CheckQueue     = "x-check-queue"
	CheckInterval  = "x-check-interval"
	CheckLimit     = "x-check-limit"
	DecisionWindow = "x-decision-window"
)

// MaxChecks is the highest x-check-limit.
const MaxChecks = math.MaxUint16

// Half is what those arguments add up to.
type Half struct {
	// CheckQueue is empty if nobody is asked.
	CheckQueue    string
	CheckInterval time.Duration
	CheckLimit    int
	// Window is how long a decision is remembered.
	Window time.Duration
}

// HalfOf reads the arguments of a half-message exchange. An error's text is the detail of
// the 406 that refuses them.
func HalfOf(arguments field.Table) (h Half, err error) {
	number := func(name string, fallback, least, most int64) int64 {
		v, given := arguments.Get(name)
		if !given {
			return fallback
		}
		n, ok := v.AsLooseInt()
		if !ok || n < least || n > most {
			err = cmp.Or(err, fmt.Errorf("invalid arg '%s': '%v' is not a number from %d to %d", name, v, least, most))
		}
		return n
	}
	h.CheckInterval = time.Duration(number(CheckInterval, 60_000, 1, MaxDelay)) * time.Millisecond
	h.CheckLimit = int(number(CheckLimit, 15, 0, MaxChecks))
	h.Window = time.Duration(number(DecisionWindow, 3_600_000, 1, MaxDelay)) * time.Millisecond
	if v, given := arguments.Get(CheckQueue); given {
		h.CheckQueue = StringOf(v)
		if h.CheckQueue == "" || len(h.CheckQueue) > math.MaxUint8 {
			err = cmp.Or(err, fmt.Errorf("invalid arg '%s': expected the name of a queue, of 1 to 255 bytes", CheckQueue))
		}
	}
	return h, err
}
