package stomp

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil { // the tests mostly wait on sockets
		panic(err)
	}
	m.Run()
}

func external() bool { return os.Getenv("STOMP_ADDR") != "" }

// ours marks a test of something only settmq does, or does differently.
func ours(t *testing.T, reason string) {
	t.Helper()
	if external() {
		t.Skip("settmq only: " + reason)
	}
}

// env is one test's broker.
type env struct {
	*testing.T
	server                *brokertest.Server // nil with STOMP_ADDR
	addr, webURL, amqpURL string
	web                   bool // whether clients use the WebSocket
	channel               *amqp.Channel
}

func start(t *testing.T) *env {
	t.Parallel()
	if external() {
		return &env{T: t, addr: os.Getenv("STOMP_ADDR"), webURL: os.Getenv("WEB_STOMP_URL"), amqpURL: os.Getenv("AMQP_URL")}
	}
	s := brokertest.New(t)
	return &env{T: t, server: s, addr: s.STOMPAddr(), webURL: s.WebSTOMPURL(), amqpURL: s.URL()}
}

// eachTransport runs a test over TCP, and again over WebSocket.
func eachTransport(t *testing.T, test func(e *env)) {
	t.Parallel()
	for _, transport := range []string{"tcp", "websocket"} {
		t.Run(transport, func(t *testing.T) {
			e := start(t)
			e.web = transport == "websocket"
			test(e)
		})
	}
}

