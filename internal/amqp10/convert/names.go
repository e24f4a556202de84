package convert

import (
	"encoding/hex"
	"net/url"
	"strings"
)

// The starts of addresses.
const (
	QueuePrefix    = "/queues/"
	ExchangePrefix = "/exchanges/"
)

// Escape percent-encodes a part of an address.
func Escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

// QueueAddress returns the address of a queue.
func QueueAddress(name string) string { return QueuePrefix + Escape(name) }

const uuidPrefix = "urn:uuid:"

func uuidURN(id []byte) string {
	h := hex.EncodeToString(id)
	return uuidPrefix + h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}

func parseUUIDURN(s string) (id [16]byte, ok bool) {
	text, ok := strings.CutPrefix(s, uuidPrefix)
	if !ok || len(text) != 36 {
		return id, false
	}
	b, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if err != nil || len(b) != len(id) {
		return id, false
	}
	return [16]byte(b), true
}

// The annotations and headers that have a meaning here.
const (
	annotationCC            = "x-cc"
	annotationType          = "x-basic-type"
	annotationExchange      = "x-exchange"
	annotationRoutingKey    = "x-routing-key"
	annotationOffset        = "x-stream-offset"
	annotationDeliveryCount = "x-delivery-count"
	annotationDeaths        = "x-opt-deaths"
	annotationDeliveryTime  = "x-opt-delivery-time"
	annotationDeliveryDelay = "x-opt-delivery-delay"

	headerCC            = "CC"
	headerDeath         = "x-death"
	headerMessageID     = "x-message-id"
	headerCorrelationID = "x-correlation-id"
	headerReplyToTopic  = "x-reply-to-topic"

	// encodedType is the type of a message whose body is still sections of AMQP 1.0.
	encodedType = "amqp-1.0"
)

// isHeader reports whether an annotation becomes a header of the same name.
func isHeader(annotation string) bool {
	switch annotation {
	case annotationExchange, annotationRoutingKey, annotationDeaths, annotationCC, headerDeath:
		return false
	}
	return strings.HasPrefix(annotation, "x-") && !strings.HasPrefix(annotation, "x-basic-")
}

// isOfDeath reports whether a header is one that dead-lettering sets beside x-death.
func isOfDeath(name string) bool {
	return strings.HasPrefix(name, "x-first-death-") || strings.HasPrefix(name, "x-last-death-")
}
