package conversion

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"strings"
)

// stompClient is written here because Go has no maintained client.
type stompClient struct {
	*scene
	socket net.Conn
	input  *bufio.Reader
}

func (s *scene) stomp() stompClient {
	socket := must(net.Dial("tcp", s.stompAddr))
	s.Cleanup(func() { s.ok(socket.Close()) })
	deadline, _ := s.ctx.Deadline()
	s.ok(socket.SetDeadline(deadline))
	c := stompClient{s, socket, bufio.NewReader(socket)}
	c.call("CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest\n\n", "CONNECTED")
	return c
}

func (c stompClient) call(frame, answer string) {
	must(io.WriteString(c.socket, frame+"\x00"))
	c.read(answer)
}

func (c stompClient) line() string { return strings.TrimSuffix(must(c.input.ReadString('\n')), "\n") }

func (c stompClient) read(command string) (headers [][2]string, body string) {
	var got string
	for got == "" {
		got = c.line()
	}
	size := 0
	for line := c.line(); line != ""; line = c.line() {
		name, value, _ := strings.Cut(line, ":")
		headers = append(headers, [2]string{name, strings.ReplaceAll(value, `\c`, ":")})
		if name == "content-length" {
			size = must(strconv.Atoi(value))
		}
	}
	b := make([]byte, size)
	must(io.ReadFull(c.input, b))
	must(c.input.ReadString(0))
	if got != command {
		c.Fatalf("got %s %q %s, want %s", got, headers, b, command)
	}
	return headers, string(b)
}

func publishSTOMP(s *scene) {
	must(io.WriteString(s.stomp().socket, "SEND\ndestination:/topic/"+s.key+"\ncontent-type:text/plain\ncontent-encoding:identity\npersistent:true\npriority:5\n"+
		"correlation-id:c\nreply-to:replies\nexpiration:3600000\namqp-message-id:id\ntimestamp:1700000000\ntype:order\nuser-id:guest\napp-id:shop\n"+
		"string:é\nx-string:s\n\nbody\x00"))
}

func subscribeSTOMP(s *scene) func() arrived {
	c := s.stomp()
	c.call("SUBSCRIBE\nid:0\ndestination:/topic/"+s.key+"\nreceipt:r\n\n", "RECEIPT")
	return func() (a arrived) {
		headers, body := c.read("MESSAGE")
		for _, h := range headers {
			if h[0] != "message-id" && h[0] != "subscription" && h[0] != "redelivered" && h[0] != "content-length" { // of the delivery
				a.add(h[0], h[1])
			}
		}
		a.add("body", body)
		return a
	}
}
