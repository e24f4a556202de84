package wire

import "github.com/settmq/settmq/internal/field"

// The methods of class basic.
const (
	IDBasicQos          MethodID = 60<<16 | 10
	IDBasicQosOk        MethodID = 60<<16 | 11
	IDBasicConsume      MethodID = 60<<16 | 20
	IDBasicConsumeOk    MethodID = 60<<16 | 21
	IDBasicCancel       MethodID = 60<<16 | 30
	IDBasicCancelOk     MethodID = 60<<16 | 31
	IDBasicPublish      MethodID = 60<<16 | 40
	IDBasicReturn       MethodID = 60<<16 | 50
	IDBasicDeliver      MethodID = 60<<16 | 60
	IDBasicGet          MethodID = 60<<16 | 70
	IDBasicGetOk        MethodID = 60<<16 | 71
	IDBasicGetEmpty     MethodID = 60<<16 | 72
	IDBasicAck          MethodID = 60<<16 | 80
	IDBasicReject       MethodID = 60<<16 | 90
	IDBasicRecoverAsync MethodID = 60<<16 | 100
	IDBasicRecover      MethodID = 60<<16 | 110
	IDBasicRecoverOk    MethodID = 60<<16 | 111
	IDBasicNack         MethodID = 60<<16 | 120
)

// BasicQos limits unacknowledged deliveries.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

func (*BasicQos) ID() MethodID { return IDBasicQos }
func (m *BasicQos) fields(c *codec) {
	c.long(&m.PrefetchSize)
	c.short(&m.PrefetchCount)
	c.bits(&m.Global)
}

// BasicQosOk answers BasicQos.
type BasicQosOk struct{}

func (*BasicQosOk) ID() MethodID  { return IDBasicQosOk }
func (*BasicQosOk) fields(*codec) {}

// BasicConsume starts a consumer.
type BasicConsume struct {
	Queue                             string
	ConsumerTag                       string
	NoLocal, NoAck, Exclusive, NoWait bool
	Arguments                         field.Table
}

func (*BasicConsume) ID() MethodID { return IDBasicConsume }
func (m *BasicConsume) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Queue)
	c.shortString(&m.ConsumerTag)
	c.bits(&m.NoLocal, &m.NoAck, &m.Exclusive, &m.NoWait)
	c.table(&m.Arguments)
}

// BasicConsumeOk answers BasicConsume.
type BasicConsumeOk struct{ ConsumerTag string }

func (*BasicConsumeOk) ID() MethodID      { return IDBasicConsumeOk }
func (m *BasicConsumeOk) fields(c *codec) { c.shortString(&m.ConsumerTag) }

// BasicCancel ends a consumer. Either side may send it.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

func (*BasicCancel) ID() MethodID { return IDBasicCancel }
func (m *BasicCancel) fields(c *codec) {
	c.shortString(&m.ConsumerTag)
	c.bits(&m.NoWait)
}

// BasicCancelOk answers BasicCancel.
type BasicCancelOk struct{ ConsumerTag string }

func (*BasicCancelOk) ID() MethodID      { return IDBasicCancelOk }
func (m *BasicCancelOk) fields(c *codec) { c.shortString(&m.ConsumerTag) }

// BasicPublish sends a message. Content follows.
type BasicPublish struct {
	Exchange             string
	RoutingKey           string
	Mandatory, Immediate bool
}

func (*BasicPublish) ID() MethodID { return IDBasicPublish }
func (m *BasicPublish) fields(c *codec) {
	c.reservedShort()
	c.shortBytes(&m.Exchange)
	c.shortBytes(&m.RoutingKey)
	c.bits(&m.Mandatory, &m.Immediate)
}

// BasicReturn gives back an unroutable message. Content follows.
type BasicReturn struct {
	ReplyCode  uint16
	ReplyText  string
	Exchange   string
	RoutingKey string
}

func (*BasicReturn) ID() MethodID { return IDBasicReturn }
func (m *BasicReturn) fields(c *codec) {
	c.short(&m.ReplyCode)
	c.replyText(&m.ReplyText)
	c.shortBytes(&m.Exchange)
	c.shortBytes(&m.RoutingKey)
}

// BasicDeliver hands a message to a consumer. Content follows.
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
}

func (*BasicDeliver) ID() MethodID { return IDBasicDeliver }
func (m *BasicDeliver) fields(c *codec) {
	c.shortString(&m.ConsumerTag)
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.shortBytes(&m.Exchange)
	c.shortBytes(&m.RoutingKey)
}

// BasicGet asks for one message.
type BasicGet struct {
	Queue string
	NoAck bool
}

func (*BasicGet) ID() MethodID { return IDBasicGet }
func (m *BasicGet) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Queue)
	c.bits(&m.NoAck)
}

// BasicGetOk answers BasicGet with a message. Content follows.
type BasicGetOk struct {
	DeliveryTag  uint64
	Redelivered  bool
	Exchange     string
	RoutingKey   string
	MessageCount uint32
}

func (*BasicGetOk) ID() MethodID { return IDBasicGetOk }
func (m *BasicGetOk) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.shortBytes(&m.Exchange)
	c.shortBytes(&m.RoutingKey)
	c.long(&m.MessageCount)
}

// BasicGetEmpty answers BasicGet when no message is ready.
type BasicGetEmpty struct{}

func (*BasicGetEmpty) ID() MethodID    { return IDBasicGetEmpty }
func (*BasicGetEmpty) fields(c *codec) { c.reservedString() }

// BasicAck acknowledges deliveries, or confirms publishes.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

func (*BasicAck) ID() MethodID { return IDBasicAck }
func (m *BasicAck) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Multiple)
}

// BasicReject refuses one delivery.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

func (*BasicReject) ID() MethodID { return IDBasicReject }
func (m *BasicReject) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Requeue)
}

// BasicRecoverAsync is BasicRecover without an answer.
type BasicRecoverAsync struct{ Requeue bool }

func (*BasicRecoverAsync) ID() MethodID      { return IDBasicRecoverAsync }
func (m *BasicRecoverAsync) fields(c *codec) { c.bits(&m.Requeue) }

// BasicRecover gives back all unacknowledged deliveries.
type BasicRecover struct{ Requeue bool }

func (*BasicRecover) ID() MethodID      { return IDBasicRecover }
func (m *BasicRecover) fields(c *codec) { c.bits(&m.Requeue) }

// BasicRecoverOk answers BasicRecover.
type BasicRecoverOk struct{}

func (*BasicRecoverOk) ID() MethodID  { return IDBasicRecoverOk }
func (*BasicRecoverOk) fields(*codec) {}

// BasicNack refuses deliveries or publishes.
type BasicNack struct {
	DeliveryTag       uint64
	Multiple, Requeue bool
}

func (*BasicNack) ID() MethodID { return IDBasicNack }
func (m *BasicNack) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Multiple, &m.Requeue)
}
