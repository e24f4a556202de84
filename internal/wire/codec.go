package wire

import (
	"encoding/binary"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/field"
)

const maxShortString = 255

// codec moves a method's fields to or from its bytes. Each method lists its
// fields once, so the two directions cannot disagree. Encoding never writes to
// the method.
type codec struct {
	decoding bool
	buf      []byte // the input that is left, or the output so far
	err      error  // the first failure in decoding
}

func (c *codec) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *codec) take(n uint64) []byte {
	if n > uint64(len(c.buf)) {
		c.fail(errMethodShort)
		c.buf = nil
		return nil
	}
	b := c.buf[:n]
	c.buf = c.buf[n:]
	return b
}

func number[T uint8 | uint16 | uint32 | uint64](c *codec, v *T, size int) {
	if !c.decoding {
		for i := size - 1; i >= 0; i-- {
			c.buf = append(c.buf, byte(uint64(*v)>>(8*i)))
		}
		return
	}
	var n uint64
	for _, b := range c.take(uint64(size)) {
		n = n<<8 | uint64(b)
	}
	*v = T(n)
}

func (c *codec) octet(v *uint8)     { number(c, v, 1) }
func (c *codec) short(v *uint16)    { number(c, v, 2) }
func (c *codec) long(v *uint32)     { number(c, v, 4) }
func (c *codec) longLong(v *uint64) { number(c, v, 8) }

// bits packs adjacent flags into one octet, and ignores the bits left over.
func (c *codec) bits(flags ...*bool) {
	var packed uint8
	for i, flag := range flags {
		if *flag {
			packed |= 1 << i
		}
	}
	c.octet(&packed)
	if c.decoding {
		for i, flag := range flags {
			*flag = packed&(1<<i) != 0
		}
	}
}

// shortString is a short string that must be UTF-8.
func (c *codec) shortString(s *string) {
	c.shortBytes(s)
	if c.decoding && !utf8.ValidString(*s) {
		c.fail(ErrNotUTF8)
	}
}

// shortBytes is a short string of any bytes. RabbitMQ does not check those of
// basic.publish, so they come back unchecked in deliveries and returns.
func (c *codec) shortBytes(s *string) {
	if !c.decoding {
		c.buf = appendShortString(c.buf, cutShort(*s))
		return
	}
	var size uint8
	c.octet(&size)
	*s = string(c.take(uint64(size)))
}

// replyText is a short string that, when too long, is cut between characters
// and ends in an ellipsis, as RabbitMQ's does.
func (c *codec) replyText(s *string) {
	if !c.decoding && len(*s) > maxShortString {
		end := maxShortString - len("...")
		for end > 0 && !utf8.RuneStart((*s)[end]) {
			end--
		}
		cut := (*s)[:end] + "..."
		s = &cut
	}
	c.shortString(s)
}

func (c *codec) longString(s *string) {
	size := uint32(len(*s))
	c.long(&size)
	if c.decoding {
		*s = string(c.take(uint64(size)))
	} else {
		c.buf = append(c.buf, *s...)
	}
}

func (c *codec) table(t *field.Table) {
	var size uint32
	c.long(&size)
	if !c.decoding {
		start := len(c.buf)
		c.buf = field.Append(c.buf, *t)
		binary.BigEndian.PutUint32(c.buf[start-4:], uint32(len(c.buf)-start))
		return
	}
	var err error
	if *t, err = field.Decode(c.take(uint64(size))); err != nil {
		c.fail(err)
	}
}

// Reserved fields are written as zero, and skipped whatever they hold.
func (c *codec) reservedShort()  { c.short(new(uint16)) }
func (c *codec) reservedString() { c.shortBytes(new(string)) }

func cutShort(s string) string { return s[:min(len(s), maxShortString)] }

func appendShortString(dst []byte, s string) []byte {
	return append(append(dst, byte(len(s))), s...)
}
