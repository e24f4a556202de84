package shovel

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire"
)

func TestOnlyAWholeBindHasItsArgumentsOrdered(t *testing.T) {
	nested := func(first, second string) field.Table {
		return field.Table{{Name: "hop", Value: field.Nested(field.Table{text(first, first), text(second, second)})}}
	}
	wanted, shuffled := nested("a", "b"), nested("b", "a")
	fields := field.Append(nil, wanted)
	encoded := append(binary.BigEndian.AppendUint32(nil, uint32(len(fields))), fields...)
	for _, method := range []func(field.Table) wire.Method{
		func(t field.Table) wire.Method { return &wire.ExchangeBind{Source: "s", Arguments: t} },
		func(t field.Table) wire.Method { return &wire.ExchangeUnbind{Source: "s", Arguments: t} },
		func(t field.Table) wire.Method { return &wire.QueueBind{Queue: "q", Arguments: t} },
		func(t field.Table) wire.Method { return &wire.QueueUnbind{Queue: "q", Arguments: t} },
	} {
		frame := wire.AppendMethod(nil, 1, method(shuffled))
		if got := withArguments(frame, encoded); !bytes.Equal(got, wire.AppendMethod(nil, 1, method(wanted))) {
			t.Errorf("%T became %q", method(nil), got)
		}
		for _, other := range [][]byte{frame[:len(frame)-1], frame[1:], frame[:3], wire.AppendMethod(nil, 1, &wire.QueueDeclare{Arguments: shuffled})} {
			if got := withArguments(other, encoded); !bytes.Equal(got, other) {
				t.Errorf("%q became %q", other, got)
			}
		}
	}
}
