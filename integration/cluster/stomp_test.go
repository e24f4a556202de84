//go:build unix

package cluster

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// converse writes STOMP frames, and returns the answers up to an ERROR or the one with want in it.
func converse(t *testing.T, conn net.Conn, frames, want string) (heard string) {
	t.Helper()
	defer func() { _ = conn.Close() }()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(conn, frames)
	for in := bufio.NewReader(conn); err == nil && !strings.Contains(heard, want) && !strings.Contains(heard, "ERROR"); {
		var frame string
		frame, err = in.ReadString(0)
		heard += frame
	}
	if !strings.Contains(heard, want) {
		t.Fatalf("got %q, want %q: %v", heard, want, err)
	}
	return heard
}

func TestSTOMPThroughEveryMemberAndAFailover(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false)
	certFile, keyFile, client := selfSigned(t)
	secure, web := map[*node]string{}, map[*node]string{}
	for _, n := range c.nodes {
		secure[n], web[n] = freeAddress(), freeAddress()
		n.flags = append(n.flags, "--stomps-addr", secure[n], "--web-stomps-addr", web[n], "--tls-cert", certFile, "--tls-key", keyFile, "--tls-client-ca", certFile)
	}
	dial := func(n *node) net.Conn {
		conn, err := tls.Dial("tcp", secure[n], client.Clone())
		check(t, err)
		return conn
	}
	dialWeb := func(n *node, header http.Header) net.Conn {
		transport := &http.Transport{TLSClientConfig: client.Clone()}
		ws, _, err := websocket.Dial(t.Context(), "wss://"+web[n]+"/ws", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}, HTTPHeader: header})
		check(t, err)
		return websocket.NetConn(t.Context(), ws, websocket.MessageText)
	}
	const connect = "CONNECT\naccept-version:1.2\n\n\x00"
	c.start()
	for _, n := range c.nodes {
		send := connect + "SEND\ndestination:/queue/q\npersistent:true\nreceipt:stored\n\nthrough " + n.name + "\x00"
		converse(t, dial(n), send, "receipt-id:stored")
		converse(t, dialWeb(n, nil), send, "receipt-id:stored")
		converse(t, dialWeb(n, http.Header{"Origin": {"https://page.example"}}), send, "another origin")
	}

	leader := c.leader()
	leader.kill()
	survivor := c.others(leader)[0]
	eventually(t, "another leads", func() bool {
		status, _ := survivor.get("/api/queues")
		return status == http.StatusOK
	})
	heard := converse(t, dialWeb(survivor, nil), connect+"SEND\ndestination:/queue/q\n\nthe end\x00SUBSCRIBE\nid:0\ndestination:/queue/q\n\n\x00", "the end")
	if got := strings.Count(heard, "through "); got != 2*len(c.nodes) {
		t.Fatalf("%d messages are left: %q", got, heard)
	}
}
