// Package mqtttest is a client for tests that have to choose every packet: it sends and
// acknowledges nothing by itself.
package mqtttest

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/settmq/settmq/internal/mqtt/packet"
)

// Patience is how long a packet may take on a busy machine.
const Patience = time.Minute

// Client is one connection. After its first error every call does nothing.
type Client struct {
	Socket  net.Conn
	Version packet.Version
	// Present and Code are what the CONNACK has said.
	Present bool
	Code    packet.Code
	Err     error

	fail func(error)
	in   *bufio.Reader
}

// Dial opens a socket. fail, if not nil, is told of the first error.
func Dial(address string, fail func(error)) *Client {
	socket, err := net.DialTimeout("tcp", address, Patience)
	c := Over(socket, fail)
	c.check(err)
	return c
}

// Over is Dial for a socket that is open.
func Over(socket net.Conn, fail func(error)) *Client {
	return &Client{Socket: socket, fail: fail, in: bufio.NewReaderSize(socket, 512)}
}

func (c *Client) check(err error) {
	if err != nil && c.Err == nil {
		c.Err = err
		if c.fail != nil {
			c.fail(err)
		}
	}
}

// Connect sends a CONNECT and reads the CONNACK.
func (c *Client) Connect(connect packet.Connect) *Client {
	c.Version = connect.Version
	c.Write(connect.Append(nil))
	if body := c.Expect(packet.TypeConnack).Body; len(body) >= 2 {
		c.Present, c.Code = body[0] == 1, packet.Code(body[1])
	}
	return c
}

// Write sends any bytes.
func (c *Client) Write(b []byte) {
	if c.Err == nil {
		_ = c.Socket.SetWriteDeadline(time.Now().Add(Patience)) // if it is closed, the write says so
		_, err := c.Socket.Write(b)
		c.check(err)
	}
}

// Packet is one that the broker has sent.
type Packet struct {
	packet.Header
	Body []byte
}

func (c *Client) read() (p Packet, err error) {
	_ = c.Socket.SetReadDeadline(time.Now().Add(Patience)) // if it is closed, the read says so
	for n := 2; p.Size == 0; n++ {
		start, err := c.in.Peek(n)
		if err == nil {
			p.Header, err = packet.ParseHeader(start)
		}
		if err != nil {
			return Packet{}, err
		}
	}
	whole := make([]byte, p.Size)
	if _, err = io.ReadFull(c.in, whole); err != nil {
		return Packet{}, err
	}
	p.Body = whole[p.Start:]
	return p, nil
}

// Next returns the next packet, which after an error has no type.
func (c *Client) Next() (p Packet) {
	if c.Err == nil {
		var err error
		p, err = c.read()
		c.check(err)
	}
	return p
}

// Expect is Next for a packet that has to be of one type.
func (c *Client) Expect(t packet.Type) Packet {
	p := c.Next()
	if p.Type != t {
		c.check(fmt.Errorf("got %v %.200q, want %v", p.Type, p.Body, t))
	}
	return p
}

// Rest returns the packets that come until the broker hangs up.
func (c *Client) Rest() (all []Packet) {
	for c.Err == nil {
		p, err := c.read()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.check(err)
		}
		if err != nil {
			break
		}
		all = append(all, p)
	}
	return all
}

// Message parses a PUBLISH.
func (c *Client) Message(p Packet) (m packet.Publish) {
	c.check(m.Parse(c.Version, p.Flags, p.Body))
	return m
}

// Receive returns the next packet, which is a PUBLISH.
func (c *Client) Receive() packet.Publish { return c.Message(c.Expect(packet.TypePublish)) }

// Ack parses an acknowledgement.
func (c *Client) Ack(p Packet) packet.Ack {
	a, err := packet.ParseAck(c.Version, p.Type, p.Body)
	c.check(err)
	return a
}

// ExpectAck reads one acknowledgement, and returns its code.
func (c *Client) ExpectAck(t packet.Type, id uint16) packet.Code {
	a := c.Ack(c.Expect(t))
	if a.ID != id {
		c.check(fmt.Errorf("got %v for packet %d, want %d", t, a.ID, id))
	}
	return a.Code
}

// SendAck sends one acknowledgement.
func (c *Client) SendAck(t packet.Type, id uint16) {
	c.Write(packet.Ack{Type: t, ID: id}.Append(nil, c.Version))
}

// Send sends a PUBLISH.
func (c *Client) Send(m packet.Publish) { c.Write(m.Append(nil, c.Version)) }

// Publish sends a message and goes through the steps of its QoS. It returns the broker's code.
func (c *Client) Publish(m packet.Publish) (code packet.Code) {
	m.ID = max(m.ID, 1)
	c.Send(m)
	switch m.QoS {
	case 0:
		c.Ping()
	case 1:
		code = c.ExpectAck(packet.TypePuback, m.ID)
	default:
		if code = c.ExpectAck(packet.TypePubrec, m.ID); !code.Failed() {
			c.SendAck(packet.TypePubrel, m.ID)
			c.ExpectAck(packet.TypePubcomp, m.ID)
		}
	}
	return code
}

// Subscribe returns the code that each subscription gets.
func (c *Client) Subscribe(subscriptions ...packet.Subscription) []byte {
	return c.change(packet.Subscribe{Type: packet.TypeSubscribe, ID: 1, Subscriptions: subscriptions})
}

// Unsubscribe returns the code, if the version has one.
func (c *Client) Unsubscribe(filter string) []byte {
	return c.change(packet.Subscribe{Type: packet.TypeUnsubscribe, ID: 1, Subscriptions: []packet.Subscription{{Filter: filter}}})
}

func (c *Client) change(s packet.Subscribe) (codes []byte) {
	c.Write(s.Append(nil, c.Version))
	body := c.Expect(s.Type + 1).Body
	if c.Err != nil {
		return nil
	}
	codes = body[2:]
	if c.Version == packet.V5 {
		length, n := binary.Uvarint(codes)
		codes = codes[n+int(length):]
	}
	return codes
}

// Ping returns once the broker has read all that was sent. The next packet has to be its answer.
func (c *Client) Ping() {
	c.Write(packet.AppendEmpty(nil, packet.TypePingreq))
	c.Expect(packet.TypePingresp)
}

// Disconnect says goodbye, and returns once the broker has let go of the session.
func (c *Client) Disconnect() {
	c.Write(new(packet.Disconnect).Append(nil, c.Version))
	c.Rest()
	c.Close()
}

// Cut ends the connection with no DISCONNECT, and returns once the broker has let go of the session.
func (c *Client) Cut() {
	if half, ok := c.Socket.(interface{ CloseWrite() error }); ok && c.Err == nil && half.CloseWrite() == nil {
		c.Rest()
	}
	c.Close()
}

// Close closes the socket.
func (c *Client) Close() {
	if c.Socket != nil {
		_ = c.Socket.Close() // it may be closed already
	}
}

// To returns a subscription with no option but its QoS.
func To(filter string, qos uint8) packet.Subscription {
	return packet.Subscription{Filter: filter, Options: packet.Options{QoS: qos}}
}
