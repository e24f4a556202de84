package history

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/persistence"
)

const (
	// pageOverhead is what a page counts for beyond its records.
	pageOverhead    = 64
	pageHeaderBound = 4 * binary.MaxVarintLen64
	// bodyChunkBytes is the size of the pieces of a large message.
	bodyChunkBytes = 512 << 10
)

// page is a run of records in the order of their events.
type page struct {
	number uint64
	// offset is the size of all the pages that the history has had before this one.
	offset int64
	lastAt clock.Time
	// newestSeq is the highest sequence number that has come into use in this page.
	newestSeq  uint64
	largeBytes int64
	records    []byte
}

func (p *page) size() int64 { return pageOverhead + int64(len(p.records)) + p.largeBytes }

func (p *page) end() int64 { return p.offset + p.size() }

func (p *page) bodyChunks() int { return int((p.largeBytes + bodyChunkBytes - 1) / bodyChunkBytes) }

func (p *page) append(b []byte) []byte {
	return append(appendNumbers(b, uint64(p.offset), uint64(p.lastAt), p.newestSeq, uint64(p.largeBytes)), p.records...)
}

func decodePage(number uint64, value []byte) (*page, error) {
	d := decoder{rest: value}
	p := &page{number: number, offset: int64(d.number()), lastAt: clock.Time(d.number()), newestSeq: d.number()}
	p.largeBytes = int64(min(d.number(), math.MaxUint32))
	p.records = d.rest
	return p, d.err()
}

func readPage(store persistence.Store, id, number uint64) (*page, error) {
	value, err := read(store, pageKey(id, number))
	if err != nil {
		return nil, err
	}
	return decodePage(number, value)
}

func putPage(batch *commit.Batch, id uint64, p *page, large message.Message) {
	key := pageKey(id, p.number)
	batch.Put(persistence.Replicated, key, commit.Seal(key, p.append(batch.Buffer(pageHeaderBound+len(p.records)+commit.SealBytes))))
	for i, rest := 0, large.Bytes(); len(rest) > 0; i++ {
		n, key := min(len(rest), bodyChunkBytes), partKey(id, partBody, p.number, i)
		batch.Put(persistence.Replicated, key, commit.Seal(key, append(batch.Buffer(n+commit.SealBytes), rest[:n]...)))
		rest = rest[n:]
	}
}

func readLarge(store persistence.Store, id uint64, p *page) (message.Message, error) {
	var whole []byte
	for i := range p.bodyChunks() {
		chunk, err := read(store, partKey(id, partBody, p.number, i))
		if err != nil {
			return message.Message{}, err
		}
		if whole == nil {
			whole = make([]byte, 0, p.largeBytes)
		}
		whole = append(whole, chunk...)
	}
	return message.FromBytes(whole)
}

// position orders the records of one history.
type position struct {
	page  uint64
	index int
}

func (p position) before(q position) bool {
	return p.page < q.page || (p.page == q.page && p.index < q.index)
}

// record is an event as a page has it. Its slices are parts of the page, still encoded.
type record struct {
	position
	kind      Kind
	flags     uint64
	at        clock.Time
	seq, next uint64
	bodySize  uint64

	actor, detail, route, keys, inline []byte
}

func (r *record) has(flag uint64) bool { return r.flags&flag != 0 }

// each visits the records until visit returns false. It uses one record for all.
func (p *page) each(visit func(*record) bool) error {
	d, r := decoder{rest: p.records}, record{position: position{page: p.number}}
	var actors [][]byte
	for ; len(d.rest) > 0; r.index++ {
		r.kind, r.flags = Kind(d.number()), d.number()
		r.at += clock.Time(d.number())
		step := d.number()
		r.seq += step>>1 ^ -(step & 1)
		r.next, r.detail, r.keys, r.inline = 0, nil, nil, nil
		if r.has(flagActor) {
			r.actor, actors = decodeActor(&d, actors)
		}
		if r.has(flagDetail) {
			r.next = d.number()
			from := d.rest
			d.number()
			d.bytes()
			d.texts(d.count())
			r.detail = from[:len(from)-len(d.rest)]
		}
		if r.has(flagRoute) {
			r.route = d.texts(2)
		}
		if r.has(flagDescribed) {
			r.bodySize = d.number()
			from := d.rest
			walkKeys(&d, nil)
			r.keys = from[:len(from)-len(d.rest)]
		}
		if r.has(flagInline) {
			r.inline = d.bytes()
		}
		if d.bad || r.flags&^flagsKnown != 0 {
			return errMalformed
		}
		if !visit(&r) {
			break
		}
	}
	return nil
}

func decodeActor(d *decoder, known [][]byte) (actor []byte, all [][]byte) {
	n := d.number()
	if n == uint64(len(known))+1 {
		known = append(known, d.texts(3))
	}
	if n > uint64(len(known)) {
		d.fail()
	} else if n > 0 {
		actor = known[n-1]
	}
	return actor, known
}

// walkKeys reads a list of keys. visit may be nil, and gets a name only for a source
// that is not among keyNames.
func walkKeys(d *decoder, visit func(source int, name, value []byte)) {
	for range d.count() {
		var name []byte
		source := int(min(d.number(), uint64(len(keyNames))))
		if source == len(keyNames) {
			name = d.bytes()
		}
		if value := d.bytes(); visit != nil {
			visit(source, name, value)
		}
	}
}

func (r *record) eachKey(visit func(source int, name, value []byte)) {
	if r.keys != nil {
		walkKeys(&decoder{rest: r.keys}, visit)
	}
}

// describes reports whether the record has a description with the key, or any for "".
func (r *record) describes(key string) bool {
	found := key == "" && r.has(flagDescribed)
	r.eachKey(func(_ int, _, value []byte) { found = found || string(value) == key })
	return found
}

func (r *record) event() Event {
	e := Event{Kind: r.kind, Final: r.has(flagFinal), Seq: r.seq, At: r.at, Next: r.next}
	if r.actor != nil {
		d := decoder{rest: r.actor}
		e.By = &Actor{User: d.text(), Connection: d.text(), Consumer: d.text()}
	}
	if r.detail != nil {
		d := decoder{rest: r.detail}
		e.Due, e.Reason = clock.Time(d.number()), d.text()
		for range d.count() {
			e.Queues = append(e.Queues, d.text())
		}
	}
	return e
}

// body returns the message that the record, which is in p, has kept.
func (r *record) body(store persistence.Store, id uint64, p *page) (message.Message, error) {
	if r.has(flagLarge) {
		return readLarge(store, id, p)
	}
	return message.FromBytes(bytes.Clone(r.inline))
}
