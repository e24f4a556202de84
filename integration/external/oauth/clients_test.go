package oauth

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"
)

const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(patience):
		t.Fatal("nothing has happened")
		panic("unreachable")
	}
}

// site is a broker, by the addresses of its protocols. Every client gives a name that is not the token's.
type site struct {
	*testing.T
	addrs map[string]string
}

func (s site) context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	s.Cleanup(cancel)
	return ctx
}

func (s site) socket(protocol string) net.Conn {
	socket := must(net.Dial("tcp", s.addrs[protocol]))
	s.Cleanup(func() { _ = socket.Close() })
	return socket
}

func (s site) amqp(token, vhost string) (*amqp.Connection, error) {
	return amqp.Open(s.socket("amqp"), amqp.Config{Vhost: vhost, Locale: "en_US", SASL: []amqp.Authentication{&amqp.PlainAuth{Password: token}}})
}

func (s site) amqp10(token, vhost string) (*amqp10.Conn, error) {
	return amqp10.NewConn(s.context(), s.socket("amqp"), &amqp10.ConnOptions{HostName: "vhost:" + vhost, SASLType: amqp10.SASLTypePlain("ignored", token)})
}

func (s site) mqtt(token, vhost string, disconnected func(*paho.Disconnect)) (*paho.Client, error) {
	c := paho.NewClient(paho.ClientConfig{Conn: s.socket("mqtt"), PacketTimeout: patience, OnServerDisconnect: disconnected})
	_, err := c.Connect(s.context(), &paho.Connect{
		ClientID: rand.Text(), CleanStart: true, Username: vhost + ":ignored", UsernameFlag: true, Password: []byte(token), PasswordFlag: true,
	})
	return c, err
}

type stompClient struct {
	net.Conn
	frames *bufio.Reader
}

func (s site) stomp(token, vhost string) (stompClient, error) {
	socket := s.socket("stomp")
	check(s.T, socket.SetDeadline(time.Now().Add(patience)))
	c := stompClient{socket, bufio.NewReader(socket)}
	return c, c.call("CONNECT\naccept-version:1.2\nlogin:ignored\nhost:"+vhost+"\npasscode:"+token, "CONNECTED")
}

// call sends the head of a frame, unless that is empty, and expects a command in return.
func (c stompClient) call(head, want string) error {
	if head != "" {
		if _, err := io.WriteString(c, head+"\n\n\x00"); err != nil {
			return err
		}
	}
	frame, err := c.frames.ReadString(0)
	if !strings.HasPrefix(strings.TrimLeft(frame, "\n"), want) {
		return fmt.Errorf("got %q, %v", frame, err)
	}
	return nil
}

func (s site) http(authorization, method, path, body string) (status int, answer string) {
	request := must(http.NewRequestWithContext(s.context(), method, "http://"+s.addrs["http"]+"/api/"+path, strings.NewReader(body)))
	request.Header.Set("Authorization", authorization)
	request.Header.Set("Content-Type", "application/json")
	response := must(http.DefaultClient.Do(request))
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}
