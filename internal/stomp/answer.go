package stomp

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/reply"
)

// crowdedBytes of answers that wait make the reader stop until they have left.
const crowdedBytes = 256 << 10

// errRefused ends a connection, since no later receipt could stand for all before it.
var errRefused = reply.PreconditionFailed.Errorf("a queue is full, and has refused a message")

// answers is the RECEIPT and ERROR frames that wait. They leave in the order of the frames
// that they answer, so a receipt also stands for all that came before it.
type answers struct {
	// The reader's own.
	confirming bool   // since the first SEND that wanted a receipt
	published  uint64 // since then, outside transactions
	unsynced   bool   // an answer is held
	crowded    bool

	// Guarded by the connection's mutex.
	frames    []byte
	waiting   []answer
	confirmed uint64
	refused   bool // the publish after those; nothing later is answered
}

type answer struct {
	size int
	// after is the publish whose confirm it waits for.
	after uint64
	// held says that it waits for the reader to sync as well.
	held bool
	// ofSend says that it is the receipt of that very publish.
	ofSend bool
}

func (a *answers) tidy() {
	if len(a.waiting) == 0 {
		a.frames, a.waiting = nil, nil
	}
}

// startConfirms has publishes confirmed from now on. A client that never asks for a receipt
// has no commit started for it.
func (c *conn) startConfirms() error {
	c.answers.confirming, c.answers.unsynced = true, true
	return c.channel.SelectConfirms()
}

// answer adds the frame that encode appends. If held, it waits until all that the client
// has done is on disk.
func (c *conn) answer(held bool, encode func([]byte) []byte) { c.addAnswer(answer{held: held}, encode) }

func (c *conn) addAnswer(next answer, encode func([]byte) []byte) {
	a := &c.answers
	c.Mu.Lock()
	before := len(a.frames)
	a.frames = encode(a.frames)
	a.unsynced = a.unsynced || next.held
	next.size, next.after, next.held = len(a.frames)-before, a.published, a.unsynced
	a.waiting = append(a.waiting, next)
	a.crowded = len(a.frames) >= crowdedBytes || c.Out.Size() >= connection.BacklogBytes
	c.Mu.Unlock()
	if !next.held && !next.ofSend {
		c.WakeWriter()
	}
}

func (c *conn) answerOnceConfirmed(receipt []byte) {
	id := unsafe.String(unsafe.SliceData(receipt), len(receipt))
	c.addAnswer(answer{ofSend: true}, func(b []byte) []byte { return appendReceipt(b, c.version, id) })
}

// answerOnceSynced reports whether the frame wants a receipt.
func (c *conn) answerOnceSynced(f *frame) bool {
	id, wanted := f.get("receipt")
	if wanted {
		c.answer(true, func(b []byte) []byte { return appendReceipt(b, c.version, id) })
	}
	return wanted
}

// releaseAnswers ends a run of frames with the one sync that their answers need, if any.
func (c *conn) releaseAnswers() error {
	if a := &c.answers; !a.unsynced && !a.crowded {
		return nil
	}
	return c.sync()
}

// sync waits until all that the session has been given is on disk, and encodes the answers.
func (c *conn) sync() error {
	if err := c.Session.AwaitCommit(); err != nil {
		return err
	}
	c.Session.TidySoon()
	a := &c.answers
	c.Mu.Lock()
	for i := range a.waiting {
		a.waiting[i].held = false
	}
	a.unsynced, a.crowded = false, false
	c.encodeAnswers()
	refused := a.refused
	c.Mu.Unlock()
	c.WakeWriter()
	if refused {
		return errRefused
	}
	return nil
}

// encodeAnswers needs the mutex, like the functions below.
func (c *conn) encodeAnswers() {
	a := &c.answers
	due := c.Session.Answers()
	for _, confirm := range due {
		switch {
		case a.refused:
		case confirm.Nack:
			a.refused = true
			c.Close(errRefused)
		default:
			a.confirmed = confirm.UpTo
		}
	}
	clear(due)
	c.encodeConfirmed()
}

// refusal returns the ERROR for a refused publish, which names its receipt if it wanted one.
func (a *answers) refusal(v version) []byte {
	r := asRefusal(errRefused)
	if len(a.waiting) > 0 && a.waiting[0].ofSend && a.waiting[0].after == a.confirmed+1 {
		_, line, _ := strings.Cut(string(a.frames[:a.waiting[0].size]), "\n")
		r.extra, _, _ = strings.Cut(line, "\n")
		r.extra += "\n"
	}
	return r.append(nil, v)
}

func (c *conn) encodeConfirmed() {
	a := &c.answers
	n, size := 0, 0
	for ; n < len(a.waiting) && !a.waiting[n].held && a.waiting[n].after <= a.confirmed; n++ {
		c.appendFrame(a.frames[size : size+a.waiting[n].size])
		size += a.waiting[n].size
	}
	if n > 16 {
		c.Session.TidySoon()
	}
	if n > 0 {
		a.frames, a.waiting = slices.Delete(a.frames, 0, size), slices.Delete(a.waiting, 0, n)
	}
}
