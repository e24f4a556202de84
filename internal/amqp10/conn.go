package amqp10

import (
	"time"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/wire10"
)

// eventLinkFailed says that the writer has found a link that has to end.
const eventLinkFailed = connection.FirstProtocolEvent

// conn is the state of AMQP 1.0 on one connection. It implements connection.Protocol.
type conn struct {
	*connection.Conn
	config *Config
	now    func() time.Time
	login  login // fixed by the handshake

	// The reader's own.
	last         *channel // where the last frame went
	inbound      convert.Inbound
	publishing   []*link // those with messages in the run
	settles      settleRun
	unfinished   int             // bytes of messages that have not arrived whole
	begun        int             // the size of the frame that has not arrived whole
	alarmed      bool            // publishers have been given no credit
	deferring    map[uint16]bool // the channels with something deferred; nil when not blocked
	transactions uint64          // how many have been declared

	// Written by the reader under Mu.
	channels map[uint16]*channel

	// Guarded by Mu.
	outbound convert.Outbound
	failed   []*link
	answers  int // the cost of the replies and reports that wait for the client
}

// Attend implements connection.Protocol.
func (c *conn) Attend(posted session.Event) error {
	if posted&session.EventTidy != 0 {
		c.tidy()
	}
	if posted&eventLinkFailed != 0 {
		c.Mu.Lock()
		failed := c.failed
		c.failed = nil
		c.Mu.Unlock()
		for _, l := range failed {
			l.fail(l.out.failure)
		}
	}
	if posted&session.EventRecheck != 0 {
		c.followAlarm()
	}
	return nil
}

func (c *conn) tidy() {
	c.inbound, c.settles, c.publishing = convert.Inbound{}, settleRun{}, nil
	c.Mu.Lock()
	defer c.Mu.Unlock()
	c.outbound = convert.Outbound{}
	for _, ch := range c.channels {
		ch.outcomes.shrink()
	}
}

// Fail implements connection.Protocol.
func (c *conn) Fail(f session.Failure) error {
	c.channels[f.Channel-1].fail(errorOf(f.Err))
	return nil
}

// Unfinished implements connection.Protocol.
func (c *conn) Unfinished() int { return c.unfinished + c.begun }

// DescribeLogin implements connection.Protocol.
func (c *conn) DescribeLogin(d *session.Description) {
	l := &c.login
	d.Protocol, d.Mechanism, d.Properties = "AMQP 1-0", l.mechanism, l.properties
	d.ContainerID = l.containerID
	d.ChannelMax, d.FrameMax, d.Heartbeat = int(l.channelMax), frameMax, idleTimeout
}

// EncodeHeartbeat implements connection.Protocol.
func (c *conn) EncodeHeartbeat() {
	if c.login.opened {
		c.Out.Frames = wire10.AppendEmptyFrame(c.Out.Ready())
	}
}

// send sends a performative, after the outcomes that are due.
func (c *conn) send(channel uint16, p wire10.Performative) {
	c.Mu.Lock()
	c.encodeOutcomes()
	c.encode(channel, p)
	c.Mu.Unlock()
	c.WakeWriter()
}

// encode needs Mu.
func (c *conn) encode(channel uint16, p wire10.Performative) {
	c.Out.Frames = wire10.AppendFrame(c.Out.Ready(), wire10.FrameAMQP, channel, p)
}
