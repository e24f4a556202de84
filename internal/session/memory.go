package session

import (
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/reply"
)

const (
	// freeBytes are part of what any connection counts for.
	freeBytes = 16 << 10
	// chargeBytes is the least that is charged at once.
	chargeBytes = 64 << 10
	// ProgressBytes is how much a client has to move, within commit.StallTime, not to
	// count as stalled.
	ProgressBytes = 256 << 10
	// evictionGrace is how long an evicted client gets to read why.
	evictionGrace = time.Second
)

// memory is what a connection has sent and the broker cannot page out yet: bodies on
// their way in, open transactions, what is held, and messages on their way back. The
// connection pays for it, and is not read while it cannot. It is the reader's own.
type memory struct {
	account *commit.Account
	charged int64
	waiting bool // for the account to be granted more

	halfSent int64 // of the messages that are on their way, at their announced size
	tx       int64
	returned atomic.Int64 // not yet written
	moved    int64        // bytes of bodies since progress was last noted
}

func (s *Session) openAccounts() {
	config := &s.broker.config
	s.memory.account = config.Incoming.Open(s.client.WakeReader, func(held int64) {
		s.evict("it has left %s in unfinished messages and transactions", held)
	})
	s.outbox.OpenAccount(config.Outgoing, func(held int64) { s.evict("it has left %s of deliveries unread", held) })
}

func (s *Session) evict(what string, held int64) {
	s.client.Close(reply.ResourceError.Errorf("other clients wait for the memory that this connection holds: "+what+" for %v",
		humanize.IBytes(uint64(held)), commit.StallTime))
	time.AfterFunc(evictionGrace, s.client.Abort)
}

// unpaid returns how much more the connection holds than it has paid for.
func (s *Session) unpaid(buffered int) int64 {
	m := &s.memory
	held := m.halfSent + m.tx + m.returned.Load() + s.run.bytes + int64(buffered)
	return held - freeBytes - m.charged
}

// Pay charges what the connection has come to hold, and reports whether it could. If not,
// the reader waits for Client.WakeReader. buffered is what the protocol holds back.
func (s *Session) Pay(buffered int) bool {
	m := &s.memory
	unpaid := s.unpaid(buffered)
	if unpaid <= 0 {
		return true
	}
	unpaid = max(unpaid, chargeBytes)
	paid := m.account.Charge(unpaid)
	if paid {
		m.charged += unpaid
	}
	m.waiting = !paid
	return paid
}

// Refund gives back what the connection no longer holds.
func (s *Session) Refund(buffered int) {
	m := &s.memory
	if m.charged == 0 && !m.waiting {
		return
	}
	unpaid := s.unpaid(buffered)
	if m.waiting && unpaid <= 0 {
		m.waiting = false
		m.account.Forgo()
	}
	// What was charged ahead stays for as long as anything is held.
	if spare := min(-unpaid, m.charged); spare == m.charged || spare > chargeBytes {
		m.charged -= spare
		m.account.Refund(spare)
	}
}

// HasSurplus reports whether a large body has ended. Flush and Refund come before the next
// is begun, or a steady publisher would keep its charge, and those who wait never get a turn.
func (s *Session) HasSurplus() bool {
	return s.memory.charged > commit.AllowanceBytes && -s.unpaid(0) > commit.AllowanceBytes
}

// Received counts bytes of a body towards the client's progress.
func (s *Session) Received(n int) {
	m := &s.memory
	m.moved += int64(n)
	if m.moved >= ProgressBytes && m.charged > commit.AllowanceBytes {
		m.moved = 0
		m.account.Progress()
	}
}

// AwaitInput has the time until InputCame count towards a stall,
// unless it is the broker that holds the connection back.
func (s *Session) AwaitInput() {
	if m := &s.memory; m.charged > 0 && !m.waiting && !s.Blocked() {
		m.account.AwaitClient()
	}
}

// InputCame follows AwaitInput.
func (s *Session) InputCame() {
	s.memory.account.ClientAnswered()
	s.core.inputCame()
}

// AwaitOutput has the time until OutputWent count towards a stall. It is the writer's.
func (s *Session) AwaitOutput() { s.outbox.Account().AwaitClient() }

// OutputWent follows AwaitOutput.
func (s *Session) OutputWent() { s.outbox.Account().ClientAnswered() }

// OutputMoves says that the client has taken ProgressBytes or more of a long write.
func (s *Session) OutputMoves() {
	s.outbox.Account().Progress()
	s.memory.account.Progress()
}

// WaitsForMemory reports whether the last Pay has failed.
func (s *Session) WaitsForMemory() bool { return s.memory.waiting }

// HasLargeBodies reports whether the bodies on their way have to be paid for before
// more is read.
func (s *Session) HasLargeBodies() bool { return s.memory.halfSent > freeBytes }
