package connection

// BacklogBytes of unwritten output stop the reader, so a client that asks and
// does not listen holds up only itself.
const BacklogBytes = 1 << 20

// writeLoop sends all that waits in one write, and never waits on a timer: what
// gathers during a write is the next batch.
func (c *Conn) writeLoop() {
	progress := c.Session.OutputMoves
	var err error
	var last, hangUp bool
	for !last {
		<-c.wake
		c.Mu.Lock()
		if err == nil {
			c.protocol.EncodeDue()
		}
		out := c.Out
		c.Out, last, hangUp = Output{}, c.lastWrite, c.hangingUp
		write := c.Session.BeginWrite(out.Size())
		c.Mu.Unlock()

		if out.Size() >= BacklogBytes {
			c.WakeReader()
		}
		if out.Size() > 0 && err == nil {
			c.Session.AwaitOutput()
			err = out.writeTo(c.Socket, progress)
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
		out.release()
		c.Session.EndWrite(write, err == nil)
	}
	if hangUp {
		c.closeWrite()
	}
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
