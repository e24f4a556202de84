package cli

import (
	wire "encoding/binary"
	"fmt"
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// storeOffset does what a consumer of RabbitMQ's stream protocol does, and returns
// once the offset is in the stream.
func (m *migration) storeOffset(address, stream string, offset uint64) {
	conn, err := net.Dial("tcp", address)
	must(m.T, err)
	defer func() { _ = conn.Close() }()
	must(m.T, conn.SetDeadline(time.Now().Add(time.Minute)))
	send := func(command uint16, fields ...any) {
		frame := []byte{0, 0, 0, 0, byte(command >> 8), byte(command), 0, 1}
		for _, f := range fields {
			if text, ok := f.(string); ok {
				frame, f = wire.BigEndian.AppendUint16(frame, uint16(len(text))), []byte(text)
			}
			frame, err = wire.Append(frame, wire.BigEndian, f)
			must(m.T, err)
		}
		wire.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		_, err := conn.Write(frame)
		must(m.T, err)
	}
	receive := func() []byte {
		var size uint32
		must(m.T, wire.Read(conn, wire.BigEndian, &size))
		frame := make([]byte, size)
		_, err := io.ReadFull(conn, frame)
		must(m.T, err)
		return frame
	}
	const peerProperties, handshake, authenticate, tune, open, store, query, request = 0x11, 0x12, 0x13, 0x14, 0x15, 0x0a, 0x0b, uint32(1)
	login := []byte("\x00" + m.name + "\x00secret")
	send(peerProperties, request, uint32(0))
	receive()
	send(handshake, request)
	receive()
	send(authenticate, request, "PLAIN", uint32(len(login)), login)
	receive()
	receive() // the broker's tune
	send(tune, uint32(1<<20), uint32(0))
	send(open, request, m.name)
	receive()
	send(store, "reader", stream, offset)
	eventually(m.T, "the stored offset", func() bool {
		send(query, request, "reader", stream)
		answer := receive()
		return wire.BigEndian.Uint64(answer[len(answer)-8:]) == offset
	})
}

// Stored offsets take places in a stream, and RabbitMQ counts them as messages.
func TestMigrateCopiesAStreamWithStoredOffsets(t *testing.T) {
	m := newMigration(t)
	port, listens := m.ports["stream"]
	if !listens {
		t.Skip("needs a RabbitMQ with the stream plugin as the source; see scripts/with-rabbitmq")
	}
	uri, err := amqp.ParseURI(m.amqpThere)
	must(t, err)
	m.source("declare queue log --type stream")
	for part := range uint64(3) {
		m.fill("", "log", 100, amqp.Publishing{})
		m.storeOffset(net.JoinHostPort(uri.Host, strconv.Itoa(port)), "log", part+1)
	}
	eventually(t, "the count with offsets", func() bool { return m.depth(m.there, "log") > 300 })
	for _, moved := range []int{300, 0} {
		m.to.has(m.to.run(m.words()), fmt.Sprint("log ", moved, " 0 a stream is copied"))
	}
	m.counts("log", m.read("log", 300)[200:], 0, 100)
}
