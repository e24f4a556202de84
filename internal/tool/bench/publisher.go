package bench

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/wire"
)

// writeSize is the size at which a batch of publishes goes to the socket.
const writeSize = 128 << 10

// template is what a publish sends before its body bytes.
type template struct {
	frames []byte
	keyEnd int // the offset just past the routing key
	ownEnd int // the offset just past the value of Workload.ownHeader or the message_id, or 0
}

// templates returns one for each target, and how much body its frame takes.
func templates(t topology, frameMax int) (all []template, firstFrame int) {
	size := t.workload.BodySize
	firstFrame = min(size, frameMax-wire.FrameOverhead)
	for target := range t.workload.targets() {
		key, properties := t.address(target)
		frames := wire.AppendPublish(nil, channel, t.exchange(), key, false, false)
		keyEnd := len(frames) - 2 // the flags and the frame end follow
		frames = wire.AppendContentHeader(frames, channel, size, properties.Append(nil))
		ownEnd := 0
		if t.workload.ownHeader() != nil {
			ownEnd = len(frames) - 2 // the delivery mode and the frame end follow
		}
		if t.workload.History {
			ownEnd = len(frames) - 1 // the message_id is the last property
		}
		all = append(all, template{wire.AppendFrameHeader(frames, wire.FrameBody, channel, firstFrame), keyEnd, ownEnd})
	}
	return all, firstFrame
}

// publisher sends numbered messages on a connection of its own.
type publisher struct {
	run   *run
	id    int
	conn  *conn
	quota uint64
	// started is the origin of the pacing schedule.
	started time.Time
	// wake has a token when a confirm or a delivery may have made room.
	wake chan struct{}

	sent, confirmed atomic.Uint64
	// allowed is how many messages the broker's credit and window let it send in all.
	allowed atomic.Uint64

	// Owned by whoever calls receive.
	confirms   confirms
	creditEnds uint64
}

func (r *run) dialPublisher() (*conn, error) {
	if e := r.topology.endpoint; e.mqtt {
		return e.dialMQTT(r.ctx, 32<<10, "", false)
	}
	if r.AMQP10 {
		return r.dialPublisher10()
	}
	c, err := r.topology.endpoint.dial(r.ctx, 32<<10)
	if err == nil && r.Unconfirmed > 0 && !c.stomp {
		err = c.call(&wire.ConfirmSelect{})
	}
	return c, err
}

func (r *run) newPublisher(id int) (*publisher, error) {
	c, err := r.dialPublisher()
	p := &publisher{run: r, id: id, conn: c, quota: math.MaxUint64, wake: make(chan struct{}, 1)}
	if !r.AMQP10 {
		p.allowed.Store(math.MaxUint64)
	} else if err == nil {
		err = p.take10() // the credit may have come with the attach
	}
	if r.Count > 0 {
		p.quota = uint64((r.Count + r.Publishers - 1 - id) / r.Publishers)
	}
	return p, err
}

// readsInline says that the publisher reads the socket itself, whenever its
// confirms in flight reach the bound. That saves waking a goroutine for each
// confirm, but suits only a publisher that soon reaches the bound, and whose
// unread confirms fit a socket buffer.
func (p *publisher) readsInline() bool {
	return p.run.Unconfirmed > 0 && p.run.Unconfirmed <= 2000 && p.run.Rate == 0
}

// publish returns when the quota is sent or the run stops publishing, and every
// confirm is in.
func (p *publisher) publish() error {
	r := p.run
	var out []byte
	for p.sent.Load() < p.quota && r.publishing.Err() == nil {
		room := p.room()
		if room == 0 {
			if err := p.await(); err != nil {
				return err
			}
			continue
		}
		if r.Rate > 0 {
			room = min(room, p.pace())
		}
		out = p.appendBatch(out[:0], room)
		if p.conn.write(out) != nil {
			for { // the broker's reason, if it gave one, is on the reading side
				if err := p.await(); err != nil {
					return err
				}
			}
		}
	}
	for r.Unconfirmed > 0 && p.confirmed.Load() < p.sent.Load() {
		if err := p.await(); err != nil {
			return err
		}
	}
	return nil
}

