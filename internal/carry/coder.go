package carry

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

const (
	// borrowBytes is the size from which a message is written from where it is.
	borrowBytes = 32 << 10
	// trustedBytes is the most that is allocated on a length's word. More grows eightfold
	// as it arrives.
	trustedBytes = 1 << 20
	// maxFrameBytes has room for the largest transaction.
	maxFrameBytes = 1<<31 - 1
)

// ErrMalformed is among the causes of a frame that cannot be read.
var ErrMalformed = errors.New("malformed frame")

// coder writes a value or reads it, so that one function gives a type's form for both.
// A frame is its length in four bytes, and then its fields: numbers as varints, and
// everything else after its length. After an error it reads only zeros.
type coder struct {
	out *output // nil when it reads

	in   *bufio.Reader
	left int // of the frame
	err  error
}

// output is frames that wait to be written.
type output struct {
	bytes         []byte
	borrowed      []borrowed
	borrowedBytes int
}

// borrowed is bytes that never change, and belong at an offset in the output.
type borrowed struct {
	at    int
	bytes []byte
}

// frame appends what code writes.
func (o *output) frame(c *coder, code func(*coder)) {
	start, borrowedBefore := len(o.bytes), o.borrowedBytes
	o.bytes, c.out = append(o.bytes, 0, 0, 0, 0), o
	code(c)
	binary.BigEndian.PutUint32(o.bytes[start:], uint32(len(o.bytes)-start-4+o.borrowedBytes-borrowedBefore))
}

func (o *output) writeTo(w io.Writer) error {
	start := 0
	for _, b := range o.borrowed {
		if _, err := w.Write(o.bytes[start:b.at]); err != nil {
			return err
		}
		if _, err := w.Write(b.bytes); err != nil {
			return err
		}
		start = b.at
	}
	_, err := w.Write(o.bytes[start:])
	return err
}

// readFrame has code read the next frame, which it has to use up.
func (c *coder) readFrame(code func(*coder)) error {
	header, err := c.in.Peek(4)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header)
	if size > maxFrameBytes {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrMalformed, size, maxFrameBytes)
	}
	_, _ = c.in.Discard(4) // they are in the buffer
	c.left = int(size)
	code(c)
	if c.left > 0 {
		c.refuse("%d bytes follow its end", c.left)
	}
	return c.err
}

func (c *coder) reads() bool { return c.out == nil }

func (c *coder) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.left = 0
}

func (c *coder) refuse(format string, args ...any) {
	c.fail(fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...)))
}

// ReadByte implements io.ByteReader.
func (c *coder) ReadByte() (byte, error) {
	if c.left == 0 {
		c.refuse("it ends early")
		return 0, c.err
	}
	c.left--
	b, err := c.in.ReadByte()
	if err != nil {
		c.fail(err)
	}
	return b, err
}

type integer interface {
	~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func number[T integer](c *coder, v *T) {
	if !c.reads() {
		c.out.bytes = binary.AppendUvarint(c.out.bytes, uint64(*v))
		return
	}
	n, err := binary.ReadUvarint(c)
	if err != nil || uint64(T(n)) != n {
		c.refuse("a number is out of range")
		n = 0
	}
	*v = T(n)
}

func numbers[T integer](c *coder, all ...*T) {
	for _, v := range all {
		number(c, v)
	}
}

// flags are one number.
func (c *coder) flags(all ...*bool) {
	var bits uint64
	for i, flag := range all {
		if *flag {
			bits |= 1 << i
		}
	}
	number(c, &bits)
	for i := 0; c.reads() && i < len(all); i++ {
		*all[i] = bits&(1<<i) != 0
	}
}

// length is that of something whose every part takes a byte or more.
func (c *coder) length(n int) int {
	number(c, &n)
	if c.reads() && (n < 0 || n > c.left) {
		c.refuse("a length of %d goes past its end", n)
		return 0
	}
	return n
}

func (c *coder) bytes(b *[]byte) {
	n := c.length(len(*b))
	if !c.reads() {
		c.out.bytes = append(c.out.bytes, *b...)
		return
	}
	var read []byte
	for len(read) < n {
		grown := make([]byte, min(n, max(trustedBytes, 8*len(read))))
		copy(grown, read)
		if _, err := io.ReadFull(c.in, grown[len(read):]); err != nil {
			c.fail(err)
			return
		}
		read = grown
	}
	*b, c.left = read, c.left-n
}

func (c *coder) text(all ...*string) {
	for _, s := range all {
		b := unsafe.Slice(unsafe.StringData(*s), len(*s)) // writing only reads it, and reading replaces it
		c.bytes(&b)
		if c.reads() {
			*s = unsafe.String(unsafe.SliceData(b), len(b))
		}
	}
}

// as codes a value in the form of bytes, of which the zero value has none.
func as[T any](c *coder, v *T, encode func(T) []byte, decode func([]byte) (T, error)) {
	var b []byte
	if !c.reads() {
		b = encode(*v)
	}
	c.bytes(&b)
	if !c.reads() || len(b) == 0 {
		return
	}
	var err error
	if *v, err = decode(b); err != nil {
		c.refuse("%v", err)
	}
}

func (c *coder) table(t *field.Table) {
	as(c, t, func(t field.Table) []byte { return field.Append(nil, t) }, field.Decode)
}

func (c *coder) message(m *message.Message) {
	if o := c.out; o != nil && m.Size() >= borrowBytes {
		c.length(m.Size())
		o.borrowed, o.borrowedBytes = append(o.borrowed, borrowed{len(o.bytes), m.Bytes()}), o.borrowedBytes+m.Size()
		return
	}
	as(c, m, message.Message.Bytes, message.FromBytes)
}

func list[T any](c *coder, all *[]T, code func(*coder, *T)) {
	const trustedLength = 512
	n := c.length(len(*all))
	if c.reads() && n > 0 {
		*all = make([]T, 0, min(n, trustedLength))
	}
	for i := 0; i < n && c.err == nil; i++ {
		if c.reads() {
			var zero T
			*all = append(*all, zero)
		}
		code(c, &(*all)[i])
	}
}

func optional[T any](c *coder, v **T, code func(*coder, *T)) {
	present := *v != nil
	c.flags(&present)
	if present && c.reads() {
		*v = new(T)
	}
	if present {
		code(c, *v)
	}
}
