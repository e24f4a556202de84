package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/settmq/settmq/persistence"
)

const chunkBytes = 2 << 20

// sendSnapshot streams the store to a member, while commits go on.
func (c *Cluster) sendSnapshot(ctx context.Context, to, term uint64) (err error) {
	m, start, sent := c.locate(to), time.Now(), 0
	defer func() {
		if err != nil {
			c.complain("cannot send a snapshot", m.Name, err)
		}
	}()
	cn, _, err := c.dial(ctx, m.Address, hello{Purpose: forSnapshot, To: to, Term: term})
	if err != nil {
		return err
	}
	defer cn.release()
	c.log.Info().Str("member", m.Name).Msg("sending a snapshot")
	at, err := c.core.state.stream(chunkBytes, func(chunk []persistence.Write) error {
		if err := cn.queue(frameChunk, (&persistence.Commit{Writes: chunk}).AppendBinary); err != nil {
			return err
		}
		sent += len(cn.out)
		return cn.flush()
	})
	if err != nil {
		c.afterRead(err)
		return err
	}
	if err := cn.writeJSON(framePosition, at); err != nil {
		return err
	}
	if err := cn.readJSON(framePosition, new(position), frameTimeout); err != nil {
		return err
	}
	c.log.Info().Str("member", m.Name).Int("bytes", sent).Dur("took", time.Since(start)).Msg("sent a snapshot")
	return nil
}

func (c *Cluster) receiveSnapshot(cn *conn, h hello) error {
	var in *incoming
	ctx, cancel := context.WithTimeout(c.ctx, frameTimeout)
	defer cancel()
	err := c.await(ctx, func(k *core) (_ bool, err error) {
		in, err = k.beginSnapshot(h.Term)
		return in != nil, err
	})
	if err != nil {
		return err
	}
	defer c.do(func(k *core) error { k.abandonSnapshot(in); return nil }) //nolint:errcheck // a start sweeps too

	// A few chunks may wait for the disk, so that reading and writing overlap.
	room := make(chan struct{}, 4)
	for {
		kind, payload, err := cn.read(frameTimeout)
		if err != nil {
			return err
		}
		if kind == framePosition {
			var at position
			if err := json.Unmarshal(payload, &at); err != nil {
				return err
			}
			if err := c.do(func(k *core) error { return k.finishSnapshot(in, h.ID, h.Term, at) }); err != nil {
				return err
			}
			c.log.Info().Str("from", h.Name).Uint64("commit", at.Number).Msg("received a snapshot")
			return cn.writeJSON(framePosition, at)
		}
		var chunk persistence.Commit
		if err := chunk.UnmarshalBinary(payload); err != nil {
			return err
		}
		if len(chunk.Writes) == 0 {
			return fmt.Errorf("%s sent an empty chunk", h.Name)
		}
		select {
		case room <- struct{}{}:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
		if err := c.do(func(k *core) error { return k.receiveChunk(in, chunk.Writes, func() { <-room }) }); err != nil {
			return err
		}
	}
}
