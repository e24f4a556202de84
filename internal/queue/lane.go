package queue

// Lane is the messages of one priority. Stored and transient ones lie in two logs, which
// their sequence numbers merge. L is a log, or a reader's place in one.
type Lane[L any] struct {
	Priority          uint8
	Stored, Transient *L // either may be nil
}

// Turn counts the messages taken from lanes, round three.
type Turn uint8

// Turns is how many turns there are.
const Turns = 3

// Next returns the turn after t.
func (t Turn) Next() Turn { return (t + 1) % Turns }

// NoneLoose is the priority of the first loose message where there is none.
const NoneLoose = -1

// Source is the order of delivery. It returns the log that the next message comes from, or
// nil if that is the first loose message, whose priority is given, or there is none.
//
// Lanes go from the highest priority down, each after the loose messages of its priority,
// and within one the older message goes first. With two classes, the lower lane competes
// by age in every third turn, so it is never starved. older returns whichever of two logs
// has the older first message, or nil if both are nil or empty.
func Source[L any](lanes []Lane[L], firstLoose int, twoClasses bool, turn Turn, older func(a, b *L) *L) *L {
	for i := range lanes {
		lane := &lanes[i]
		if firstLoose >= int(lane.Priority) {
			break
		}
		if l := older(lane.Stored, lane.Transient); l != nil {
			if twoClasses && turn == Turns-1 && i+1 < len(lanes) {
				return older(l, lanes[i+1].Stored)
			}
			return l
		}
	}
	return nil
}
