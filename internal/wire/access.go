package wire

// The methods of class access.
const (
	IDAccessRequest   MethodID = 30<<16 | 10
	IDAccessRequestOk MethodID = 30<<16 | 11
)

// AccessRequest is left over from AMQP 0-8; old clients still send it.
type AccessRequest struct {
	Realm                                   string
	Exclusive, Passive, Active, Write, Read bool
}

func (*AccessRequest) ID() MethodID { return IDAccessRequest }
func (m *AccessRequest) fields(c *codec) {
	c.shortString(&m.Realm)
	c.bits(&m.Exclusive, &m.Passive, &m.Active, &m.Write, &m.Read)
}

// AccessRequestOk answers AccessRequest.
type AccessRequestOk struct{ Ticket uint16 }

func (*AccessRequestOk) ID() MethodID      { return IDAccessRequestOk }
func (m *AccessRequestOk) fields(c *codec) { c.short(&m.Ticket) }
