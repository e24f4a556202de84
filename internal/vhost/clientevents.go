package vhost

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
)

// PID returns what stands for a connection, or with a number above 0 for one of its channels,
// where RabbitMQ's events and metrics have a process.
func PID(connection uint64, channel uint16) string {
	return fmt.Sprintf("<0.%d.%d>", connection, channel)
}

// hostTerm returns an address as Erlang writes it.
func hostTerm(addr netip.Addr) string {
	var parts []string
	for b := addr.Unmap().AsSlice(); len(b) > 0; {
		n, width := int(b[0]), 1
		if addr.Unmap().Is6() {
			n, width = n<<8|int(b[1]), 2
		}
		parts, b = append(parts, fmt.Sprint(n)), b[width:]
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func addressFields(prefix string, addr net.Addr) field.Table {
	tcp, ok := addr.(*net.TCPAddr)
	if !ok {
		return nil
	}
	return field.Table{textField(prefix+"host", hostTerm(tcp.AddrPort().Addr())), intField(prefix+"port", int64(tcp.Port))}
}

func protocolTerm(described string) string {
	if described == "AMQP 0-9-1" {
		return "{0,9,1}"
	}
	return described
}

// EmitLogin tells of an attempt to log in, which has failed unless err is nil.
func (r *Registry) EmitLogin(user, connection string, peer netip.Addr, err error) {
	key, headers := "user.authentication.success", field.Table{
		textField("name", user[:min(len(user), 255)]), textField("connection_name", connection),
		textField("connection_type", "network"), textField("peer_host", hostTerm(peer)),
	}
	if err != nil {
		text := err.Error()
		key, headers = "user.authentication.failure", append(headers, textField("error", text[:min(len(text), 1024)]))
	}
	r.emit(key, headers...)
}

// Opened follows Connect for a session that has a client. No lock is held.
func (a *Access) Opened() {
	d := a.client.Describe()
	a.protocol = protocolIndex(d.Protocol)
	if !a.watched() {
		return
	}
	headers := append(a.connectionFields(&d), byField(a.userName), textField("type", "network"),
		textField("protocol", protocolTerm(d.Protocol)), textField("auth_mechanism", d.Mechanism), flagField("ssl", d.TLS != nil),
		intField("channel_max", int64(d.ChannelMax)), intField("frame_max", int64(d.FrameMax)),
		intField("timeout", int64(d.Heartbeat.Seconds())), intField("connected_at", d.Since.UnixMilli()))
	headers = append(append(headers, addressFields("", d.Local)...), addressFields("peer_", d.Peer)...)
	a.registry.emit("connection.created", headers...)
}

func (a *Access) connectionFields(d *Description) field.Table {
	headers := field.Table{
		textField("name", a.clientName), textField("pid", PID(a.id, 0)), textField("node", a.registry.config.NodeName),
		textField("user", a.userName), textField("vhost", a.vhost.Name), termsField("client_properties", d.Properties),
	}
	name, _ := d.Properties.Get("connection_name")
	if text, given := name.AsString(); given {
		headers = append(headers, textField("user_provided_name", text[:min(len(text), 1024)]))
	}
	return headers
}

func (a *Access) emitClosed(d *Description) {
	if a.watched() {
		a.registry.emit("connection.closed", a.connectionFields(d)...)
	}
}

// These can be called by any goroutine, with any lock held.

// EmitChannel tells that a channel has been opened, or closed.
func (a *Access) EmitChannel(number uint16, open bool) {
	if !a.watched() {
		return
	}
	key := "channel.closed"
	if open {
		key = "channel.created"
	}
	a.emit(key, textField("pid", PID(a.id, number)), textField("connection", PID(a.id, 0)), textField("user", a.userName),
		textField("name", fmt.Sprintf("%s (%d)", a.clientName, number)), intField("number", int64(number)))
}

// EmitConsumer tells that a consumer has begun, or ended.
func (a *Access) EmitConsumer(c *queue.Consumer, begun bool) {
	if !a.watched() {
		return
	}
	headers := field.Table{textField("consumer_tag", c.Tag), textField("channel", PID(a.id, c.Channel)), textField("queue", publicName(c.Source()))}
	if !begun {
		a.emit("consumer.deleted", headers...)
		return
	}
	a.emit("consumer.created", append(headers, flagField("ack_required", !c.NoAck), flagField("exclusive", c.Exclusive),
		intField("prefetch_count", int64(c.Prefetch)), termsField("arguments", c.Arguments))...)
}

func (a *Access) emit(key string, headers ...field.Field) {
	a.registry.emit(key, append(headers, textField("vhost", a.vhost.Name), byField(a.userName))...)
}

func (a *Access) watched() bool { return a.registry.Watched() && !a.resuming.Load() }
