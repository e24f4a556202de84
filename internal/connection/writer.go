package connection

import "runtime"

// BacklogBytes of unwritten output stop the reader, so a client that asks and
// does not listen holds up only itself.
const BacklogBytes = 1 << 20

// shortWriteBytes is the size under which a write costs more for the call than for its bytes.
const shortWriteBytes = 16 << 10

// writeLoop sends all that waits in one write, and never waits on a timer: what
// gathers during a write is the next batch.
func (c *Conn) writeLoop() {
	progress := c.Session.OutputMoves
	var last, hangUp, short bool
	for !last {
		if !c.awaitWake() {
			return
		}
		if short {
			// A writer runs straight after whoever woke it. Those that are ready go first, so
			// that deliveries from many publishers share a write.
			runtime.Gosched()
		}
		c.Mu.Lock()
		if !c.WriterGone() {
			c.protocol.EncodeDue()
		}
		out := c.Out
		c.Out, last, hangUp = Output{}, c.lastWrite, c.hangingUp
		write := c.Session.BeginWrite(out.Size())
		c.Mu.Unlock()

		if out.Size() >= BacklogBytes {
			c.WakeReader()
		}
		if out.Size() > 0 && !c.WriterGone() {
			c.Session.AwaitOutput()
			err := out.writeTo(c.Socket, progress)
			c.Session.OutputWent()
			if err != nil {
				// The reader goes on to the end of what the client sent. Nothing
				// more is taken from the session, which returns that when it closes.
				c.writerGone.Store(true)
				c.WakeReader()
			}
			c.traffic.sent.Add(int64(out.Size()))
			c.traffic.writes.Add(1)
		}
		short = out.Size() < shortWriteBytes
		out.release()
		c.Session.EndWrite(write, !c.WriterGone())
	}
	if hangUp {
		c.closeWrite()
	}
	c.writer.Done()
}

// RestWriter has the writer give up its goroutine whenever it has nothing to do. That saves
// a stack, for a protocol whose clients are many and mostly idle.
func (c *Conn) RestWriter() { c.writerRests.Store(true) }

// awaitWake reports whether this goroutine is to write next. Otherwise WakeWriter starts another.
func (c *Conn) awaitWake() bool {
	if !c.writerRests.Load() {
		<-c.wake
		return true
	}
	c.resting.Store(true) // first, since a wake can come at any moment
	select {
	case <-c.wake:
	default:
		return false
	}
	if c.resting.CompareAndSwap(true, false) {
		return true
	}
	c.WakeWriter() // the wake was for the goroutine that has been started since
	return false
}

// WriterGone reports whether a write has failed. No delivery is to be encoded after that.
func (c *Conn) WriterGone() bool { return c.writerGone.Load() }

// BackedUp reports whether the reader should wait for the client to read. That
// wait is the client's doing, so its heartbeat timeout runs on, renewed by
// each write that it takes.
func (c *Conn) BackedUp() bool {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	backedUp := c.Out.Size() >= BacklogBytes
	if backedUp != c.heartbeat.listening.Load() {
		c.heartbeat.listening.Store(backedUp)
		c.heartbeat.heard.Store(true)
	}
	return backedUp
}
