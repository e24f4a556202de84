package amqp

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
	// progressBytes is how much a client has to move, within commit.StallTime, not to
	// count as stalled.
	progressBytes = 256 << 10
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

	halfSent int64 // of the bodies that are on their way, at their announced size
	tx       int64
	returned atomic.Int64 // not yet written
	moved    int64        // bytes of bodies since progress was last noted
}

func (c *connection) openAccounts() {
	config := &c.server.config
	c.memory.account = config.Incoming.Open(func() { signal(c.events.nudge) }, func(held int64) {
		c.evict("it has left %s in unfinished messages and transactions", held)
	})
	c.outbox.OpenAccount(config.Outgoing, func(held int64) { c.evict("it has left %s of deliveries unread", held) })
}

func (c *connection) closeAccounts() {
	c.memory.account.Close()
	c.outbox.Account().Close()
}

func (c *connection) evict(what string, held int64) {
	c.Close(reply.ResourceError.Errorf("other clients wait for the memory that this connection holds: "+what+" for %v",
		humanize.IBytes(uint64(held)), commit.StallTime))
	time.AfterFunc(evictionGrace, c.abort)
}

// owed returns how much more the connection holds than it has paid for.
func (c *connection) owed() int64 {
	m := &c.memory
	held := m.halfSent + m.tx + m.returned.Load() + c.publishes.bytes + int64(len(c.held.frames)+len(c.replay))
	return held - freeBytes - m.charged
}

// pay charges what the connection has come to hold, and reports whether it could.
func (c *connection) pay() bool {
	m := &c.memory
	owed := c.owed()
	if owed <= 0 {
		return true
	}
	owed = max(owed, chargeBytes)
	paid := m.account.Charge(owed)
	if paid {
		m.charged += owed
	}
	m.waiting = !paid
	return paid
}

// refund gives back what the connection no longer holds.
func (c *connection) refund() {
	m := &c.memory
	if m.charged == 0 && !m.waiting {
		return
	}
	owed := c.owed()
	if m.waiting && owed <= 0 {
		m.waiting = false
		m.account.Forgo()
	}
	// What was charged ahead stays for as long as anything is held.
	if spare := min(-owed, m.charged); spare == m.charged || spare > chargeBytes {
		m.charged -= spare
		m.account.Refund(spare)
	}
}

// received counts bytes of a body towards the client's progress.
func (m *memory) received(n int) {
	m.moved += int64(n)
	if m.moved >= progressBytes && m.charged > commit.AllowanceBytes {
		m.moved = 0
		m.account.Progress()
	}
}

// awaitClient has the time until the account's ClientAnswered count towards a stall,
// unless it is the broker that holds the connection back.
func (c *connection) awaitClient() {
	if m := &c.memory; m.charged > 0 && !m.waiting && !c.held.blocked() {
		m.account.AwaitClient()
	}
}