func (e *env) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e *env) equal(what string, got, want any) {
	e.Helper()
	if !reflect.DeepEqual(got, want) {
		e.Fatalf("%s:\n got %.2000q\nwant %.2000q", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func (e *env) eventually(what string, holds func() bool) {
	e.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.Fatal("timed out waiting until " + what)
		}
	}
}

// amqp returns an open AMQP channel.
func (e *env) amqp() *amqp.Channel {
	e.Helper()
	if e.channel == nil || e.channel.IsClosed() {
		conn, err := amqp.Dial(e.amqpURL)
		e.must(err)
		e.Cleanup(func() { _ = conn.Close() })
		e.channel, err = conn.Channel()
		e.must(err)
	}
	return e.channel
}

// name returns a name that nobody has used.
func (e *env) name() string { return e.own("stomp-" + rand.Text()[:12]) }

// own has the named queue or exchange deleted after the test.
func (e *env) own(name string) string {
	if external() {
		e.Cleanup(func() {
			conn, err := amqp.Dial(e.amqpURL)
			e.must(err)
			defer func() { _ = conn.Close() }()
			if ch, err := conn.Channel(); err == nil {
				_, _ = ch.QueueDelete(name, false, false, false)
				_ = ch.ExchangeDelete(name, false, false)
			}
		})
	}
	return name
}

func (e *env) declare(arguments amqp.Table) string {
	e.Helper()
	q, err := e.amqp().QueueDeclare(e.name(), true, false, false, false, arguments)
	e.must(err)
	return q.Name
}

// depth returns how many messages are ready in a queue, or -1 if there is none.
func (e *env) depth(queue string) int {
	q, err := e.amqp().QueueDeclarePassive(queue, false, false, false, false, nil)
	if err != nil {
		e.channel = nil
		return -1
	}
	return q.Messages
}

func (e *env) awaitDepth(queue string, want int) {
	e.Helper()
	e.eventually(fmt.Sprintf("%s holds %d", queue, want), func() bool { return e.depth(queue) == want })
}

func (e *env) get(queue string) (d amqp.Delivery) {
	e.Helper()
	e.eventually("a message is in "+queue, func() (ok bool) {
		var err error
		d, ok, err = e.amqp().Get(queue, true)
		e.must(err)
		return ok
	})
	return d
}

// frame has its headers as they were on the wire, with any escapes.
type frame struct {
	command, body string
	headers       map[string]string
}

// client is written by the specification, and shares no code with the broker.
type client struct {
	*env
	socket   net.Conn
	in       *bufio.Reader
	early    []frame // messages that came while a receipt was awaited
	receipts int
}

func (e *env) dial() *client {
	e.Helper()
	var socket net.Conn
	var err error
	if e.web {
		socket = asConn(e.dialWeb(nil))
	} else {
		socket, err = net.Dial("tcp", e.addr)
		e.must(err)
	}
	return e.over(socket)
}

func (e *env) over(socket net.Conn) *client {
	e.Cleanup(func() { _ = socket.Close() })
	return &client{env: e, socket: socket, in: bufio.NewReader(socket)}
}

func (e *env) dialWeb(options *websocket.DialOptions) *websocket.Conn {
	e.Helper()
	ws, _, err := websocket.Dial(e.Context(), e.webURL, options)
	e.must(err)
	ws.SetReadLimit(-1)
	e.Cleanup(func() { _ = ws.CloseNow() })
	return ws
}

// webConn writes binary messages, and reads those of either kind.
type webConn struct {
	net.Conn
	ws   *websocket.Conn
	left []byte
}

func asConn(ws *websocket.Conn) net.Conn {
	return &webConn{Conn: websocket.NetConn(context.Background(), ws, websocket.MessageBinary), ws: ws}
}

func (c *webConn) Read(b []byte) (n int, err error) {
	if len(c.left) == 0 {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if _, c.left, err = c.ws.Read(ctx); err != nil {
			return 0, err
		}
	}
	n = copy(b, c.left)
	c.left = c.left[n:]
	return n, nil
}

func (c *webConn) Close() error { return c.ws.CloseNow() }

// connect logs in as guest, with version 1.2 unless the headers say otherwise.
func (e *env) connect(headers ...string) *client {
	e.Helper()
	c := e.dial()
	c.write("CONNECT", "", append(headers, "accept-version:1.2", "login:guest", "passcode:guest")...)
	c.expect("CONNECTED")
	return c
}

func encode(command, body string, headers ...string) string {
	return strings.Join(slices.Concat([]string{command}, headers, []string{"", body + "\x00"}), "\n")
}

func (c *client) raw(text string) {
	c.Helper()
	_, err := io.WriteString(c.socket, text)
	c.must(err)
}

func (c *client) write(command, body string, headers ...string) {
	c.Helper()
	c.raw(encode(command, body, headers...))
}

// call writes a frame, and waits for its receipt.
func (c *client) call(command, body string, headers ...string) {
	c.Helper()
	c.receipts++
	id := "r" + strconv.Itoa(c.receipts)
	c.write(command, body, append(headers, "receipt:"+id)...)
	for {
		f, err := c.read()
		c.must(err)
		if f.command != "MESSAGE" {
			c.equal("the answer to "+command, f, frame{"RECEIPT", "", map[string]string{"receipt-id": id}})
			return
		}
		c.early = append(c.early, f)
	}
}

func (c *client) send(destination string, bodies ...string) {
	c.Helper()
	for _, body := range bodies {
		c.call("SEND", body, "destination:"+destination)
	}
}

func (c *client) subscribe(id, destination string, headers ...string) {
	c.Helper()
	c.call("SUBSCRIBE", "", append(headers, "id:"+id, "destination:"+destination)...)
}

func (c *client) ack(m frame, headers ...string) {
	c.Helper()
	c.call("ACK", "", append(headers, "id:"+m.headers["ack"])...)
}

func (c *client) nack(m frame, headers ...string) {
	c.Helper()
	c.call("NACK", "", append(headers, "id:"+m.headers["ack"])...)
}

func (c *client) read() (f frame, err error) {
	_ = c.socket.SetReadDeadline(time.Now().Add(patience))
	line := func() (s string) {
		if err == nil {
			s, err = c.in.ReadString('\n')
		}
		return strings.TrimSuffix(s, "\n")
	}
	for f.command == "" && err == nil {
		f.command = line()
	}
	f.headers = map[string]string{}
	for h := line(); h != ""; h = line() {
		name, value, _ := strings.Cut(h, ":")
		f.headers[name] = cmp.Or(f.headers[name], value)
	}
	if err != nil {
		return f, err
	}
	size, _ := strconv.Atoi(f.headers["content-length"])
	body := make([]byte, size)
	if _, err = io.ReadFull(c.in, body); err != nil {
		return f, err
	}
	rest, err := c.in.ReadString(0)
	f.body = string(body) + strings.TrimSuffix(rest, "\x00")
	return f, err
}

func (c *client) expect(command string) (f frame) {
	c.Helper()
	var err error
	if len(c.early) > 0 {
		f, c.early = c.early[0], c.early[1:]
	} else if f, err = c.read(); err != nil {
		c.Fatalf("waiting for %s: %v", command, err)
	}
	if f.command != command {
		c.Fatalf("got %.500v, want %s", f, command)
	}
	return f
}

// receive returns the next messages, which have to have the given bodies.
func (c *client) receive(bodies ...string) (messages []frame) {
	c.Helper()
	for _, body := range bodies {
		m := c.expect("MESSAGE")
		c.equal("the body", m.body, body)
		messages = append(messages, m)
	}
	return messages
}

func (c *client) refused(message string) frame {
	c.Helper()
	f := c.expect("ERROR")
	if f.headers["message"] != message {
		c.Fatalf("got %.500v, want the message %q", f, message)
	}
	return f
}

// closed waits for the broker to end the connection, with nothing more to say.
func (c *client) closed() {
	c.Helper()
	if f, err := c.read(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		c.Fatalf("the connection is open: %v, %v", f, err)
	}
}

func (c *client) disconnect() {
	c.Helper()
	c.call("DISCONNECT", "")
	c.closed()
}

// has checks some of a frame's headers, each as NAME:VALUE.
func (e *env) has(f frame, headers ...string) {
	e.Helper()
	for _, h := range headers {
		name, want, _ := strings.Cut(h, ":")
		e.equal("the header "+name, f.headers[name], want)
	}
}
