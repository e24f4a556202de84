package listener

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/coder/websocket"
)

// WebSocketPath is where a WebSocket is opened.
const WebSocketPath = "/ws"

// upgradeBytes is the longest request that opens a WebSocket. It has room for cookies.
const upgradeBytes = 32 << 10

// Subprotocols is how a protocol is named in the request that opens a WebSocket.
type Subprotocols struct {
	// Names has the most preferred first.
	Names []string
	// Required refuses a client that offers none of them.
	Required bool
}

// OverWebSocket returns a server that answers each socket's HTTP request, and gives the
// *WebSocket to inner. It needs only the bytes, so in a cluster it runs on the leader.
func OverWebSocket(inner Server, subprotocols Subprotocols) Server {
	return newGreeter([]Server{inner}, func(socket net.Conn, read []byte) (Server, net.Conn, []byte) {
		ws := upgrade(socket, read, subprotocols)
		if ws == nil {
			return nil, nil, nil
		}
		return inner, ws, nil
	})
}

// WebSocketRefusal returns the answer to a client that cannot be served now.
func WebSocketRefusal(why string) []byte {
	w := &upgradeResponse{header: http.Header{}}
	http.Error(w, why, http.StatusServiceUnavailable)
	return w.encode()
}

// upgrade returns nil if the client has gone, or has been refused.
func upgrade(socket net.Conn, read []byte, subprotocols Subprotocols) *WebSocket {
	limited := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(read), socket), N: upgradeBytes}
	w := &upgradeResponse{header: http.Header{}, socket: &corked{Conn: socket}, in: bufio.NewReader(limited)}
	r, err := http.ReadRequest(w.in)
	_, failed := errors.AsType[net.Error](err)
	switch {
	case err != nil && limited.N == 0:
		http.Error(w, fmt.Sprintf("the request is longer than %d bytes", upgradeBytes), http.StatusRequestHeaderFieldsTooLarge)
	case failed || errors.Is(err, io.EOF):
		return nil
	case err != nil:
		http.Error(w, "this port takes WebSockets, at "+WebSocketPath, http.StatusBadRequest)
	case r.URL.Path != WebSocketPath:
		http.Error(w, "the WebSocket is at "+WebSocketPath, http.StatusNotFound)
	case subprotocols.Required && !subprotocols.offeredBy(r):
		http.Error(w, "the client has to offer the subprotocol "+strings.Join(subprotocols.Names, " or "), http.StatusBadRequest)
	default:
		// Any page may connect, and show a password. See WebSocket.ForeignPage.
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: subprotocols.Names, InsecureSkipVerify: true})
		if err == nil {
			return newWebSocket(conn, w.socket, w.in, r)
		}
	}
	// Closing over unread bytes would reset the connection, and lose the answer.
	_, err = socket.Write(w.encode())
	if half, ok := socket.(interface{ CloseWrite() error }); ok && err == nil && half.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, socket, 8*upgradeBytes)
	}
	return nil
}

func (s Subprotocols) offeredBy(r *http.Request) bool {
	for offer := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if slices.ContainsFunc(s.Names, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(offer)) }) {
			return true
		}
	}
	return false
}

// fromForeignPage reports whether a request may be a web page's. A browser always names the
// page's origin. Some libraries name the address that they dial, where no page is served. That
// is believed only of an address that nobody can point elsewhere: the owner of a domain can
// serve a page, and then have the domain resolve to the broker.
func fromForeignPage(r *http.Request) bool {
	origins := r.Header.Values("Origin")
	if len(origins) == 0 {
		return false
	}
	origin, err := url.Parse(origins[0])
	if err != nil || len(origins) > 1 || !strings.EqualFold(origin.Host, r.Host) {
		return true
	}
	_, err = netip.ParseAddr(origin.Hostname())
	return err != nil && !strings.EqualFold(origin.Hostname(), "localhost")
}

// upgradeResponse is the http.ResponseWriter of a socket that no http.Server has.
type upgradeResponse struct {
	socket *corked
	in     *bufio.Reader
	status int
	header http.Header
	body   bytes.Buffer
}

func (w *upgradeResponse) Header() http.Header { return w.header }

func (w *upgradeResponse) WriteHeader(status int) { w.status = status }

func (w *upgradeResponse) Write(b []byte) (int, error) { return w.body.Write(b) }

func (w *upgradeResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	const frameBytes = 512 // a short frame and its header go in one write
	_, err := w.socket.Write(w.encode())
	return w.socket, bufio.NewReadWriter(w.in, bufio.NewWriterSize(w.socket, frameBytes)), err
}

func (w *upgradeResponse) encode() []byte {
	response := http.Response{
		StatusCode: w.status, ProtoMajor: 1, ProtoMinor: 1, Header: w.header, Close: w.status != http.StatusSwitchingProtocols,
		Body: io.NopCloser(&w.body), ContentLength: int64(w.body.Len()),
	}
	var encoded bytes.Buffer
	_ = response.Write(&encoded) // neither buffer fails
	return encoded.Bytes()
}
