package wire

import "github.com/settmq/settmq/internal/field"

// The methods of class connection.
const (
	IDConnectionStart          MethodID = 10<<16 | 10
	IDConnectionStartOk        MethodID = 10<<16 | 11
	IDConnectionSecure         MethodID = 10<<16 | 20
	IDConnectionSecureOk       MethodID = 10<<16 | 21
	IDConnectionTune           MethodID = 10<<16 | 30
	IDConnectionTuneOk         MethodID = 10<<16 | 31
	IDConnectionOpen           MethodID = 10<<16 | 40
	IDConnectionOpenOk         MethodID = 10<<16 | 41
	IDConnectionClose          MethodID = 10<<16 | 50
	IDConnectionCloseOk        MethodID = 10<<16 | 51
	IDConnectionBlocked        MethodID = 10<<16 | 60
	IDConnectionUnblocked      MethodID = 10<<16 | 61
	IDConnectionUpdateSecret   MethodID = 10<<16 | 70
	IDConnectionUpdateSecretOk MethodID = 10<<16 | 71
)

// ConnectionStart opens the handshake.
type ConnectionStart struct {
	VersionMajor     uint8
	VersionMinor     uint8
	ServerProperties field.Table
	Mechanisms       string
	Locales          string
}

func (*ConnectionStart) ID() MethodID { return IDConnectionStart }
func (m *ConnectionStart) fields(c *codec) {
	c.octet(&m.VersionMajor)
	c.octet(&m.VersionMinor)
	c.table(&m.ServerProperties)
	c.longString(&m.Mechanisms)
	c.longString(&m.Locales)
}

// ConnectionStartOk picks a mechanism and logs in.
type ConnectionStartOk struct {
	ClientProperties field.Table
	Mechanism        string
	Response         string
	Locale           string
}

func (*ConnectionStartOk) ID() MethodID { return IDConnectionStartOk }
func (m *ConnectionStartOk) fields(c *codec) {
	c.table(&m.ClientProperties)
	c.shortString(&m.Mechanism)
	c.longString(&m.Response)
	c.shortString(&m.Locale)
}

// ConnectionSecure is a further challenge of the login mechanism.
type ConnectionSecure struct{ Challenge string }

func (*ConnectionSecure) ID() MethodID      { return IDConnectionSecure }
func (m *ConnectionSecure) fields(c *codec) { c.longString(&m.Challenge) }

// ConnectionSecureOk answers ConnectionSecure.
type ConnectionSecureOk struct{ Response string }

func (*ConnectionSecureOk) ID() MethodID      { return IDConnectionSecureOk }
func (m *ConnectionSecureOk) fields(c *codec) { c.longString(&m.Response) }

// ConnectionTune offers limits, and a heartbeat interval in seconds.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (*ConnectionTune) ID() MethodID { return IDConnectionTune }
func (m *ConnectionTune) fields(c *codec) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionTuneOk fixes the limits and the heartbeat interval.
type ConnectionTuneOk struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (*ConnectionTuneOk) ID() MethodID { return IDConnectionTuneOk }
func (m *ConnectionTuneOk) fields(c *codec) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionOpen picks a virtual host.
type ConnectionOpen struct{ VirtualHost string }

func (*ConnectionOpen) ID() MethodID { return IDConnectionOpen }
func (m *ConnectionOpen) fields(c *codec) {
	c.shortString(&m.VirtualHost)
	c.reservedString()
	c.octet(new(uint8)) // a reserved bit, which some clients set
}

// ConnectionOpenOk answers ConnectionOpen.
type ConnectionOpenOk struct{}

func (*ConnectionOpenOk) ID() MethodID    { return IDConnectionOpenOk }
func (*ConnectionOpenOk) fields(c *codec) { c.reservedString() }

// ConnectionClose ends a connection. ClassID and MethodID name the method at fault, if any.
type ConnectionClose struct {
	ReplyCode uint16
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

func (*ConnectionClose) ID() MethodID { return IDConnectionClose }
func (m *ConnectionClose) fields(c *codec) {
	c.short(&m.ReplyCode)
	c.replyText(&m.ReplyText)
	c.short(&m.ClassID)
	c.short(&m.MethodID)
}

// ConnectionCloseOk answers ConnectionClose.
type ConnectionCloseOk struct{}

func (*ConnectionCloseOk) ID() MethodID  { return IDConnectionCloseOk }
func (*ConnectionCloseOk) fields(*codec) {}

// ConnectionBlocked tells a client that its publishes are held.
type ConnectionBlocked struct{ Reason string }

func (*ConnectionBlocked) ID() MethodID      { return IDConnectionBlocked }
func (m *ConnectionBlocked) fields(c *codec) { c.shortString(&m.Reason) }

// ConnectionUnblocked tells a client that its publishes flow again.
type ConnectionUnblocked struct{}

func (*ConnectionUnblocked) ID() MethodID  { return IDConnectionUnblocked }
func (*ConnectionUnblocked) fields(*codec) {}

// ConnectionUpdateSecret renews credentials that expire.
type ConnectionUpdateSecret struct {
	NewSecret string
	Reason    string
}

func (*ConnectionUpdateSecret) ID() MethodID { return IDConnectionUpdateSecret }
func (m *ConnectionUpdateSecret) fields(c *codec) {
	c.longString(&m.NewSecret)
	c.shortString(&m.Reason)
}

// ConnectionUpdateSecretOk answers ConnectionUpdateSecret.
type ConnectionUpdateSecretOk struct{}

func (*ConnectionUpdateSecretOk) ID() MethodID  { return IDConnectionUpdateSecretOk }
func (*ConnectionUpdateSecretOk) fields(*codec) {}
