package spec

import (
	"errors"
	"math"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// Shovel is a dynamic shovel. With a ReconnectDelay of 0 it does not reconnect.
type Shovel struct {
	Flow
	Source, Destination End

	ConsumerTag       string
	ConsumerArguments field.Table
	// DeleteAfter is a number of messages, Never or QueueLength.
	DeleteAfter int64
	// Lifetime, if not 0, is the time after which the shovel is deleted.
	Lifetime time.Duration

	ForwardHeaders, TimestampHeader bool
	// Properties replace a message's own where they are present. It is nil if none is.
	Properties *message.Properties
}

// The values of DeleteAfter that are no count.
const (
	Never       = -1
	QueueLength = -2
)

// End is a shovel's source or destination. A name that was not given is nil.
type End struct {
	URIs                 []URI
	Protocol             string
	Queue, Exchange, Key *string
	QueueArguments       field.Table
	// Predeclared says that a missing queue is a fault, and is not to be declared.
	Predeclared bool
}

// ParseShovel reads the value of a shovel parameter.
func ParseShovel(value field.Value) (s Shovel, err error) {
	k := keysOf(value)
	for _, key := range []string{"src-protocol", "dest-protocol"} {
		if k.text(key) == "amqp10" { // whose other keys would only be called unknown
			return s, errors.New(key + ": an end in AMQP 1.0 is not supported")
		}
	}
	s = Shovel{
		Source: k.end("src"), Destination: k.end("dest"), Flow: k.flow("src-prefetch-count", "prefetch-count"),
		ConsumerTag: k.text("src-consumer-name"), ConsumerArguments: k.object("src-consumer-args"),
		DeleteAfter: k.deleteAfter(), Lifetime: k.seconds("src-delete-after-duration", 0),
		ForwardHeaders:  k.flag("dest-add-forward-headers", "add-forward-headers"),
		TimestampHeader: k.flag("dest-add-timestamp-header", "add-timestamp-header"),
		Properties:      k.properties("dest-publish-properties", "publish-properties"),
	}
	// RabbitMQ marks the shovels of its own plugins with these.
	k.flag("internal")
	k.object("internal_owner")
	if s.Source.Queue == nil && s.Source.Exchange == nil {
		k.failf("one of src-queue and src-exchange is needed")
	}
	if s.DeleteAfter >= 0 && k.text("ack-mode") == "no-ack" {
		k.failf("the ack-mode no-ack cannot go with a number in src-delete-after")
	}
	return s, k.err()
}

// WithoutLogins returns the value of a valid shovel with its URIs as they are shown.
func WithoutLogins(value field.Value) field.Value {
	t, _ := value.AsTable()
	for _, key := range []string{"src-uri", "dest-uri"} {
		var shown []field.Value
		for _, u := range (&keys{table: t}).uris(key, "") {
			shown = append(shown, field.String(u.String()))
		}
		if given, _ := t.Get(key); len(shown) == 1 && given.Kind() != field.KindArray {
			t = t.With(key, shown[0])
		} else {
			t = t.With(key, field.Array(shown...))
		}
	}
	return field.Nested(t)
}

func (k *keys) end(side string) End {
	e := End{
		URIs: k.uris(side+"-uri", "/"), Protocol: k.oneOf(side+"-protocol", "amqp091", "local"),
		Queue: k.name(side + "-queue"), Exchange: k.name(side + "-exchange"), Key: k.name(side + "-exchange-key"),
		QueueArguments: k.object(side + "-queue-args"), Predeclared: k.flag(side + "-predeclared"),
	}
	switch {
	case e.Queue != nil && e.Exchange != nil:
		k.failf("%s-queue and %[1]s-exchange cannot go together", side)
	case e.Queue != nil && *e.Queue == "":
		k.failf("%s-queue is empty", side)
	}
	for i := 0; e.Protocol == "local" && i < len(e.URIs); i++ {
		e.URIs[i].Address = "" // as in RabbitMQ, only the vhost and the login count
	}
	return e
}

func (k *keys) deleteAfter() int64 {
	v, name, present := k.get("src-delete-after", "delete-after")
	n, isNumber := v.AsInt()
	switch text, _ := v.AsString(); {
	case !present || text == "never":
		return Never
	case text == "queue-length":
		return QueueLength
	case !isNumber || n < 0:
		k.failf("%s must be never, queue-length or a whole number from 0", name)
	}
	return n
}

func (k *keys) properties(names ...string) *message.Properties {
	inner := &keys{table: k.object(names...)}
	if len(inner.table) == 0 {
		return nil
	}
	text := func(key string) (o message.Optional[string]) {
		if s := inner.name(key); s != nil {
			o.Set(*s)
		}
		return o
	}
	octet := func(key string) message.Optional[uint8] {
		n := inner.number(-1, math.MaxUint8, key)
		return message.Optional[uint8]{Value: uint8(n), Present: n >= 0}
	}
	p := &message.Properties{
		ContentType: text("content_type"), ContentEncoding: text("content_encoding"), DeliveryMode: octet("delivery_mode"),
		Priority: octet("priority"), CorrelationID: text("correlation_id"), ReplyTo: text("reply_to"), Expiration: text("expiration"),
		MessageID: text("message_id"), Type: text("type"), UserID: text("user_id"), AppID: text("app_id"), ClusterID: text("cluster_id"),
	}
	if n := inner.number(-1, math.MaxInt64, "timestamp"); n >= 0 {
		p.Timestamp.Set(uint64(n))
	}
	if _, err := message.ParseExpiration([]byte(p.Expiration.Value)); p.Expiration.Present && err != nil {
		inner.failf("expiration must be a string with a number of milliseconds")
	}
	if err := inner.err(); err != nil {
		k.failf("%s: %w", names[0], err)
	}
	return p
}
