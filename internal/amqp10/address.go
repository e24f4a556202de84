package amqp10

import (
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/amqp10/convert"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire10"
)

const topicExchange = "amq.topic"

// address is what an address says.
type address struct {
	// An empty exchange is the default one, and then the key names a queue.
	exchange, key string
	// bySubject says that each message's subject is its routing key.
	bySubject bool
	// declares says that the queue is made if it is missing.
	declares bool
	// topic says that it is a JMS topic, where a message that nobody subscribes to is no failure.
	topic bool
}

func (a address) queue() (name string, ok bool) { return a.key, a.exchange == "" && !a.bySubject }

// parseAddress reads an address of either of RabbitMQ's versions. With topic, a bare name is
// a key on amq.topic and not a queue: that is how JMS clients tell the two apart.
func parseAddress(text string, topic bool) (a address, err *wire10.Error) {
	var ok bool
	switch {
	case strings.HasPrefix(text, convert.QueuePrefix), strings.HasPrefix(text, convert.ExchangePrefix):
		a, ok = parseCurrent(text)
	case topic && !strings.HasPrefix(text, "/"):
		a, ok = address{exchange: topicExchange, key: text, topic: true}, text != ""
	default:
		a, ok = parseOlder(text)
	}
	switch {
	case !ok:
		return a, wire10.InvalidField.Errorf("bad address '%s': expected /queues/NAME, /exchanges/NAME or /exchanges/NAME/KEY, with each part percent-encoded", text)
	case len(a.exchange) > field.MaxName || len(a.key) > field.MaxName:
		return a, wire10.InvalidField.Errorf("bad address: a name or a key has at most %d bytes", field.MaxName)
	}
	return a, nil
}

func parseCurrent(text string) (a address, ok bool) {
	if name, isQueue := strings.CutPrefix(text, convert.QueuePrefix); isQueue {
		a.key, ok = unescape(name)
		return a, ok && name != ""
	}
	name, key, _ := strings.Cut(text[len(convert.ExchangePrefix):], "/")
	if a.exchange, ok = unescape(name); ok {
		a.key, ok = unescape(key)
	}
	return a, ok && a.exchange != "" && a.exchange != "amq.default" && !strings.Contains(key, "/")
}

func unescape(part string) (string, bool) {
	text, err := url.PathUnescape(part)
	return text, err == nil && utf8.ValidString(text)
}

// parseOlder reads the forms that RabbitMQ took from STOMP, in which only a slash is escaped.
func parseOlder(text string) (a address, ok bool) {
	parts := strings.SplitN(text, "/", 5)
	for i := range parts {
		parts[i] = strings.ReplaceAll(parts[i], "%2F", "/")
	}
	last := parts[len(parts)-1]
	is := func(n int, prefix string) bool { return len(parts) == n && strings.HasPrefix(text, prefix) }
	switch {
	case text == "/queue":
		return address{bySubject: true}, true
	case is(1, ""), is(3, "/queue/"):
		return address{key: last, declares: true}, last != ""
	case is(4, "/amq/queue/"):
		return address{key: last}, last != ""
	case is(3, "/topic/"):
		return address{exchange: topicExchange, key: last}, last != ""
	case is(3, "/exchange/"):
		return address{exchange: last, bySubject: true}, last != ""
	case is(4, "/exchange/"):
		return address{exchange: parts[2], key: last, bySubject: last == ""}, parts[2] != ""
	}
	return a, false
}
