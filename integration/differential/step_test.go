package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

type method string

const (
	declareExchange method = "exchange.declare"
	deleteExchange  method = "exchange.delete"
	bindExchange    method = "exchange.bind"
	unbindExchange  method = "exchange.unbind"
	declareQueue    method = "queue.declare"
	deleteQueue     method = "queue.delete"
	bindQueue       method = "queue.bind"
	unbindQueue     method = "queue.unbind"
	purge           method = "queue.purge"
	publish         method = "basic.publish"
	get             method = "basic.get"
	ack             method = "basic.ack"
	nack            method = "basic.nack"
	reject          method = "basic.reject"
	closeChannel    method = "channel.close"
	// restart reconnects to both brokers, and restarts one of them in between.
	// It is skipped while any message is unacknowledged.
	restart method = "restart"
)

type option string

const (
	transient   option = "transient"
	autoDelete  option = "auto-delete"
	internal    option = "internal"
	ifUnused    option = "if-unused"
	ifEmpty     option = "if-empty"
	mandatory   option = "mandatory"
	unconfirmed option = "unconfirmed"
	autoAck     option = "auto-ack"
	multiple    option = "multiple"
	requeue     option = "requeue"
	unknownTag  option = "unknown-tag"
)

// step is one method. Its names start with "@", which each run replaces with a
// prefix of its own. Any step makes sense after any other, if only as an error,
// so a sequence can be shrunk by leaving steps out.
type step struct {
	method      method
	exchange    string
	kind        string // of the exchange declared
	destination string // of an exchange binding
	queue       string
	key         string
	options     []option
	table       amqp.Table // arguments, or a message's headers

	body       string
	priority   uint8
	expiration string

	// nth picks one of the queue's unacknowledged messages, counting round.
	nth int
}

func (s step) has(o option) bool { return slices.Contains(s.options, o) }

// movesMessages reports whether the step can change a queue's count.
func (s step) movesMessages() bool {
	return slices.Contains([]method{publish, get, ack, nack, reject, closeChannel, purge, restart}, s.method)
}

func (s step) String() string {
	words := []string{string(s.method)}
	for _, f := range [][2]string{
		{"exchange", s.exchange}, {"type", s.kind}, {"destination", s.destination}, {"queue", s.queue},
		{"key", s.key}, {"body", s.body}, {"expiration", s.expiration},
	} {
		if f[1] != "" {
			words = append(words, f[0]+"="+f[1])
		}
	}
	if s.priority != 0 {
		words = append(words, fmt.Sprint("priority=", s.priority))
	}
	if s.nth != 0 {
		words = append(words, fmt.Sprint("nth=", s.nth))
	}
	for _, o := range s.options {
		words = append(words, string(o))
	}
	if len(s.table) > 0 {
		words = append(words, show(s.table))
	}
	return strings.Join(words, " ")
}

// show prints a field value with its type, a table in the order of its names,
// and a time only as whether it is about now.
func show(value any) string {
	var items []string
	switch v := value.(type) {
	case amqp.Table:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			items = append(items, name+":"+show(v[name]))
		}
		return "{" + strings.Join(items, " ") + "}"
	case []any:
		for _, item := range v {
			items = append(items, show(item))
		}
		return "[" + strings.Join(items, " ") + "]"
	case string:
		return fmt.Sprintf("%q", v)
	case nil:
		return "void"
	case time.Time:
		if time.Since(v).Abs() < 30*time.Minute {
			return "now"
		}
	}
	return fmt.Sprintf("%T(%v)", value, value)
}
