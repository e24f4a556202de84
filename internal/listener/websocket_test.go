package listener

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/coder/websocket"
)

// handing is a Server that hands its sockets to the test.
type handing chan *WebSocket

func (h handing) Serve(socket net.Conn, _ []byte) { h <- socket.(*WebSocket) }
func (handing) CatchUp()                          {}
func (handing) Drop()                             {}
func (handing) Close(error)                       {}

func listenForWebSockets(t *testing.T, subprotocols Subprotocols) (address string, accepted handing) {
	l, err := Listen("test", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	accepted = make(handing, 1)
	server := OverWebSocket(accepted, subprotocols)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			server.Serve(conn, nil)
		}
	}()
	t.Cleanup(func() {
		_ = l.Close()
		server.Close(nil)
	})
	return l.Addr().String(), accepted
}

func openWebSocket(t *testing.T) (*websocket.Conn, *WebSocket) {
	address, accepted := listenForWebSockets(t, Subprotocols{})
	client, _, err := websocket.Dial(t.Context(), "ws://"+address+"/ws?any=query", nil)
	if err != nil {
		t.Fatal(err)
	}
	client.SetReadLimit(-1)
	ws := <-accepted
	t.Cleanup(func() {
		_ = client.CloseNow()
		_ = ws.Close()
	})
	return client, ws
}

func TestMessagesOfAnySizeAreOneStreamThroughInterruptions(t *testing.T) {
	client, ws := openWebSocket(t)
	source := rand.NewChaCha8([32]byte{1})
	want := make([]byte, 2<<20)
	_, _ = source.Read(want)
	go func() {
		random := rand.New(rand.NewPCG(1, 2))
		for rest := want; len(rest) > 0; {
			n := min(len(rest), random.IntN(1<<random.IntN(18)))
			if random.IntN(4) > 0 {
				_ = client.Write(t.Context(), websocket.MessageBinary, rest[:n])
			} else if w, err := client.Writer(t.Context(), websocket.MessageText); err == nil {
				_, _ = w.Write(rest[:n/2])
				_, _ = w.Write(rest[n/2 : n])
				_ = w.Close()
			}
			rest = rest[n:]
		}
		_ = client.Close(websocket.StatusNormalClosure, "")
	}()
	var got []byte
	for random, buffer := rand.New(source), make([]byte, 1<<16); ; {
		_ = ws.SetReadDeadline(time.Now().Add(time.Duration(random.IntN(200)) * time.Microsecond))
		n, err := ws.Read(buffer[:1+random.IntN(1<<random.IntN(17))])
		got = append(got, buffer[:n]...)
		if err == io.EOF {
			break
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes that differ from the %d sent", len(got), len(want))
	}
}

func TestAMessageIsTextOnlyIfItIsUTF8(t *testing.T) {
	client, ws := openWebSocket(t)
	long := strings.Repeat("é", 300_000)
	progress := make(chan int)
	go func() {
		calls := 0
		_ = ws.WriteMessages([]byte("a\xff"+long), []int{1, 2, 2 + len(long)}, func() { calls++ })
		progress <- calls
	}()
	for _, want := range []struct {
		kind websocket.MessageType
		text string
	}{{websocket.MessageText, "a"}, {websocket.MessageBinary, "\xff"}, {websocket.MessageText, long}} {
		if kind, got, err := client.Read(t.Context()); err != nil || kind != want.kind || string(got) != want.text {
			t.Fatalf("got %v of %d bytes, want %v of %d: %v", kind, len(got), want.kind, len(want.text), err)
		}
	}
	if calls := <-progress; calls != 2 {
		t.Errorf("progress was told %d times", calls)
	}
}

func TestRequestsForAWebSocket(t *testing.T) {
	address, accepted := listenForWebSockets(t, Subprotocols{Names: []string{"new", "old"}, Required: true})
	const opening = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\n"
	const offer = opening + "Sec-WebSocket-Protocol: other, old, new\r\n"
	for _, c := range []struct {
		path, host, headers string
		status              int
		foreign             bool
	}{
		{"/ws", "broker.example", offer, 101, false},
		{"/ws", "127.0.0.1:1", offer + "Origin: https://127.0.0.1:1\r\n", 101, false},
		{"/ws", "[::1]:1", offer + "Origin: http://[::1]:1\r\n", 101, false},
		{"/ws", "localhost:1", offer + "Origin: http://LOCALHOST:1\r\n", 101, false},
		{"/ws", "localhost:1", offer + "Origin: http://localhost:2\r\n", 101, true},
		{"/ws", "localhost:1", offer + "Origin: null\r\n", 101, true},
		{"/ws", "localhost:1", offer + "Origin: file://\r\n", 101, true},
		{"/ws", "localhost:1", offer + "Origin: https://page.example\r\n", 101, true},
		{"/ws", "rebound.example:1", offer + "Origin: http://rebound.example:1\r\n", 101, true},
		{"/", "localhost", offer, 404, false},
		{"/ws", "localhost", opening, 400, false},
		{"/ws", "localhost", "Sec-WebSocket-Protocol: new\r\n", 426, false},
		{"/ws", "localhost", "no header\r\n", 400, false},
		{"/ws", "localhost", offer + "Cookie: " + strings.Repeat("c", upgradeBytes) + "\r\n", 431, false},
	} {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, "GET "+c.path+" HTTP/1.1\r\nHost: "+c.host+"\r\n"+c.headers+"\r\n")
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		_ = conn.Close()
		if err != nil || response.StatusCode != c.status {
			t.Fatalf("%.300v: got %v, %v", c, response, err)
		}
		if c.status != http.StatusSwitchingProtocols {
			continue
		}
		ws := <-accepted
		if got := response.Header.Get("Sec-WebSocket-Protocol"); got != "new" || ws.ForeignPage() != c.foreign {
			t.Errorf("%v: the subprotocol is %q, and foreign is %v", c, got, ws.ForeignPage())
		}
		_ = ws.Close()
	}
}

// scripted is a socket whose client has said all that it will, and hears nothing.
type scripted struct {
	net.Conn
	said io.Reader
}

func (s scripted) Read(b []byte) (int, error) { return s.said.Read(b) }
func (scripted) Write(b []byte) (int, error)  { return len(b), nil }
func (scripted) Close() error                 { return nil }

// Messages that have arrived together are read ahead, which must not change the stream.
func FuzzWebSocket(f *testing.F) {
	const request = "GET /ws HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" +
		"Sec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\n\r\n"
	f.Add("\x81\x82maskab\x82\x80mask\x89\x80mask\x01\x81maskc\x80\x81maskd\x82\xfe\x00\x01maske\x88\x80mask")
	f.Add("\x82\x81maska\x82\x85maskcut")
	f.Fuzz(func(t *testing.T, frames string) {
		stream := func(said io.Reader) []byte {
			ws := upgrade(scripted{said: said}, nil, Subprotocols{})
			defer func() { _ = ws.messages.ws.CloseNow() }()
			got, _ := io.ReadAll(ws.messages) // it always ends in one error or another
			return got
		}
		together, apart := stream(strings.NewReader(request+frames)), stream(iotest.OneByteReader(strings.NewReader(request+frames)))
		if !bytes.HasPrefix(together, apart) && !bytes.HasPrefix(apart, together) {
			t.Fatalf("read %q at once, and %q by the byte", together, apart)
		}
	})
}
