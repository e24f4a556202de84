package session

import (
	"cmp"
	"time"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/queue"
)

// These say that a call has done nothing, and can be made again.
var (
	// ErrNoRoom says that the disk has no room. The client blocks until it may have.
	ErrNoRoom = commit.ErrNoRoom
	// ErrNoMemory says that a get has to wait for Client.WakeReader.
	ErrNoMemory = queue.ErrNoMemory
)

// roomRetry is how often a session tries again that the disk had no room for,
// though no alarm is raised.
const roomRetry = 100 * time.Millisecond

// Alarm returns why no publish may begin, or "".
func (b *Broker) Alarm() string {
	if b.carrier != nil {
		return *b.carrier.alarm.Load()
	}
	return b.config.Registry.Alarm()
}

// whyBlocked returns the reason that a blocked client is given.
func whyBlocked(alarm string) string { return cmp.Or(alarm, ErrNoRoom.Error()) }

// admission is whether a session waits for an alarm to clear, or for room on the disk.
type admission struct {
	blocked bool
	retry   *time.Timer // nil if it waits for an alarm
}

func (a *admission) stopRetry() {
	if a.retry != nil {
		a.retry.Stop()
		a.retry = nil
	}
}

// Blocked reports whether the session is between Block and Unblock. Meanwhile messages
// wait in the run. The protocol holds back what would overtake them, and every later
// ack: a worker acknowledges its input after it has published the result, and the ack
// alone would lose the work.
func (s *Session) Blocked() bool { return s.admission.blocked }

// Block follows an alarm, ErrNoRoom, or a Flush that has left messages waiting. It
// returns the reason for the client.
func (s *Session) Block() (reason string) {
	alarm := s.broker.Alarm()
	s.admission.blocked = true
	if alarm == "" {
		s.admission.retry = time.AfterFunc(roomRetry, func() { s.client.Post(EventRoom) })
	}
	return whyBlocked(alarm)
}

// Unblock reports whether a blocked session may try again, and whether that is because
// an alarm has ended. A mere retry may well fail again.
func (s *Session) Unblock() (unblocked, alarmEnded bool) {
	a := &s.admission
	if !a.blocked || s.broker.Alarm() != "" {
		return false, false
	}
	a.blocked, alarmEnded = false, a.retry == nil
	a.stopRetry()
	return true, alarmEnded
}
