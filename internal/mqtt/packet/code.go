package packet

import "fmt"

// Code is a reason code of MQTT 5. Earlier versions get the nearest that they have.
type Code uint8

// The reason codes that the broker uses.
const (
	Success            Code = 0x00
	NoSubscribers      Code = 0x10
	NoSubscription     Code = 0x11
	Unspecified        Code = 0x80
	Malformed          Code = 0x81
	ProtocolError      Code = 0x82
	Refused            Code = 0x83
	UnsupportedVersion Code = 0x84
	BadClientID        Code = 0x85
	BadCredentials     Code = 0x86
	NotAuthorized      Code = 0x87
	Unavailable        Code = 0x88
	ShuttingDown       Code = 0x8B
	BadAuthMethod      Code = 0x8C
	KeepAliveTimeout   Code = 0x8D
	TakenOver          Code = 0x8E
	BadFilter          Code = 0x8F
	BadTopic           Code = 0x90
	UnknownPacketID    Code = 0x92
	TooManyInFlight    Code = 0x93
	BadAlias           Code = 0x94
	TooLarge           Code = 0x95
	QuotaExceeded      Code = 0x97
	Administrative     Code = 0x98
	MaxConnectTime     Code = 0xA0
)

// Failed reports whether the code says that something was not done.
func (c Code) Failed() bool { return c >= Unspecified }

// Errorf returns an *Error with this code.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

// Error is a refusal, worded for the client.
type Error struct {
	Code   Code
	Detail string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s (reason code 0x%02X)", e.Detail, uint8(e.Code))
}

// returnCode returns what a CONNACK before MQTT 5 says for c. For a breach of the
// protocol there is none, and the connection is closed without one.
func (c Code) returnCode() (code byte, ok bool) {
	switch c {
	case Success:
		return 0, true
	case UnsupportedVersion:
		return 1, true
	case BadClientID:
		return 2, true
	case BadCredentials:
		return 4, true
	case NotAuthorized, QuotaExceeded: // as in RabbitMQ
		return 5, true
	case Malformed, ProtocolError, TooLarge, BadTopic:
		return 0, false
	}
	return 3, true
}
