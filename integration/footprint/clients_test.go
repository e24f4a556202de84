package footprint

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/oauth/oauthtest"
	"github.com/settmq/settmq/internal/wire10"
)

// bodyBytes fills several records of TLS, and makes a connection take its largest buffer.
const bodyBytes = 50_000

// clients reach a broker in memory on all its ports. It has the queues classic and stream.
type clients struct {
	*broker
	tls     *tls.Config
	addrs   map[string]string // by the name that a port's flag begins with
	conn    *amqp.Connection
	channel *amqp.Channel
	session net.Conn // of AMQP 1.0, once attach has needed it
	links   uint32
}

func newClients(t *testing.T) *clients {
	c := &clients{broker: newBroker(t), addrs: map[string]string{}}
	key := oauthtest.NewKey(t)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	file := filepath.Join(t.TempDir(), "tls.pem")
	check(os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})...), 0o600))
	c.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	c.tls.RootCAs.AddCert(must(x509.ParseCertificate(certificate)))

	ports := []string{"amqps", "mqtt", "mqtts", "web-mqtt", "web-mqtts", "stomp", "stomps", "web-stomp", "web-stomps"}
	c.dir, c.flags = "", []string{"--in-memory", "--control-dir", "off", "--pprof", "--tls-cert", file, "--tls-key", file}
	for _, port := range ports {
		c.flags = append(c.flags, "--"+port+"-addr", "127.0.0.1:0")
	}
	next := c.launch()
	c.url = next()
	c.addrs["amqp"], c.addrs["amqps"] = must(url.Parse(c.url)).Host, must(url.Parse(next())).Host
	c.http = next()
	for _, port := range []string{"mqtt", "mqtts", "stomp", "stomps", "web-mqtt", "web-mqtts", "web-stomp", "web-stomps"} {
		c.addrs[port] = next()
	}

	c.conn = c.amqp("amqp")
	c.channel = must(c.conn.Channel())
	check(c.channel.Qos(10, 0, false))
	for _, kind := range []string{"classic", "stream"} {
		must(c.channel.QueueDeclare(kind, true, false, false, false, amqp.Table{"x-queue-type": kind}))
	}
	return c
}

func (c *clients) dial(port string) (socket net.Conn) {
	address, secure := c.addrs[port], strings.HasSuffix(port, "s")
	switch {
	case strings.HasPrefix(port, "web-"):
		options := websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: c.tls}}, Subprotocols: []string{"mqtt", "v12.stomp"}}
		scheme := "ws://"
		if secure {
			scheme = "wss://"
		}
		ws, _, err := websocket.Dial(context.Background(), scheme+address+"/ws", &options) //nolint:bodyclose // the library does
		check(err)
		c.b.Cleanup(func() { _ = ws.CloseNow() }) // it may be closed
		kind := websocket.MessageText
		if strings.Contains(port, "mqtt") {
			kind = websocket.MessageBinary
		}
		return websocket.NetConn(context.Background(), ws, kind)
	case secure:
		socket = must(tls.Dial("tcp", address, c.tls))
	default:
		socket = must(net.Dial("tcp", address))
	}
	c.b.Cleanup(func() { _ = socket.Close() }) // it may be closed
	return socket
}

func (c *clients) amqp(port string) *amqp.Connection {
	return must(amqp.Open(c.dial(port), amqp.Config{Vhost: "/", SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}}))
}

// use opens a channel, and passes a message through it.
func (c *clients) use(conn *amqp.Connection) {
	ch := must(conn.Channel())
	check(ch.Confirm(false))
	must(ch.PublishWithDeferredConfirm("", "classic", false, false, amqp.Publishing{Body: make([]byte, bodyBytes)})).Wait()
	d, _, err := ch.Get("classic", false)
	check(err)
	check(d.Ack(false))
	check(ch.Qos(1, 0, false))
}

func (c *clients) publish(exchange, key string, mode uint8, priority int) {
	id := rand.Text()
	check(c.channel.Publish(exchange, key, false, false, amqp.Publishing{
		DeliveryMode: mode, Priority: uint8(priority), MessageId: id, Headers: amqp.Table{"key": id, "x-deduplication-header": id, "x-delay": 1},
	}))
}

// take gets a message and acknowledges it, and reports whether there are more.
func (c *clients) take(queue string) bool {
	for {
		d, ok, err := c.channel.Get(queue, false)
		check(err)
		if ok { // or else it waits for its commit
			check(d.Ack(false))
			return d.MessageCount > 0
		}
	}
}

// sync returns once all that the channel has asked for is stored.
func (c *clients) sync() {
	must(c.channel.QueueDeclare(rand.Text(), true, false, false, false, nil))
}

func (c *clients) mqtt(port, id string, clean bool) *mqtttest.Client {
	client := mqtttest.Over(c.dial(port), check).Connect(packet.Connect{Version: packet.V311, ClientID: id, CleanStart: clean, KeepAlive: 600})
	if !clean {
		client.Subscribe(mqtttest.To("devices/"+id, 1))
	}
	client.Publish(packet.Publish{Topic: "readings/" + id, QoS: 1, Payload: make([]byte, bodyBytes)})
	return client
}

func (c *clients) stomp(port string) {
	socket := c.dial(port)
	answers := bufio.NewReader(socket)
	for _, step := range [][2]string{
		{"CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest\n\n\x00", "CONNECTED"},
		{"SEND\ndestination:/topic/readings\nreceipt:1\n\n" + strings.Repeat("a", bodyBytes) + "\x00", "RECEIPT"},
	} {
		must(io.WriteString(socket, step[0]))
		if answer := must(answers.ReadString(0)); !strings.Contains(answer, step[1]) {
			c.b.Fatalf("got %q, want %s", answer, step[1])
		}
	}
}

// amqp10 returns a connection of AMQP 1.0 on which a session has begun.
func (c *clients) amqp10(port string) net.Conn {
	socket := c.dial(port)
	b := wire10.AppendFrame([]byte(wire10.SASLHeader), wire10.FrameSASL, 0, wire10.SASLInit{Mechanism: "ANONYMOUS"})
	b = wire10.AppendFrame(append(b, wire10.ProtocolHeader...), wire10.FrameAMQP, 0, wire10.Open{MaxFrameSize: 1 << 16, ChannelMax: 9})
	must(socket.Write(wire10.AppendFrame(b, wire10.FrameAMQP, 0, wire10.Begin{IncomingWindow: 100, HandleMax: 1 << 16})))
	await(socket, wire10.DescBegin)
	return socket
}

// attach adds a link for publishing. A session takes only so many.
func (c *clients) attach(name string) {
	const perSession = 250
	if c.links%perSession == 0 {
		c.session = c.amqp10("amqp")
	}
	target := wire10.Terminus{Address: message.Some("/queues/classic")}.As(wire10.DescTarget)
	must(c.session.Write(wire10.AppendFrame(nil, wire10.FrameAMQP, 0, wire10.Attach{Name: name, Handle: c.links % perSession, Target: target})))
	await(c.session, wire10.DescFlow)
	c.links++
}

// await reads frames of AMQP 1.0 up to one of the given kind.
func await(socket net.Conn, kind wire10.Descriptor) {
	for {
		var head [8]byte
		must(io.ReadFull(socket, head[:]))
		if string(head[:4]) == "AMQP" {
			continue
		}
		body := make([]byte, int(binary.BigEndian.Uint32(head[:]))-len(head))
		must(io.ReadFull(socket, body))
		if v, _, err := wire10.Cut(body); err == nil && v.Descriptor() == kind {
			return
		}
	}
}
