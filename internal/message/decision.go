package message

import (
	"strings"

	"github.com/settmq/settmq/internal/field"
)

// DecisionHeader makes a publish a decision about the messages with its message_id that
// wait in the exchange.
const DecisionHeader = "x-decision"

// The headers that a check has beside those of its half message.
const (
	CheckCountHeader    = "x-check-count"
	CheckExchangeHeader = "x-half-exchange"
)

// Decision is a value of DecisionHeader. The numbers are stored.
type Decision uint8

// The decisions.
const (
	NoDecision Decision = iota
	// Cancel and Release are for delayed messages.
	Cancel
	Release
	// Commit and Rollback are for half messages.
	Commit
	Rollback
	// BadDecision is any other value.
	BadDecision
)

var decisionNames = [...]string{Cancel: "cancel", Release: "release", Commit: "commit", Rollback: "rollback", BadDecision: ""}

// String returns the decision as the header has it.
func (d Decision) String() string { return decisionNames[min(d, BadDecision)] }

// ForDelayed reports whether d is one of the decisions of a delayed exchange.
func (d Decision) ForDelayed() bool { return d == Cancel || d == Release }

// ForHalf reports whether d is one of the decisions of a half-message exchange.
func (d Decision) ForHalf() bool { return d == Commit || d == Rollback }

// Routes reports whether d sends messages on, instead of dropping them.
func (d Decision) Routes() bool { return d == Release || d == Commit }

// DecisionIn returns the decision in the content of a headers table.
func DecisionIn(headers []byte) Decision {
	v, ok := field.Lookup(headers, DecisionHeader)
	if !ok || v.Kind() == field.KindVoid {
		return NoDecision
	}
	name, _ := v.AsString()
	for d := Cancel; d < BadDecision; d++ {
		if strings.EqualFold(name, decisionNames[d]) {
			return d
		}
	}
	return BadDecision
}

// Decision returns the decision that m carries.
func (m Message) Decision() Decision { return DecisionIn(m.RawHeaders()) }

// IDIn returns the message_id in a property list, which it aliases, or nothing.
func IDIn(properties []byte) []byte {
	r := readProperties(properties)
	if !r.has(hasMessageID) {
		return nil
	}
	r.shortString(hasContentType)
	r.shortString(hasContentEncoding)
	r.table(hasHeaders)
	r.octet(hasDeliveryMode)
	r.octet(hasPriority)
	r.shortString(hasCorrelationID)
	r.shortString(hasReplyTo)
	r.shortString(hasExpiration)
	return r.shortString(hasMessageID)
}
