package message

import (
	"encoding/binary"
	"errors"

	"github.com/settmq/settmq/internal/field"
)

// The property flags of class basic, in the order of the property list.
const (
	hasContentType uint16 = 0x8000 >> iota
	hasContentEncoding
	hasHeaders
	hasDeliveryMode
	hasPriority
	hasCorrelationID
	hasReplyTo
	hasExpiration
	hasMessageID
	hasTimestamp
	hasType
	hasUserID
	hasAppID
	hasClusterID

	// unusedFlags are ignored, as RabbitMQ ignores them, although the lowest is
	// meant to announce a second word of flags.
	unusedFlags = 0x03
)

// The values of the delivery-mode property. Any other counts as Transient.
const (
	Transient  uint8 = 1
	Persistent uint8 = 2
)

// The ways in which a property list can be wrong, besides its headers table.
var (
	ErrPropertiesShort = errors.New("property list is shorter than its flags announce")
	ErrPropertiesLong  = errors.New("property list is longer than its flags announce")
)

// Summary holds the properties that the broker itself acts on.
type Summary struct {
	// These alias the scanned bytes. Each is nil when absent, and empty but not
	// nil when present and empty. Headers is the table's content.
	Headers, Expiration, UserID, ReplyTo []byte

	Persistent bool
	Priority   uint8
	// HasCC and HasBCC say that a header of that name exists, of whatever type.
	HasCC, HasBCC bool
}

// Scan validates the property flags and list of a content header frame in one
// pass, without allocating.
func Scan(properties []byte) (Summary, error) {
	var s Summary
	if err := s.Scan(properties); err != nil {
		return Summary{}, err
	}
	return s, nil
}

// Scan fills in a zero Summary. It is for the path of every publish, where copying one
// that has just been written stalls the processor.
func (s *Summary) Scan(properties []byte) (err error) {
	r := readProperties(properties)
	r.shortString(hasContentType)
	r.shortString(hasContentEncoding)
	s.Headers = r.table(hasHeaders)
	s.Persistent = r.octet(hasDeliveryMode) == Persistent
	s.Priority = r.octet(hasPriority)
	if r.has(hasPriority - 1) { // most messages have none of the rest
		r.shortString(hasCorrelationID)
		s.ReplyTo = r.shortString(hasReplyTo)
		s.Expiration = r.shortString(hasExpiration)
		r.shortString(hasMessageID)
		r.longLong(hasTimestamp)
		r.shortString(hasType)
		s.UserID = r.shortString(hasUserID)
		r.shortString(hasAppID)
		r.shortString(hasClusterID)
	}
	if err := r.finish(); err != nil {
		return err
	}
	for rest := s.Headers; len(rest) > 0; {
		var name []byte
		if name, rest, err = field.Next(rest); err != nil {
			return err
		}
		switch string(name) {
		case "CC":
			s.HasCC = true
		case "BCC":
			s.HasBCC = true
		}
	}
	return nil
}

// propertyReader walks a property list. Each method reads one property if its
// flag is set, and must be called in list order. Once the list has run short,
// every later property reads as absent.
type propertyReader struct {
	rest  []byte
	flags uint16
	short bool
}

func readProperties(b []byte) propertyReader {
	if len(b) < 2 {
		return propertyReader{short: true}
	}
	return propertyReader{rest: b[2:], flags: binary.BigEndian.Uint16(b)}
}

func (r *propertyReader) has(flags uint16) bool { return r.flags&flags != 0 }

func (r *propertyReader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) || r.short {
		r.short, r.flags = true, 0
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *propertyReader) number(size uint64) (n uint64) {
	for _, c := range r.take(size) {
		n = n<<8 | uint64(c)
	}
	return n
}

func (r *propertyReader) prefixed(size uint64) []byte { return r.take(r.number(size)) }

func (r *propertyReader) octet(flag uint16) uint8 {
	if r.flags&flag == 0 {
		return 0
	}
	return uint8(r.number(1))
}

func (r *propertyReader) longLong(flag uint16) uint64 {
	if r.flags&flag == 0 {
		return 0
	}
	return r.number(8)
}

func (r *propertyReader) shortString(flag uint16) []byte {
	if r.flags&flag == 0 {
		return nil
	}
	return r.prefixed(1)
}

func (r *propertyReader) table(flag uint16) []byte {
	if r.flags&flag == 0 {
		return nil
	}
	return r.prefixed(4)
}

func (r *propertyReader) finish() error {
	switch {
	case r.short:
		return ErrPropertiesShort
	case len(r.rest) > 0:
		return ErrPropertiesLong
	}
	return nil
}
