package differential

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire"
)

// tap is a socket that notes the methods which the broker sends, in their order.
// The client library hands them to several goroutines, and so hides that.
type tap struct {
	net.Conn
	unparsed []byte
	partial  map[uint16]*heard // methods whose content is not complete

	mu       sync.Mutex // guards the rest
	channels map[uint16][]heard
	opened   uint16 // the number of the latest channel
}

// heard is a method with any content.
type heard struct {
	wire.Method
	properties message.Properties
	body       string
	size       int
}

func newTap(socket net.Conn) *tap {
	return &tap{Conn: socket, partial: map[uint16]*heard{}, channels: map[uint16][]heard{}}
}

func (t *tap) Read(p []byte) (int, error) {
	n, readErr := t.Conn.Read(p)
	t.unparsed = append(t.unparsed, p[:n]...)
	for {
		f, size, err := wire.ParseFrame(t.unparsed, 1<<20)
		if err == nil && size == 0 {
			return n, readErr
		}
		if err == nil {
			err = t.note(f)
		}
		if err != nil {
			return 0, err
		}
		t.unparsed = t.unparsed[size:]
	}
}

func (t *tap) note(f wire.Frame) (err error) {
	h := t.partial[f.Channel]
	switch {
	case f.Type == wire.FrameHeartbeat:
		return nil
	case (f.Type == wire.FrameMethod) != (h == nil):
		return fmt.Errorf("a frame of type %d is out of turn on channel %d", f.Type, f.Channel)
	case f.Type == wire.FrameMethod:
		h = &heard{}
		h.Method, err = wire.DecodeMethod(f.Payload)
		switch h.Method.(type) {
		case *wire.BasicDeliver, *wire.BasicGetOk, *wire.BasicReturn:
			t.partial[f.Channel] = h
			return nil
		}
	case f.Type == wire.FrameHeader:
		_, size, properties, malformed := wire.ParseContentHeader(f.Payload)
		if malformed != nil {
			return malformed
		}
		h.size = int(size)
		h.properties, err = message.DecodeProperties(properties)
	default:
		h.body += string(f.Payload)
	}
	if err != nil || len(h.body) < h.size {
		return err
	}
	delete(t.partial, f.Channel)
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, ok := h.Method.(*wire.ChannelOpenOk); ok {
		t.opened, t.channels[f.Channel] = f.Channel, nil
	} else {
		t.channels[f.Channel] = append(t.channels[f.Channel], *h)
	}
	return nil
}

func (t *tap) latestChannel() uint16 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.opened
}

// take returns what a channel has heard since the last call.
func (t *tap) take(channel uint16) []heard {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.channels[channel]
	t.channels[channel] = nil
	return all
}

func (h heard) String() string {
	switch m := h.Method.(type) {
	case *wire.BasicDeliver:
		return fmt.Sprintf("%s gets %s tag=%d redelivered=%v %s", m.ConsumerTag, h.body, m.DeliveryTag, m.Redelivered, h.describe(m.Exchange, m.RoutingKey))
	case *wire.BasicGetOk:
		return fmt.Sprintf("got %s tag=%d redelivered=%v %s", h.body, m.DeliveryTag, m.Redelivered, h.describe(m.Exchange, m.RoutingKey))
	case *wire.BasicReturn:
		return fmt.Sprintf("returned %d %s %s", m.ReplyCode, h.body, h.describe(m.Exchange, m.RoutingKey))
	case *wire.BasicCancel:
		return m.ConsumerTag + " is cancelled"
	}
	return fmt.Sprint(h.ID())
}

func (h heard) describe(exchange, key string) string {
	p := &h.properties
	return fmt.Sprintf("exchange=%s key=%s mode=%d priority=%d expiration=%s %s",
		exchange, key, p.DeliveryMode.Value, p.Priority.Value, p.Expiration.Value, showField(field.Nested(p.Headers.Value)))
}

// showField prints a value with its type, a table in the order of its names, and a
// time only as whether it is about now.
func showField(v field.Value) string {
	var items []string
	if table, ok := v.AsTable(); ok {
		for _, f := range table {
			items = append(items, f.Name+":"+showField(f.Value))
		}
		slices.Sort(items)
		return "{" + strings.Join(items, " ") + "}"
	}
	if array, ok := v.AsArray(); ok {
		for _, item := range array {
			items = append(items, showField(item))
		}
		return "[" + strings.Join(items, " ") + "]"
	}
	if seconds, ok := v.AsTimestamp(); ok && time.Since(time.Unix(int64(seconds), 0)).Abs() < 30*time.Minute {
		return "now"
	}
	return fmt.Sprintf("%c(%v)", v.Kind(), v)
}
