package stomp

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func TestTheHighestCommonVersionIsAgreed(t *testing.T) {
	eachTransport(t, func(e *env) {
		for _, c := range []struct{ command, offer, want string }{
			{"CONNECT", "x:y", "1.0"}, {"CONNECT", "accept-version:1.1,1.0", "1.1"}, {"STOMP", "accept-version:1.0,1.2,2.0", "1.2"},
		} {
			client := e.dial()
			client.write(c.command, "", c.offer)
			connected := client.expect("CONNECTED")
			e.has(connected, "version:"+c.want, "heart-beat:0,0")
			e.equal("the server", strings.HasPrefix(connected.headers["server"], "RabbitMQ/4."), true)
			client.disconnect()
		}
	})
}

func TestALoginIsRefusedWithItsReason(t *testing.T) {
	e := start(t)
	for _, c := range []struct{ frame, message string }{
		{encode("CONNECT", "", "accept-version:2.0"), "Version mismatch"},
		{encode("CONNECT", "", "login:guest", "passcode:wrong"), "Bad CONNECT"},
		{encode("CONNECT", "", "login:nobody", "passcode:guest"), "Bad CONNECT"},
		{encode("CONNECT", "", "host:nowhere"), "Bad CONNECT"},
		{encode("SEND", "", "destination:/topic/x"), "Illegal command"},
	} {
		client := e.dial()
		client.raw(c.frame)
		client.refused(c.message)
		if !external() { // RabbitMQ lets a client guess on
			client.closed()
		}
	}
}

func TestHeartBeatsGoBothWays(t *testing.T) {
	e := start(t)
	c := e.dial()
	c.write("CONNECT", "", "accept-version:1.2", "heart-beat:10,20")
	e.has(c.expect("CONNECTED"), "heart-beat:1000,1000")
	beats := 0
	for ; ; beats++ {
		_ = c.socket.SetReadDeadline(time.Now().Add(patience))
		if b, err := c.in.ReadByte(); err != nil || b != '\n' {
			break
		}
	}
	c.closed()
	if beats < 2 || beats > 20 {
		t.Fatalf("the silent client was sent %d line feeds before it was closed", beats)
	}
}

func TestFramesMayBeCutAnywhereAndEndLinesEitherWay(t *testing.T) {
	eachTransport(t, func(e *env) {
		q, c := e.name(), e.dial()
		script := "\n\r\nCONNECT\r\naccept-version:1.2\r\n\r\n\x00\n" + encode("SUBSCRIBE", "", "id:0", "destination:/queue/"+q) +
			"SEND\r\ndestination:/queue/" + q + "\r\ncolour:red\r\ncolour:blue\r\n\r\none\r\n\x00\r\n" +
			encode("SEND", "t\x00o", "destination:"+q, "content-length:3") + encode("SEND", "", "destination:"+q)
		for _, b := range []byte(script) {
			c.raw(string(b))
		}
		c.expect("CONNECTED")
		e.has(c.receive("one\r\n", "t\x00o", "")[0], "colour:red")
	})
}

func TestMistakesThatLeaveTheConnectionOpen(t *testing.T) {
	c := start(t).connect()
	for _, m := range []struct{ frame, message string }{
		{encode("SEND", "body"), "Missing destination"},
		{encode("SEND", "body", "destination:/nothing/x"), "Unknown destination"},
		{encode("SEND", "body", "destination:/topic/a/b"), "Invalid destination"},
		{encode("SEND", "body", "destination:/queue/"), "Invalid destination"},
		{encode("SEND", "body", "destination:/exchange//k"), "Invalid destination"},
		{encode("SEND", "body", "destination:/temp-queue/x"), "Invalid destination"},
		{encode("SEND", strings.Repeat("\x00", 1<<20), "destination:/topic/x", "message-id:1", "content-length:1048576"), "Invalid header"},
		{encode("SEND", "body", "destination:/topic/x", "transaction:none"), "Bad transaction"},
		{encode("SUBSCRIBE", "", "destination:/topic/x", "durable:true"), "Missing Header"},
		{encode("UNSUBSCRIBE", "", "id:none"), "No subscription found"},
		{encode("UNSUBSCRIBE", "", "id:/temp-queue/x"), "Invalid id"},
		{encode("UNSUBSCRIBE", ""), "Missing destination or id"},
		{encode("ACK", ""), "Missing header"},
		{encode("ACK", "", "id:nonsense"), "Invalid header"},
		{encode("BEGIN", ""), "Missing transaction"},
		{encode("COMMIT", "", "transaction:none"), "Bad transaction"},
	} {
		c.raw(m.frame)
		c.refused(m.message)
	}
	c.disconnect()
}

func TestWhatTheCoreRefusesEndsTheConnection(t *testing.T) {
	e := start(t)
	for _, m := range []struct{ frame, message string }{
		{encode("SUBSCRIBE", "", "id:0", "destination:/amq/queue/"+e.name()), "not_found"},
		{encode("SEND", "", "destination:/exchange/"+e.name()), "not_found"},
		{encode("SEND", "", "destination:/topic/x", "user-id:other"), "precondition_failed"},
		{encode("SUBSCRIBE", "", "id:0", "destination:/queue/"+e.declare(nil), "x-max-length:1"), "precondition_failed"},
		{strings.Repeat(encode("SUBSCRIBE", "", "id:0", "destination:/queue/"+e.name()), 2), "Duplicated subscription identifier"},
	} {
		c := e.connect()
		c.raw(m.frame)
		c.refused(m.message)
		c.closed()
	}
}

