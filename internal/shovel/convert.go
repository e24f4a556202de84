package shovel

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// This file turns the client library's values into the broker's and back. The library does not
// tell a property that is empty from one that is absent, keeps no order among headers, and has
// no cluster_id.

// letterBytes is what a letter costs beyond its text.
const letterBytes = 256

func letterOf(d *amqp.Delivery) letter {
	p := message.Properties{
		ContentType: unlessZero(d.ContentType), ContentEncoding: unlessZero(d.ContentEncoding), DeliveryMode: unlessZero(d.DeliveryMode),
		Priority: unlessZero(d.Priority), CorrelationID: unlessZero(d.CorrelationId), ReplyTo: unlessZero(d.ReplyTo),
		Expiration: unlessZero(d.Expiration), MessageID: unlessZero(d.MessageId), Type: unlessZero(d.Type),
		UserID: unlessZero(d.UserId), AppID: unlessZero(d.AppId),
	}
	if len(d.Headers) > 0 {
		p.Headers.Set(tableIn(d.Headers))
	}
	if !d.Timestamp.IsZero() {
		p.Timestamp.Set(uint64(d.Timestamp.Unix()))
	}
	l := letter{exchange: d.Exchange, key: d.RoutingKey, properties: p.Append(nil), body: d.Body, redelivered: d.Redelivered, tag: d.DeliveryTag}
	l.bytes = int64(letterBytes + len(l.exchange) + len(l.key) + len(l.properties) + cap(l.body))
	return l
}

func unlessZero[T comparable](v T) message.Optional[T] {
	var zero T
	return message.Optional[T]{Value: v, Present: v != zero}
}

func publishingOf(l *letter) amqp.Publishing {
	p, _ := message.DecodeProperties(l.properties) // a broker has checked them
	out := amqp.Publishing{
		Headers: tableOut(p.Headers.Value), ContentType: p.ContentType.Value, ContentEncoding: p.ContentEncoding.Value,
		DeliveryMode: p.DeliveryMode.Value, Priority: p.Priority.Value, CorrelationId: p.CorrelationID.Value, ReplyTo: p.ReplyTo.Value,
		Expiration: p.Expiration.Value, MessageId: p.MessageID.Value, Type: p.Type.Value, UserId: p.UserID.Value, AppId: p.AppID.Value,
		Body: l.body,
	}
	if p.Timestamp.Present {
		out.Timestamp = time.Unix(int64(p.Timestamp.Value), 0)
	}
	return out
}

func tableIn(t amqp.Table) field.Table {
	in := make(field.Table, 0, len(t))
	for _, name := range slices.Sorted(maps.Keys(t)) {
		in = append(in, field.Field{Name: name, Value: valueIn(t[name])})
	}
	return in
}

func valueIn(value any) field.Value {
	switch v := value.(type) {
	case bool:
		return field.Bool(v)
	case int8:
		return field.IntOf(field.KindInt8, int64(v))
	case uint8:
		return field.IntOf(field.KindUint8, int64(v))
	case int16:
		return field.IntOf(field.KindInt16, int64(v))
	case uint16:
		return field.IntOf(field.KindUint16, int64(v))
	case int32:
		return field.IntOf(field.KindInt32, int64(v))
	case uint32:
		return field.IntOf(field.KindUint32, int64(v))
	case int64:
		return field.Int(v)
	case float32:
		return field.Float32(v)
	case float64:
		return field.Float(v)
	case amqp.Decimal:
		decimal, _ := field.Lookup(binary.BigEndian.AppendUint32([]byte{0, byte(field.KindDecimal), v.Scale}, uint32(v.Value)), "")
		return decimal
	case string:
		return field.String(v)
	case []byte:
		return field.Bytes(v)
	case time.Time:
		return field.Timestamp(uint64(v.Unix()))
	case amqp.Table:
		return field.Nested(tableIn(v))
	case []any:
		values := make([]field.Value, len(v))
		for i := range v {
			values[i] = valueIn(v[i])
		}
		return field.Array(values...)
	}
	return field.Void()
}

func tableOut(t field.Table) amqp.Table {
	if len(t) == 0 {
		return nil
	}
	out := make(amqp.Table, len(t))
	for _, f := range slices.Backward(t) { // the first of a name counts
		out[f.Name] = valueOut(f.Value)
	}
	return out
}

func valueOut(v field.Value) any {
	n, _ := v.AsInt()
	f, _ := v.AsFloat()
	s, _ := v.AsString()
	switch v.Kind() {
	case field.KindBool:
		b, _ := v.AsBool()
		return b
	case field.KindInt8:
		return int8(n)
	case field.KindUint8:
		return uint8(n)
	case field.KindInt16:
		return int16(n)
	case field.KindUint16:
		return uint16(n)
	case field.KindInt32:
		return int32(n)
	case field.KindUint32:
		return uint32(n)
	case field.KindInt64:
		return n
	case field.KindFloat32:
		return float32(f)
	case field.KindFloat64:
		return f
	case field.KindDecimal:
		scale, digits, _ := v.AsDecimal()
		return amqp.Decimal{Scale: scale, Value: int32(digits)}
	case field.KindString:
		return s
	case field.KindBytes:
		return []byte(s)
	case field.KindTimestamp:
		seconds, _ := v.AsTimestamp()
		return time.Unix(int64(seconds), 0)
	case field.KindTable:
		t, _ := v.AsTable()
		return tableOut(t)
	case field.KindArray:
		values, _ := v.AsArray()
		out := make([]any, len(values))
		for i := range values {
			out[i] = valueOut(values[i])
		}
		return out
	}
	return nil
}
