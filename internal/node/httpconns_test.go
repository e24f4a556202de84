package node_test

import (
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/node"
)

func TestStalledHTTPConnectionsMakeRoom(t *testing.T) {
	const places = 64 // the fewest, which a small memory limit gives
	for name, sent := range map[string]string{
		"silent":          "",
		"half a header":   "GET /api/overview HTTP/1.1\r\nHost:",
		"half a body":     "POST /api/login HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n{",
		"kept after work": "GET /api/version HTTP/1.1\r\nHost: h\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, err := node.Start(node.Config{InMemory: true, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", MemoryLimit: 80 << 20})
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = n.Close() }()
			closed := make(chan struct{}, 2*places)
			for range 2 * places {
				conn, err := net.Dial("tcp", n.HTTPURL().Host)
				if err != nil {
					t.Fatal(err)
				}
				defer func() { _ = conn.Close() }()
				go func() {
					_, _ = io.WriteString(conn, sent)
					_, _ = io.Copy(io.Discard, conn)
					closed <- struct{}{}
				}()
			}
			client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
			response, err := client.Get(n.HTTPURL().String() + "/api/version")
			if err != nil {
				t.Fatal(err)
			}
			_ = response.Body.Close()
			for range places {
				within(t, closed)
			}
			if len(closed) > places/2 {
				t.Errorf("%d more were closed than had to be", len(closed))
			}
		})
	}
}
