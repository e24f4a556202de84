package wire

import "github.com/settmq/settmq/internal/field"

// The methods of class exchange.
const (
	IDExchangeDeclare   MethodID = 40<<16 | 10
	IDExchangeDeclareOk MethodID = 40<<16 | 11
	IDExchangeDelete    MethodID = 40<<16 | 20
	IDExchangeDeleteOk  MethodID = 40<<16 | 21
	IDExchangeBind      MethodID = 40<<16 | 30
	IDExchangeBindOk    MethodID = 40<<16 | 31
	IDExchangeUnbind    MethodID = 40<<16 | 40
	IDExchangeUnbindOk  MethodID = 40<<16 | 51
)

// ExchangeDeclare creates an exchange or checks that it exists.
type ExchangeDeclare struct {
	Exchange                                       string
	Type                                           string
	Passive, Durable, AutoDelete, Internal, NoWait bool
	Arguments                                      field.Table
}

func (*ExchangeDeclare) ID() MethodID { return IDExchangeDeclare }
func (m *ExchangeDeclare) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Exchange)
	c.shortString(&m.Type)
	c.bits(&m.Passive, &m.Durable, &m.AutoDelete, &m.Internal, &m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeDeclareOk answers ExchangeDeclare.
type ExchangeDeclareOk struct{}

func (*ExchangeDeclareOk) ID() MethodID  { return IDExchangeDeclareOk }
func (*ExchangeDeclareOk) fields(*codec) {}

// ExchangeDelete deletes an exchange.
type ExchangeDelete struct {
	Exchange         string
	IfUnused, NoWait bool
}

func (*ExchangeDelete) ID() MethodID { return IDExchangeDelete }
func (m *ExchangeDelete) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Exchange)
	c.bits(&m.IfUnused, &m.NoWait)
}

// ExchangeDeleteOk answers ExchangeDelete.
type ExchangeDeleteOk struct{}

func (*ExchangeDeleteOk) ID() MethodID  { return IDExchangeDeleteOk }
func (*ExchangeDeleteOk) fields(*codec) {}

// ExchangeBind binds one exchange to another.
type ExchangeBind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   field.Table
}

func (*ExchangeBind) ID() MethodID { return IDExchangeBind }
func (m *ExchangeBind) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Destination)
	c.shortString(&m.Source)
	c.shortString(&m.RoutingKey)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeBindOk answers ExchangeBind.
type ExchangeBindOk struct{}

func (*ExchangeBindOk) ID() MethodID  { return IDExchangeBindOk }
func (*ExchangeBindOk) fields(*codec) {}

// ExchangeUnbind removes a binding between exchanges.
type ExchangeUnbind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   field.Table
}

func (*ExchangeUnbind) ID() MethodID { return IDExchangeUnbind }
func (m *ExchangeUnbind) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Destination)
	c.shortString(&m.Source)
	c.shortString(&m.RoutingKey)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeUnbindOk answers ExchangeUnbind.
type ExchangeUnbindOk struct{}

func (*ExchangeUnbindOk) ID() MethodID  { return IDExchangeUnbindOk }
func (*ExchangeUnbindOk) fields(*codec) {}
