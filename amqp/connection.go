package amqp

import (
	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/session"
)

// conn is the state of AMQP on one connection. It implements connection.Protocol.
type conn struct {
	*connection.Conn
	config *Config
	login  login // fixed by the handshake

	// The reader's own.
	channels  map[uint16]*channel
	last      *channel // where the last frame went
	settles   settleRun
	deferring map[uint16]bool // the channels with something deferred; nil when not blocked

	// Guarded by Mu.
	deleting  *channel // whose queue.delete is not answered yet
	cancelled []string // its consumers that have ended meanwhile
}

func (c *conn) Attend(posted session.Event) error {
	if posted&session.EventTidy != 0 {
		c.settles = settleRun{}
	}
	return nil
}

func (c *conn) DescribeLogin(d *session.Description) {
	l := &c.login
	d.Protocol, d.Mechanism, d.Properties = "AMQP 0-9-1", l.mechanism, l.properties
	d.ChannelMax, d.FrameMax, d.Heartbeat = l.channelMax, l.frameMax, l.heartbeat
}
