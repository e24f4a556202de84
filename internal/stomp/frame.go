package stomp

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// version is a version of STOMP.
type version uint8

const (
	v10 version = iota
	v11
	v12
	// unagreed is that of CONNECT, whose headers are taken as they stand.
	unagreed
)

var versionNames = []string{v10: "1.0", v11: "1.1", v12: "1.2"}

const (
	// maxHeadBytes bounds a frame's command and headers, and maxLoginBytes those of CONNECT.
	maxHeadBytes  = 64 << 10
	maxLoginBytes = 16 << 10
	maxHeaders    = 256
)

// commands is what a client may send.
var commands = []string{"SEND", "ACK", "NACK", "SUBSCRIBE", "UNSUBSCRIBE", "BEGIN", "COMMIT", "ABORT", "DISCONNECT", "CONNECT", "STOMP"}

type header struct{ name, value string }

// frame is a command and its headers, of which no two have the same name. The headers
// point into the input, until own is called.
type frame struct {
	command string
	headers []header
}

func (f *frame) get(name string) (string, bool) {
	for _, h := range f.headers {
		if h.name == name {
			return h.value, true
		}
	}
	return "", false
}

// own copies the headers, so that they can be kept.
func (f *frame) own() {
	for i, h := range f.headers {
		f.headers[i] = header{strings.Clone(h.name), strings.Clone(h.value)}
	}
}

// flag returns a header that is true or false, in any case.
func (f *frame) flag(name string, otherwise bool) (bool, error) {
	switch value, given := f.get(name); {
	case !given:
		return otherwise, nil
	case strings.EqualFold(value, "true"):
		return true, nil
	case strings.EqualFold(value, "false"):
		return false, nil
	default:
		return false, invalidHeader(name, value, "true or false")
	}
}

// wholeNumber reads a header's value as a number that has at most so many bits.
func wholeNumber(name, value string, bits int) (uint64, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(value), 10, bits)
	if err != nil {
		return 0, invalidHeader(name, value, "a whole number from 0 to "+strconv.FormatUint(1<<bits-1, 10))
	}
	return n, nil
}

// betweenFrames returns how many bytes at the start of b are heart-beats and the like.
func betweenFrames(b []byte) (n int) {
	for n < len(b) && (b[n] == '\n' || b[n] == '\r' || b[n] == 0) {
		n++
	}
	return n
}

// parseHead reads a command and its headers, and returns their length with the empty line
// after them, or 0 if that has yet to come.
func (f *frame) parseHead(b []byte, v version, limit int) (int, error) {
	f.command, f.headers = "", f.headers[:0]
	text := unsafe.String(unsafe.SliceData(b), min(len(b), limit))
	for at, lines := 0, 0; ; lines++ {
		line, _, ended := strings.Cut(text[at:], "\n")
		at += len(line) + 1
		line = strings.TrimSuffix(line, "\r")
		switch {
		case lines == 0:
			i := slices.IndexFunc(commands, func(c string) bool { return c == line || (!ended && strings.HasPrefix(c, line)) })
			if i < 0 {
				return 0, fatal("Bad command", "Could not interpret command %s", quoted(line))
			}
			f.command = commands[i]
		case strings.IndexByte(line, 0) >= 0:
			return 0, malformed("the frame ends before the empty line that follows its headers")
		case !ended:
		case line == "":
			return at, nil
		case lines > maxHeaders:
			return 0, tooLarge("the frame has more than %d headers", maxHeaders)
		default:
			if err := f.addHeader(line, v); err != nil {
				return 0, err
			}
		}
		if !ended && len(text) == limit {
			return 0, tooLarge("the frame's headers are longer than %d bytes", limit)
		}
		if !ended {
			return 0, nil
		}
	}
}

func (f *frame) addHeader(line string, v version) error {
	name, value, found := strings.Cut(line, ":")
	if !found {
		return malformed("the header %s has no colon", quoted(line))
	}
	if v == v10 {
		value = strings.TrimLeft(value, " ")
	} else if v != unagreed && strings.IndexByte(line, '\\') >= 0 {
		var nameOK, valueOK bool
		name, nameOK = unescape(name)
		value, valueOK = unescape(value)
		if !nameOK || !valueOK {
			return malformed(`the header %s has a backslash that is not part of \\, \c, \n or \r`, quoted(line))
		}
	}
	if _, repeated := f.get(name); !repeated { // the first counts
		f.headers = append(f.headers, header{name, value})
	}
	return nil
}

// parseBare reads a whole frame that has no use for a body. It returns 0 if it has not ended.
func (f *frame) parseBare(b []byte, head, limit int) (int, error) {
	if end := bytes.IndexByte(b[head:min(len(b), limit)], 0); end >= 0 {
		return head + end + 1, nil
	}
	if len(b) >= limit {
		return 0, tooLarge("the %s frame is longer than %d bytes", f.command, limit)
	}
	return 0, nil
}

func unescape(s string) (string, bool) {
	const escaped, meant = `\cnr`, "\\:\n\r"
	var b strings.Builder
	for {
		before, after, found := strings.Cut(s, `\`)
		b.WriteString(before)
		if !found {
			return b.String(), true
		}
		if after == "" || strings.IndexByte(escaped, after[0]) < 0 {
			return "", false
		}
		b.WriteByte(meant[strings.IndexByte(escaped, after[0])])
		s = after[1:]
	}
}

// appendHeader leaves out a header with a NUL, which no version can escape and at which
// clients end the frame.
func appendHeader(b []byte, v version, name, value string) []byte {
	if name == "" || strings.IndexByte(name, 0) >= 0 || strings.IndexByte(value, 0) >= 0 {
		return b
	}
	b = append(appendEscaped(b, v, name, true), ':')
	return append(appendEscaped(b, v, value, false), '\n')
}

// appendEscaped writes only the escapes that the version has. Version 1.0 has none, and
// gets those without which a sender could add headers of its own.
func appendEscaped(b []byte, v version, s string, isName bool) []byte {
	start := 0
	for i := range len(s) {
		var escape byte
		switch c := s[i]; {
		case c == '\n':
			escape = 'n'
		case c == '\r' && v != v11:
			escape = 'r'
		case c == ':' && (v != v10 || isName):
			escape = 'c'
		case c == '\\' && v != v10:
			escape = '\\'
		default:
			continue
		}
		b, start = append(append(b, s[start:i]...), '\\', escape), i+1
	}
	return append(b, s[start:]...)
}

// frameEnd has a line feed as RabbitMQ's has, for the clients that read by lines.
const frameEnd = "\x00\n"

// appendLength ends the headers of a frame with a body of the given size.
func appendLength(b []byte, size int) []byte {
	if size > 0 {
		b = append(strconv.AppendInt(append(b, "content-length:"...), int64(size), 10), '\n')
	}
	return append(b, '\n')
}

func appendReceipt(b []byte, v version, id string) []byte {
	return append(appendHeader(append(b, "RECEIPT\n"...), v, "receipt-id", id), "\n"+frameEnd...)
}
