package bench

import (
	"fmt"
	"time"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire10"
)

func (r *run) dialPublisher10() (*conn, error) {
	return r.dial10(32<<10, wire10.Attach{
		Name: "publisher", SendMode: sendMode(r.Unconfirmed == 0), Source: wire10.Terminus{}.As(wire10.DescSource), Target: r.terminus(wire10.DescTarget),
	})
}

// appendBatch10 is appendBatch for AMQP 1.0. A message's delivery id is its sequence number.
func (p *publisher) appendBatch10(out []byte, limit uint64) []byte {
	r := p.run
	head := wire10.AppendDataHead(wire10.Header{Durable: message.Some(r.Persistent)}.Append(nil), r.BodySize)
	first, now := p.sent.Load(), max(time.Since(r.began), 1)
	sequence := first
	for ; sequence-first < limit && len(out) < writeSize; sequence++ {
		var sent time.Duration
		if sequence%r.sampleEvery == 0 {
			sent = now
		}
		b, mark := wire10.StartFrame(out, wire10.FrameAMQP, 0)
		b = wire10.Transfer{DeliveryID: message.Some(uint32(sequence)), Settled: r.Unconfirmed == 0}.Append(b)
		b = appendStamp(append(b, head...), p.id, sequence, sent)
		out = wire10.EndFrame(append(b, r.noise.after(p.id, sequence)...), mark, 0)
	}
	p.sent.Store(sequence)
	r.published.Add(int64(sequence - first))
	return out
}

// take10 takes in the outcomes and the credit that are buffered.
func (p *publisher) take10() error {
	defer p.countConfirms()
	for {
		v, _, err := p.conn.next10()
		switch {
		case err != nil || v.IsNull():
			return err
		case v.Descriptor() == wire10.DescFlow:
			err = p.takeFlow(v)
		case v.Descriptor() == wire10.DescDisposition:
			err = p.takeOutcome(v)
		}
		if err != nil {
			return err
		}
	}
}

// recent returns the sequence number that a count of 32 bits stands for.
func (p *publisher) recent(n uint32) uint64 {
	sent := p.sent.Load()
	return sent - uint64(uint32(sent)-n)
}

func (p *publisher) takeFlow(v wire10.Value) error {
	var f wire10.Flow
	if err := f.Decode(v); err != nil {
		return err
	}
	if f.Handle.Present {
		p.creditEnds = p.recent(f.DeliveryCount.Value) + uint64(f.LinkCredit.Value)
	}
	p.allowed.Store(min(p.creditEnds, p.recent(f.NextIncomingID.Value)+uint64(f.IncomingWindow)))
	return nil
}

func (p *publisher) takeOutcome(v wire10.Value) error {
	var d wire10.Disposition
	if err := d.Decode(v); err != nil {
		return err
	}
	first, last := p.recent(d.First), p.recent(d.Last)
	if outcome := d.State.Descriptor(); outcome != wire10.DescAccepted {
		return fmt.Errorf("publish %d was %v", first+1, outcome)
	}
	for sequence := first; sequence <= last; sequence++ {
		if err := p.confirms.add(sequence+1, false, p.sent.Load()); err != nil {
			return err
		}
	}
	return nil
}