// room returns how many messages may be sent now.
func (p *publisher) room() uint64 {
	r, sent := p.run, p.sent.Load()
	left := min(p.quota, max(p.allowed.Load(), sent)) - sent
	if r.Unconfirmed > 0 {
		return min(left, uint64(r.Unconfirmed)-(sent-p.confirmed.Load()))
	}
	return min(left, r.windowRoom())
}

// pace returns how many messages are due, after a short sleep if none is. The
// schedule is fixed from the start, so a late wake does not lower the rate.
func (p *publisher) pace() uint64 {
	r := p.run
	interval := float64(time.Second) / float64(r.Rate) // between any two messages
	next := (float64(p.sent.Load())*float64(r.Publishers) + float64(p.id)) * interval
	late := float64(time.Since(p.started)) - next
	if late < 0 {
		sleep(min(time.Duration(-late), 50*time.Millisecond))
		return 0
	}
	return 1 + uint64(late/interval)/uint64(r.Publishers)
}

// appendBatch appends up to limit messages, and counts them as sent.
func (p *publisher) appendBatch(out []byte, limit uint64) []byte {
	r := p.run
	if r.AMQP10 {
		return p.appendBatch10(out, limit)
	}
	first := p.sent.Load()
	now := max(time.Since(r.began), 1)
	target, untilSample := int(first%uint64(len(r.templates))), -first%r.sampleEvery
	sequence := first
	for ; sequence-first < limit && len(out) < writeSize; sequence++ {
		t := &r.templates[target]
		target++
		if target == len(r.templates) {
			target = 0
		}
		keyEnd := len(out) + t.keyEnd
		out = append(out, t.frames...)
		if r.UniqueKeys {
			var word [8]byte
			binary.BigEndian.PutUint64(word[:], r.keySalt+uint64(p.id)<<sequenceBits+sequence)
			hex.Encode(out[keyEnd-len(uniqueWord):], word[:])
		}
		var sent time.Duration
		if untilSample == 0 {
			sent, untilSample = now, r.sampleEvery
		}
		untilSample--
		if p.conn.mqtt {
			out = p.appendPayload(out, sequence, sent)
			continue
		}
		if p.conn.stomp {
			out = p.appendSend(out, sequence, sent)
			continue
		}
		if t.ownEnd > 0 {
			sent = max(sent, r.setOwnHeader(out[:len(out)-len(t.frames)+t.ownEnd], sequence, now))
		}
		rest, split := r.noise.after(p.id, sequence), r.firstFrame-stampSize
		out = append(append(appendStamp(out, p.id, sequence, sent), rest[:split]...), wire.FrameEnd)
		if split < len(rest) {
			out = wire.AppendBody(out, channel, rest[split:], p.conn.frameMax)
		}
	}
	p.sent.Store(sequence)
	r.published.Add(int64(sequence - first))
	return out
}

// await blocks until there may be more room.
func (p *publisher) await() error {
	if p.readsInline() {
		return p.receive()
	}
	select {
	case <-p.wake:
		return nil
	case <-p.run.ctx.Done():
		return p.run.ctx.Err()
	}
}

func (p *publisher) nudge() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// listen receives until the connection ends.
func (p *publisher) listen() error {
	for {
		if err := p.receive(); err != nil {
			return err
		}
		p.nudge()
	}
}

func (p *publisher) countConfirms() {
	count := p.confirms.count()
	p.run.confirmed.Add(int64(count - p.confirmed.Load()))
	p.confirmed.Store(count)
}

// receive reads from the socket once, and takes in the confirms.
func (p *publisher) receive() error {
	if err := p.conn.fill(); err != nil {
		return err
	}
	if p.run.AMQP10 {
		return p.take10()
	}
	if p.conn.mqtt {
		return p.takePubacks()
	}
	if p.conn.stomp {
		return p.takeReceipts()
	}
	for {
		f, ok, err := p.conn.next()
		if !ok {
			p.countConfirms()
			return err
		}
		if f.Type == wire.FrameHeartbeat {
			continue
		}
		if f.Type != wire.FrameMethod || wire.PeekMethodID(f.Payload) != wire.IDBasicAck || p.run.Unconfirmed == 0 {
			return unexpected(f)
		}
		tag, multiple, _, err := wire.ParseSettle(f.Payload)
		if err == nil {
			err = p.confirms.add(tag, multiple, p.sent.Load())
		}
		if err != nil {
			return err
		}
	}
}
