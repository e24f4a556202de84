package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// This file is a run over STOMP 1.2, for a URL that begins with stomp or stomps. A receipt
// stands for a confirm. The queues are made by the subscriptions, and go when those end.

const stompGoodbye = "DISCONNECT\nreceipt:bye\n\n\x00"

func measureSTOMP(ctx context.Context, config Config, s subject, w Workload) (map[Phase]Result, error) {
	if w.AMQP10 || w.Route != RouteDefault || w.Phase != PhaseFlow || w.Quorum || w.Stream || w.History || w.ownHeader() != nil {
		return nil, errors.New("over STOMP a workload has classic queues, no exchange, and consumers from the start")
	}
	return measure(ctx, config, newTopology(s.endpoint, w), s.process)
}

func (c *conn) connectSTOMP(uri amqp.URI) error {
	defer c.setDeadline()()
	err := c.write(fmt.Appendf(nil, "CONNECT\naccept-version:1.2\nhost:%s\nlogin:%s\npasscode:%s\n\n\x00", uri.Vhost, uri.Username, uri.Password))
	for err == nil {
		var f stompFrame
		switch f, err = c.nextSTOMP(); {
		case err != nil:
		case f.head == nil:
			err = c.fill()
		case f.is("CONNECTED"):
			return nil
		default:
			err = f.unexpected()
		}
	}
	return err
}

// stompFrame's head is the command and the headers, each with its line feed. It is nil if
// no whole frame has been read.
type stompFrame struct{ head, body []byte }

func (f stompFrame) is(command string) bool {
	return len(f.head) > len(command) && string(f.head[:len(command)]) == command && f.head[len(command)] == '\n'
}

// header takes a name between a line feed and a colon.
func (f stompFrame) header(name string) []byte {
	_, rest, _ := bytes.Cut(f.head, []byte(name))
	value, _, _ := bytes.Cut(rest, []byte{'\n'})
	return value
}

func (f stompFrame) unexpected() error {
	switch {
	case f.is("ERROR"):
		return fmt.Errorf("the broker refused: %q %q", f.header("\nmessage:"), f.body)
	case f.is("RECEIPT") && string(f.header("\nreceipt-id:")) == "bye":
		return errClosed
	}
	return fmt.Errorf("the broker sent %.100q out of turn", f.head)
}

// nextSTOMP returns a frame that is valid until fill.
func (c *conn) nextSTOMP() (stompFrame, error) {
	c.unread = bytes.TrimLeft(c.unread, "\n")
	end := bytes.Index(c.unread, []byte("\n\n"))
	if end < 0 {
		return stompFrame{}, nil
	}
	f, rest, size := stompFrame{head: c.unread[:end+1]}, c.unread[end+2:], 0
	if length := f.header("\ncontent-length:"); length == nil {
		size = bytes.IndexByte(rest, 0)
	} else if n, err := strconv.ParseUint(string(length), 10, 30); err == nil {
		size = int(n)
	} else {
		return stompFrame{}, fmt.Errorf("the broker sent a content-length of %q", length)
	}
	if size < 0 || size >= len(rest) {
		return stompFrame{}, nil
	}
	f.body, c.unread = rest[:size], rest[size+1:]
	return f, nil
}

// stompTemplates returns a SEND for each target, up to the end of its last header. With
// confirms, that lacks its value.
func stompTemplates(t topology) (all []template) {
	w := t.workload
	for target := range w.targets() {
		frames := fmt.Appendf(nil, "SEND\ndestination:/amq/queue/%s\ncontent-length:%d", t.queue(target), w.BodySize)
		if w.Persistent {
			frames = append(frames, "\npersistent:true"...)
		}
		if w.Unconfirmed > 0 {
			frames = append(frames, "\nreceipt:"...)
		}
		all = append(all, template{frames: frames})
	}
	return all
}

func (p *publisher) appendSend(out []byte, sequence uint64, sent time.Duration) []byte {
	if p.run.Unconfirmed > 0 {
		out = strconv.AppendUint(out, sequence+1, 10)
	}
	out = appendStamp(append(out, "\n\n"...), p.id, sequence, sent)
	return append(append(out, p.run.noise.after(p.id, sequence)...), 0)
}

func (p *publisher) takeReceipts() (err error) {
	for err == nil {
		var f stompFrame
		if f, err = p.conn.nextSTOMP(); f.head == nil {
			break
		}
		id, notOurs := strconv.ParseUint(string(f.header("\nreceipt-id:")), 10, 64)
		if !f.is("RECEIPT") || notOurs != nil {
			return f.unexpected()
		}
		err = p.confirms.add(id, false, p.sent.Load())
	}
	p.countConfirms()
	return err
}

func (c *consumer) subscribeSTOMP() error {
	r, ack := c.run, "auto"
	if !r.AutoAck {
		ack = "client-individual\nprefetch-count:" + strconv.Itoa(r.Prefetch)
	}
	var out []byte
	for i, checker := range c.checkers {
		out = fmt.Appendf(out, "SUBSCRIBE\nid:%d\ndestination:/queue/%s\nauto-delete:true\nack:%s\nreceipt:subscribed\n\n\x00",
			i, r.topology.queue(checker.queue), ack)
	}
	return c.conn.write(out)
}

// takeMessages is takeFrames for STOMP.
func (c *consumer) takeMessages() (deliveries int64, err error) {
	now, measuring := time.Since(c.run.began), c.run.measuring.Load()
	for {
		f, err := c.conn.nextSTOMP()
		switch {
		case f.head == nil:
			return deliveries, err
		case f.is("RECEIPT") && string(f.header("\nreceipt-id:")) == "subscribed":
			c.noteAccepted()
			continue
		case !f.is("MESSAGE"):
			return 0, f.unexpected()
		}
		checker, err := c.checkerOf(f.header("\nsubscription:"))
		if err != nil {
			return 0, err
		}
		if err := c.takeBody(checker, f.body, now, measuring); err != nil {
			return 0, err
		}
		deliveries++
		if !c.run.AutoAck {
			c.acks = append(append(append(c.acks, "ACK\nid:"...), f.header("\nack:")...), "\n\n\x00"...)
		}
	}
}
