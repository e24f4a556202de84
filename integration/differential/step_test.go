package differential

import (
	"fmt"
	"slices"
	"strings"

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
	recoverAll      method = "basic.recover"
	qos             method = "basic.qos"
	consume         method = "basic.consume"
	cancel          method = "basic.cancel"
	closeChannel    method = "channel.close"
	// burst publishes several messages before it waits for their confirms.
	burst method = "burst"
	// setPolicy gives a queue its policy, whose keys are the step's arguments less
	// their "x-". With no arguments it deletes the policy.
	setPolicy method = "policy"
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
	global      option = "global"
	exclusive   option = "exclusive"
	operator    option = "operator"
	// second is for the second of a queue's two channels.
	second     option = "second-channel"
	unknownTag option = "unknown-tag"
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

	publishes []step // of a burst

	tag      string // of a consumer
	prefetch int
	// nth picks one of the channel's unacknowledged messages or consumers, counting round.
	nth int
}

func (s step) has(o option) bool { return slices.Contains(s.options, o) }

// movesMessages reports whether the step can change what a queue or a consumer has.
func (s step) movesMessages() bool {
	return !slices.Contains([]method{declareExchange, deleteExchange, bindExchange, unbindExchange, declareQueue, bindQueue, unbindQueue}, s.method)
}

// flatten returns the steps with the publishes of each burst after it.
func flatten(steps []step) (flat []step) {
	for _, s := range steps {
		flat = append(append(flat, s), s.publishes...)
	}
	return flat
}

func (s step) String() string {
	words := []string{string(s.method)}
	for _, f := range [][2]string{
		{"exchange", s.exchange}, {"type", s.kind}, {"destination", s.destination}, {"queue", s.queue},
		{"key", s.key}, {"body", s.body}, {"expiration", s.expiration}, {"tag", s.tag},
	} {
		if f[1] != "" {
			words = append(words, f[0]+"="+f[1])
		}
	}
	if s.priority != 0 {
		words = append(words, fmt.Sprint("priority=", s.priority))
	}
	if s.method == qos {
		words = append(words, fmt.Sprint("prefetch=", s.prefetch))
	}
	if s.nth != 0 {
		words = append(words, fmt.Sprint("nth=", s.nth))
	}
	for _, o := range s.options {
		words = append(words, string(o))
	}
	if len(s.table) > 0 {
		words = append(words, fmt.Sprintf("%#v", map[string]any(s.table))[len("map[string]interface {}"):])
	}
	for _, p := range s.publishes {
		words = append(words, "\n    "+p.String())
	}
	return strings.Join(words, " ")
}
