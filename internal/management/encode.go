package management

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"
)

const (
	// flushBytes is how much of an answer is gathered for one write.
	flushBytes = 32 << 10
	// pieceBytes is how much of a long text is escaped at a time. It is a multiple
	// of three, so that pieces of base64 have no padding.
	pieceBytes = 3 << 10
)

// output is an answer on its way out, of which it keeps only the last part.
type output struct {
	to      io.Writer
	b       []byte
	started bool  // something has been written, so the status is settled
	err     error // the first; nothing is written after it
}

func (o *output) text(s string) { o.b = append(o.b, s...) }

// more writes what has gathered if that is enough, and reports whether to go on.
func (o *output) more() bool {
	if len(o.b) >= flushBytes {
		o.flush()
	}
	return o.err == nil
}

func (o *output) flush() {
	if o.err == nil {
		_, o.err = o.to.Write(o.b)
	}
	o.b, o.started = o.b[:0], true
}

// finish breaks the connection if the answer is not whole, so that it cannot be
// taken for a whole one.
func (o *output) finish() {
	o.flush()
	if o.err != nil {
		panic(http.ErrAbortHandler)
	}
}

// value is anything that JSON can show: what encoding/json takes, and the types
// below, which let a large answer be made while it is written.
type value = any

// lazy is a member that costs something, and is worked out only if it is shown
// or sorted by.
type lazy func() value

// computed is an object that works out each member when it is asked for.
type computed interface {
	member(name string) (value, bool)
	members(yield func(string, value) bool)
}

// objects is an array whose items are made one at a time.
type objects = iter.Seq[object]

// textBytes and base64Bytes are strings that are not copied first.
type (
	textBytes   []byte
	base64Bytes []byte
)

// encoder writes JSON in constant memory, which encoding/json cannot.
type encoder struct {
	output
	// spans says which rates come with samples.
	spans spans
}

func newEncoder(w http.ResponseWriter) *encoder {
	w.Header().Set("Content-Type", "application/json")
	return &encoder{output: output{to: w}}
}

func (r *request) newEncoder() *encoder {
	e := newEncoder(r.w)
	e.spans = r.spans
	return e
}

// answer writes a whole answer.
func (e *encoder) answer(v value) {
	e.value(v)
	e.text("\n")
	e.finish()
}

func (e *encoder) value(v value) {
	switch v := v.(type) {
	case nil:
		e.text("null")
	case bool:
		e.b = strconv.AppendBool(e.b, v)
	case int:
		e.b = strconv.AppendInt(e.b, int64(v), 10)
	case int64:
		e.b = strconv.AppendInt(e.b, v, 10)
	case float64:
		e.float(v)
	case string:
		encodeText(e, v)
	case textBytes:
		encodeText(e, []byte(v))
	case base64Bytes:
		e.base64(v)
	case lazy:
		e.value(v())
	case rate:
		e.text(`{"rate":`)
		e.float(float64(v))
		e.text("}")
	case change:
		e.value(v.shown(e.spans))
	case computed:
		e.object(v.members)
	case object:
		e.sorted(v)
	case []object:
		encodeArray(e, slices.Values(v))
	case objects:
		encodeArray(e, v)
	default:
		e.marshal(v)
	}
}

func (e *encoder) marshal(v value) {
	encoded, err := json.Marshal(v)
	e.b = append(e.b, encoded...)
	if e.err == nil {
		e.err = err
	}
}

// float writes a finite number with its point, so that no client takes it for an integer.
func (e *encoder) float(f float64) {
	start := len(e.b)
	e.b = strconv.AppendFloat(e.b, f, 'f', -1, 64)
	if !slices.Contains(e.b[start:], '.') {
		e.text(".0")
	}
}

func (e *encoder) sorted(o object) {
	names := slices.AppendSeq(make([]string, 0, len(o)), maps.Keys(o))
	slices.Sort(names)
	e.object(func(yield func(string, value) bool) {
		for _, name := range names {
			if !yield(name, o[name]) {
				return
			}
		}
	})
}

func (e *encoder) object(members iter.Seq2[string, value]) {
	e.text("{")
	separator := ""
	for name, v := range members {
		e.text(separator)
		encodeText(e, name)
		e.text(":")
		e.value(v)
		separator = ","
		if !e.more() {
			break
		}
	}
	e.text("}")
}

func encodeArray[T value](e *encoder, items iter.Seq[T]) {
	e.text("[")
	encodeItems(e, items)
	e.text("]")
}

func encodeItems[T value](e *encoder, items iter.Seq[T]) {
	separator := ""
	for item := range items {
		e.text(separator)
		e.value(item)
		separator = ","
		if !e.more() {
			break
		}
	}
}

func encodeText[T string | []byte](e *encoder, text T) {
	e.text(`"`)
	for len(text) > 0 && e.more() {
		n := min(len(text), pieceBytes)
		for back := 0; back < utf8.UTFMax && n < len(text); back++ {
			if utf8.RuneStart(text[n-back]) {
				n -= back
				break
			}
		}
		if needsEscape(text[:n]) {
			quoted, _ := json.Marshal(string(text[:n])) // a string always encodes
			e.b = append(e.b, quoted[1:len(quoted)-1]...)
		} else {
			e.b = append(e.b, text[:n]...)
		}
		text = text[n:]
	}
	e.text(`"`)
}

func needsEscape[T string | []byte](text T) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return true
		}
	}
	return false
}

func (e *encoder) base64(data []byte) {
	e.text(`"`)
	for piece := range slices.Chunk(data, pieceBytes) {
		e.b = base64.StdEncoding.AppendEncode(e.b, piece)
		if !e.more() {
			break
		}
	}
	e.text(`"`)
}

func writeJSON(w http.ResponseWriter, status int, body value) {
	e := newEncoder(w)
	w.WriteHeader(status)
	e.answer(body)
}
