package bench

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"time"
)

// A body starts with a stamp: the publisher (2 bytes), its sequence number from
// 0 (6 bytes), and the send time since the run began (8 bytes; 0 if unsampled).
const (
	stampSize    = 16
	sequenceBits = 48
)

func appendStamp(dst []byte, publisher int, sequence uint64, sent time.Duration) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(publisher)<<sequenceBits|sequence)
	return binary.BigEndian.AppendUint64(dst, uint64(sent))
}

// noise supplies the rest of each body: a slice of random bytes that follows
// from the stamp, so that a consumer can check it. The pool repeats only after
// more bytes than a broker's compressor sees at once.
type noise struct {
	pool []byte
	size uint64
}

const noisePeriod = 2 << 20

func newNoise(bodySize int) noise {
	n := noise{make([]byte, noisePeriod+bodySize), uint64(bodySize - stampSize)}
	_, _ = rand.Read(n.pool) // never fails
	return n
}

func (n noise) after(publisher int, sequence uint64) []byte {
	// An odd step visits every offset before it repeats one.
	at := (uint64(publisher)*1_299_709 + sequence*(n.size|1)) % noisePeriod
	return n.pool[at : at+n.size]
}

// checker verifies the bodies that one queue delivers, in pieces of any size.
// Since it demands exactly the next sequence number of each publisher, a loss,
// a repeat and a swap all show at once. A loss at the very end shows as a stall.
type checker struct {
	noise noise
	queue int
	next  []uint64 // by publisher
	step  uint64
	loose *looseOrder // takes the place of next, if not nil

	stamp   [stampSize]byte
	stamped int    // how much of the current body's stamp has arrived
	rest    []byte // what must follow it
}

func newChecker(w Workload, queue int, n noise) *checker {
	c := &checker{noise: n, queue: queue, next: make([]uint64, w.Publishers), step: uint64(w.targets()), loose: newLooseOrder(w)}
	for i := range c.next {
		c.next[i] = uint64(queue % w.targets())
	}
	return c
}

// add takes the next piece of a body, and reports whether it was the last.
func (c *checker) add(piece []byte) (complete bool, err error) {
	if c.stamped < stampSize {
		n := copy(c.stamp[c.stamped:], piece)
		piece, c.stamped = piece[n:], c.stamped+n
		if c.stamped < stampSize {
			return false, nil
		}
		publisher, sequence := c.identity()
		if c.loose != nil && publisher == 0 {
			if err := c.loose.add(sequence); err != nil {
				return false, err
			}
		} else if publisher >= len(c.next) || sequence != c.next[publisher] {
			return false, c.outOfTurn()
		}
		c.next[publisher] += c.step
		c.rest = c.noise.after(publisher, sequence)
	}
	if len(piece) > 0 && !bytes.HasPrefix(c.rest, piece) {
		publisher, sequence := c.identity()
		return false, fmt.Errorf("queue %d: message %d of publisher %d has a damaged body", c.queue, sequence, publisher)
	}
	c.rest = c.rest[len(piece):]
	if len(c.rest) > 0 {
		return false, nil
	}
	c.stamped = 0
	return true, nil
}

func (c *checker) identity() (publisher int, sequence uint64) {
	id := binary.BigEndian.Uint64(c.stamp[:])
	return int(id >> sequenceBits), id & (1<<sequenceBits - 1)
}

// sent returns the send time of the latest body, or 0 if it was not sampled.
func (c *checker) sent() time.Duration { return time.Duration(binary.BigEndian.Uint64(c.stamp[8:])) }

func (c *checker) outOfTurn() error {
	publisher, sequence := c.identity()
	if publisher >= len(c.next) {
		return fmt.Errorf("queue %d: got a message from unknown publisher %d", c.queue, publisher)
	}
	want, fault := c.next[publisher], "lost or reordered"
	if sequence%c.step != want%c.step {
		fault = "misrouted"
	} else if sequence < want {
		fault = "repeated"
	}
	return fmt.Errorf("queue %d: a message was %s: got number %d of publisher %d, want %d", c.queue, fault, sequence, publisher, want)
}
