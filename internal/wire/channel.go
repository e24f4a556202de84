package wire

// The methods of class channel.
const (
	IDChannelOpen    MethodID = 20<<16 | 10
	IDChannelOpenOk  MethodID = 20<<16 | 11
	IDChannelFlow    MethodID = 20<<16 | 20
	IDChannelFlowOk  MethodID = 20<<16 | 21
	IDChannelClose   MethodID = 20<<16 | 40
	IDChannelCloseOk MethodID = 20<<16 | 41
)

// ChannelOpen opens the channel it is sent on.
type ChannelOpen struct{}

func (*ChannelOpen) ID() MethodID    { return IDChannelOpen }
func (*ChannelOpen) fields(c *codec) { c.reservedString() }

// ChannelOpenOk answers ChannelOpen.
type ChannelOpenOk struct{}

func (*ChannelOpenOk) ID() MethodID { return IDChannelOpenOk }
func (*ChannelOpenOk) fields(c *codec) {
	c.longString(new(string)) // reserved
}

// ChannelFlow pauses or resumes content.
type ChannelFlow struct{ Active bool }

func (*ChannelFlow) ID() MethodID      { return IDChannelFlow }
func (m *ChannelFlow) fields(c *codec) { c.bits(&m.Active) }

// ChannelFlowOk answers ChannelFlow.
type ChannelFlowOk struct{ Active bool }

func (*ChannelFlowOk) ID() MethodID      { return IDChannelFlowOk }
func (m *ChannelFlowOk) fields(c *codec) { c.bits(&m.Active) }

// ChannelClose ends a channel. ClassID and MethodID name the method at fault, if any.
type ChannelClose struct {
	ReplyCode uint16
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

func (*ChannelClose) ID() MethodID { return IDChannelClose }
func (m *ChannelClose) fields(c *codec) {
	c.short(&m.ReplyCode)
	c.replyText(&m.ReplyText)
	c.short(&m.ClassID)
	c.short(&m.MethodID)
}

// ChannelCloseOk answers ChannelClose.
type ChannelCloseOk struct{}

func (*ChannelCloseOk) ID() MethodID  { return IDChannelCloseOk }
func (*ChannelCloseOk) fields(*codec) {}
