package stomp

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/field"
)

const (
	topicExchange = "amq.topic"
	tempPrefix    = "/temp-queue/"
	replyPrefix   = "/reply-queue/"
)

type destinationKind uint8

const (
	toQueue         destinationKind = iota // which is declared on its first use
	toExistingQueue                        // which is not
	toTopic
	toExchange
)

// destination is where a message is published. That of a queue has its name for a key.
type destination struct {
	kind          destinationKind
	exchange, key string
}

func (f *frame) destination() (text string, err error) {
	text, given := f.get("destination")
	if !given {
		return "", mistake("Missing destination", "%q must include a 'destination' header", f.command)
	}
	return text, nil
}

func parseDestination(text string) (d destination, err error) {
	var rest string
	has := func(prefix string) (found bool) {
		rest, found = strings.CutPrefix(text, prefix)
		return found
	}
	switch {
	case !strings.Contains(text, "/"):
		d = destination{kind: toQueue, key: text}
	case has("/queue/"):
		d = destination{kind: toQueue, key: rest}
	case has("/amq/queue/"):
		d = destination{kind: toExistingQueue, key: rest}
	case has(replyPrefix):
		d = destination{kind: toExistingQueue, key: strings.ReplaceAll(rest, "/", "%2F")}
	case has("/topic/"):
		d = destination{kind: toTopic, exchange: topicExchange, key: rest}
	case has("/exchange/"):
		d.kind = toExchange
		d.exchange, d.key, _ = strings.Cut(rest, "/")
	case has(tempPrefix):
		return d, invalidDestination(text, "a temporary queue can only be named in reply-to")
	default:
		return d, mistake("Unknown destination",
			"%s is not a valid destination. Valid destination types are: /exchange, /topic, /queue, /amq/queue, /reply-queue/", quoted(text))
	}
	if strings.Contains(d.key, "/") {
		return d, invalidDestination(text, "a slash in a name or a key is written %2F")
	}
	// RabbitMQ reads no other escape, so 100%25 is a name of its own.
	d.exchange, d.key = strings.ReplaceAll(d.exchange, "%2F", "/"), strings.ReplaceAll(d.key, "%2F", "/")
	switch {
	case d.exchange == "" && (d.key == "" || d.kind == toExchange), d.kind == toTopic && d.key == "":
		return d, invalidDestination(text, "the name is blank")
	case !isName(d.exchange) || !isName(d.key):
		return d, invalidDestination(text, "a name or a key is UTF-8 of at most 255 bytes")
	}
	return d, nil
}

// isName reports whether clients of every protocol can be told s.
func isName(s string) bool { return len(s) <= field.MaxName && utf8.ValidString(s) }

func invalidDestination(text, why string) error {
	return mistake("Invalid destination", "%s is not a valid destination: %s", quoted(text), why)
}

// appendDestination appends the header that says where a message was published.
func appendDestination(b []byte, v version, exchange, key string) []byte {
	switch b = append(b, "destination:"...); exchange {
	case "":
		b = append(b, "/queue/"...)
	case topicExchange:
		b = append(b, "/topic/"...)
	default:
		b = appendPart(append(b, "/exchange/"...), v, exchange)
		if key != "" {
			b = append(b, '/')
		}
	}
	return append(appendPart(b, v, key), '\n')
}

// appendPart percent-encodes what RabbitMQ does.
func appendPart(b []byte, v version, part string) []byte {
	const hex = "0123456789ABCDEF"
	start := 0
	for i := range len(part) {
		if c := part[i]; c == '/' || c == '%' || c < ' ' || c >= utf8.RuneSelf {
			b, start = append(appendEscaped(b, v, part[start:i], false), '%', hex[c>>4], hex[c&15]), i+1
		}
	}
	return appendEscaped(b, v, part[start:], false)
}

// replyDestination returns where a STOMP client sends what is meant for a reply-to.
func replyDestination(replyTo string) string {
	for _, prefix := range []string{"/exchange", "/topic", "/queue", "/amq/queue", replyPrefix} {
		if strings.HasPrefix(replyTo, prefix) {
			return replyTo
		}
	}
	return replyPrefix + replyTo
}

// subscriptionQueue returns the name that RabbitMQ gives a subscription's queue, so that a
// durable one which has been moved from there is found. That is a hash of the Erlang
// external form of a tuple of two strings.
func subscriptionQueue(key, id string) string {
	const format, tuple, empty, text = 131, 104, 106, 107
	term := []byte{format, tuple, 2}
	for _, s := range []string{key, id} {
		if s == "" {
			term = append(term, empty)
		} else {
			term = append(binary.BigEndian.AppendUint16(append(term, text), uint16(len(s))), s...)
		}
	}
	sum := md5.Sum(term)
	return "stomp-subscription-" + base64.RawURLEncoding.EncodeToString(sum[:])
}