func TestAMalformedOrOversizedFrameEndsTheConnection(t *testing.T) {
	ours(t, "RabbitMQ closes with no reason, or not at all")
	eachTransport(t, func(e *env) {
		for _, m := range []struct{ frame, message string }{
			{"GET / HTTP/1.1\r\n", "Bad command"},
			{"SEND\nno colon\n", "Malformed frame"},
			{"SEND\na:\\t\n", "Malformed frame"},
			{"SEND\ndestination:/topic/x\n\x00", "Malformed frame"},
			{"SEND\ncontent-length:-1\n\n", "Malformed frame"},
			{encode("SEND", "long", "destination:/topic/x", "content-length:2"), "Malformed frame"},
			{"SEND\ndestination:/topic/x\ncontent-length:16777217\n\n", "Frame too large"},
			{"SEND\ndestination:/topic/x\n\n" + strings.Repeat("x", 16<<20+1), "Frame too large"},
			{"SEND\na:" + strings.Repeat("x", 64<<10), "Frame too large"},
			{"SEND\n" + strings.Repeat("a:b\n", 257), "Frame too large"},
			{"BEGIN\n\n" + strings.Repeat("x", 64<<10), "Frame too large"},
			{encode("CONNECT", ""), "Illegal command"},
		} {
			q, c := e.name(), e.connect()
			c.raw(encode("SEND", "before", "destination:"+q, "receipt:before") + m.frame)
			c.expect("RECEIPT")
			c.refused(m.message)
			c.closed()
			e.equal("what came before", e.depth(q), 1)
		}
		c := e.dial()
		c.raw("CONNECT\nlogin:" + strings.Repeat("x", 16<<10))
		c.refused("Frame too large")
	})
}

func TestAStoppingBrokerSaysSo(t *testing.T) {
	ours(t, "restarts the broker")
	eachTransport(t, func(e *env) {
		q, c := e.name(), e.connect()
		c.call("SEND", "kept", "destination:"+q, "persistent:true")
		c.send(q, "transient")
		told := make(chan frame)
		go func() {
			f, _ := c.read()
			_ = c.socket.Close()
			told <- f
		}()
		e.server.Restart()
		e.has(<-told, "message:connection_forced")
		e.equal("what is left", e.depth(q), 1)
	})
}

func TestEachFrameIsAMessageOfItsOwnOnAWebSocket(t *testing.T) {
	e := start(t)
	ws := e.dialWeb(&websocket.DialOptions{Subprotocols: []string{"v10.stomp", "v12.stomp", "v11.stomp"}})
	e.equal("the subprotocol", ws.Subprotocol(), "v12.stomp")
	q, bodies := e.name(), []string{"é", strings.Repeat("long", 50_000), "\xff"}
	if external() {
		bodies = bodies[:2] // RabbitMQ sends bytes as text, on which a browser fails
	}
	e.connect().send(q, bodies...)
	script := encode("CONNECT", "", "accept-version:1.2") + encode("SUBSCRIBE", "", "id:0", "destination:"+q)
	e.must(ws.Write(t.Context(), websocket.MessageText, []byte(script)))
	for _, body := range append([]string{""}, bodies...) {
		kind, got, err := ws.Read(t.Context())
		e.must(err)
		e.equal("one whole frame", strings.HasSuffix(string(got), "\n\n"+body+"\x00\n") && strings.Count(string(got), "\x00") == 1, true)
		e.equal("is binary", kind == websocket.MessageBinary, body == "\xff")
	}
}

func TestAProxyDoesNotMakeItsClientsLocal(t *testing.T) {
	ours(t, "RabbitMQ goes by the proxy's own address")
	e := start(t)
	for from, want := range map[string]string{"192.0.2.1": "ERROR", "127.0.0.1": "CONNECTED"} {
		client := e.over(asConn(e.dialWeb(&websocket.DialOptions{HTTPHeader: http.Header{"X-Forwarded-For": {from}}})))
		client.write("CONNECT", "")
		client.expect(want)
	}
}

func TestAPageFromAnotherOriginNeedsAPasswordOfItsOwn(t *testing.T) {
	ours(t, "RabbitMQ lets any page in as guest")
	e := start(t)
	e.addUser("ann", `a:b\n`, ".*")
	for _, c := range []struct {
		headers []string
		want    string
	}{
		{nil, "ERROR"}, {[]string{"login:guest"}, "ERROR"}, {[]string{"login:guest", "passcode:guest"}, "ERROR"}, {[]string{"login:ann"}, "ERROR"},
		{[]string{"login:ann", `passcode:a:b\n`}, "CONNECTED"}, {[]string{"login:ann", `passcode:a\cb\\n`}, "CONNECTED"},
	} {
		client := e.over(asConn(e.dialWeb(&websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"https://page.example"}}})))
		client.write("CONNECT", "", c.headers...)
		client.expect(c.want)
	}
}
