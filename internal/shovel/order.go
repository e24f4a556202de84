package shovel

import (
	"encoding/binary"
	"slices"

	"github.com/settmq/settmq/internal/field"
)

// The client library writes a table's fields in a random order. To RabbitMQ, bindings differ if
// a table inside their arguments has another order, and federation's have such tables. So an
// unbind would miss, and a second bind add a binding. The socket therefore puts the arguments of
// a bind or an unbind in order as its frame goes by.

// ordered runs a call that binds or unbinds with these arguments. One such call runs at a time.
func (s *socket) ordered(arguments field.Table, call func() error) error {
	fields := field.Append(nil, arguments)
	encoded := append(binary.BigEndian.AppendUint32(nil, uint32(len(fields))), fields...)
	s.arguments.Store(&encoded)
	defer s.arguments.Store(nil)
	return call()
}

// withArguments returns a write with other arguments of the same size, if it is one whole frame
// of a method that binds or unbinds. The arguments come last in all of those.
func withArguments(write, arguments []byte) []byte {
	const (
		method, header, ids                                  = 1, 7, 4
		exchangeBind, exchangeUnbind, queueBind, queueUnbind = 40<<16 | 30, 40<<16 | 40, 50<<16 | 20, 50<<16 | 50
	)
	at := len(write) - 1 - len(arguments)
	if at < header+ids || write[0] != method || int(binary.BigEndian.Uint32(write[3:])) != len(write)-header-1 || !slices.Equal(write[at:at+4], arguments[:4]) {
		return write
	}
	switch binary.BigEndian.Uint32(write[header:]) {
	case exchangeBind, exchangeUnbind, queueBind, queueUnbind:
		return slices.Concat(write[:at], arguments, write[len(write)-1:])
	}
	return write
}
