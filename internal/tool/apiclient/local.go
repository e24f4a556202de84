package apiclient

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/settmq/settmq/internal/control"
)

// ErrNoBroker says that nothing answers on a control socket.
var ErrNoBroker = errors.New("no broker is running")

// Local returns a client that needs no login, of the first broker that has its control socket in one of dirs.
func Local(dirs []string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		for _, dir := range dirs {
			conn, err := control.Dial(ctx, dir)
			if errors.Is(err, fs.ErrPermission) {
				return nil, fmt.Errorf("only root and the broker's own user may use %s", control.Path(dir))
			}
			if err == nil || ctx.Err() != nil || errors.Is(err, control.ErrOtherContainer) {
				return conn, err
			}
		}
		return nil, fmt.Errorf("%w with its control socket in %s; if it is elsewhere, set SETTMQ_DATA_DIR or SETTMQ_CONTROL_DIR",
			ErrNoBroker, strings.Join(dirs, " or "))
	}
	return &Client{base: url.URL{Scheme: "http", Host: "localhost"}, local: true, http: &http.Client{Transport: &http.Transport{DialContext: dial}}}
}

// WithHeader returns a client of the same broker that sends a header with every request.
func (c *Client) WithHeader(name, value string) *Client {
	other := *c
	other.header = http.Header{name: {value}}
	return &other
}

// Close closes the connections that are kept for further requests.
func (c *Client) Close() { c.http.CloseIdleConnections() }
