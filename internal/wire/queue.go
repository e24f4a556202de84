package wire

import "github.com/settmq/settmq/internal/field"

// The methods of class queue.
const (
	IDQueueDeclare   MethodID = 50<<16 | 10
	IDQueueDeclareOk MethodID = 50<<16 | 11
	IDQueueBind      MethodID = 50<<16 | 20
	IDQueueBindOk    MethodID = 50<<16 | 21
	IDQueuePurge     MethodID = 50<<16 | 30
	IDQueuePurgeOk   MethodID = 50<<16 | 31
	IDQueueDelete    MethodID = 50<<16 | 40
	IDQueueDeleteOk  MethodID = 50<<16 | 41
	IDQueueUnbind    MethodID = 50<<16 | 50
	IDQueueUnbindOk  MethodID = 50<<16 | 51
)

// QueueDeclare creates a queue or checks that it exists.
type QueueDeclare struct {
	Queue                                           string
	Passive, Durable, Exclusive, AutoDelete, NoWait bool
	Arguments                                       field.Table
}

func (*QueueDeclare) ID() MethodID { return IDQueueDeclare }
func (m *QueueDeclare) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Queue)
	c.bits(&m.Passive, &m.Durable, &m.Exclusive, &m.AutoDelete, &m.NoWait)
	c.table(&m.Arguments)
}

// QueueDeclareOk answers QueueDeclare.
type QueueDeclareOk struct {
	Queue         string
	MessageCount  uint32
	ConsumerCount uint32
}

func (*QueueDeclareOk) ID() MethodID { return IDQueueDeclareOk }
func (m *QueueDeclareOk) fields(c *codec) {
	c.shortString(&m.Queue)
	c.long(&m.MessageCount)
	c.long(&m.ConsumerCount)
}

// QueueBind binds a queue to an exchange.
type QueueBind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	NoWait     bool
	Arguments  field.Table
}

func (*QueueBind) ID() MethodID { return IDQueueBind }
func (m *QueueBind) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Queue)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// QueueBindOk answers QueueBind.
type QueueBindOk struct{}

func (*QueueBindOk) ID() MethodID  { return IDQueueBindOk }
func (*QueueBindOk) fields(*codec) {}

// QueuePurge drops a queue's ready messages.
type QueuePurge struct {
	Queue  string
	NoWait bool
}

func (*QueuePurge) ID() MethodID { return IDQueuePurge }
func (m *QueuePurge) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Queue)
	c.bits(&m.NoWait)
}

// QueuePurgeOk answers QueuePurge.
type QueuePurgeOk struct{ MessageCount uint32 }

func (*QueuePurgeOk) ID() MethodID      { return IDQueuePurgeOk }
func (m *QueuePurgeOk) fields(c *codec) { c.long(&m.MessageCount) }

// QueueDelete deletes a queue.
type QueueDelete struct {
	Queue                     string
	IfUnused, IfEmpty, NoWait bool
}

func (*QueueDelete) ID() MethodID { return IDQueueDelete }
func (m *QueueDelete) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Queue)
	c.bits(&m.IfUnused, &m.IfEmpty, &m.NoWait)
}

// QueueDeleteOk answers QueueDelete.
type QueueDeleteOk struct{ MessageCount uint32 }

func (*QueueDeleteOk) ID() MethodID      { return IDQueueDeleteOk }
func (m *QueueDeleteOk) fields(c *codec) { c.long(&m.MessageCount) }

// QueueUnbind removes a binding. It has no no-wait form.
type QueueUnbind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	Arguments  field.Table
}

func (*QueueUnbind) ID() MethodID { return IDQueueUnbind }
func (m *QueueUnbind) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Queue)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
	c.table(&m.Arguments)
}

// QueueUnbindOk answers QueueUnbind.
type QueueUnbindOk struct{}

func (*QueueUnbindOk) ID() MethodID  { return IDQueueUnbindOk }
func (*QueueUnbindOk) fields(*codec) {}
