package node

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/control"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/management/metrics"
	"github.com/settmq/settmq/internal/vhost"
)

// listenForOperator takes the control socket. Clients do not need that, so a broker
// runs without it, unless the commands would then reach another broker.
func (n *Node) listenForOperator() (err error) {
	dir := n.config.ControlDir
	if dir == "" {
		return nil
	}
	n.controlSocket, err = control.Listen(dir)
	if errors.Is(err, control.ErrTaken) {
		return fmt.Errorf("cannot use %s: %w", dir, err)
	}
	if err != nil {
		n.config.Logger.Warn().Err(err).Str("directory", dir).Msg("there is no control socket, so settmq ctl will not work; set control-dir to another directory")
	}
	return nil
}

// serveOperator serves api on the control socket, with no login.
func (n *Node) serveOperator(api http.Handler) {
	if n.controlSocket == nil {
		return
	}
	started := time.Now()
	n.operator = listener.NewHTTPServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method + " " + r.URL.Path {
		case "GET /api/" + control.NodePath:
			_ = json.NewEncoder(w).Encode(n.describe(started)) // it fails only if the client has left
		case "POST /api/" + control.StopPath:
			n.config.Logger.Info().Msg("stopping at the operator's command")
			n.stopFor(w)
		default:
			api.ServeHTTP(w, r.WithContext(auth.WithOperator(r.Context())))
		}
	}), n.config.Logger)
	n.operator.Serve(n.controlSocket)
}

// stopFor answers with an empty body that ends once the node has stopped. The connection leaves
// its server first, since stopping waits for that.
func (n *Node) stopFor(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n") // the stop goes ahead if the client has left
	n.shutDown(nil)
	_ = conn.Close() // nothing is lost
}

func (n *Node) closeOperator() {
	if n.operator != nil {
		n.operator.Close()
	}
	if n.controlSocket != nil {
		_ = n.controlSocket.Close() // the server has most often closed it
	}
}

func (n *Node) describe(started time.Time) control.Node {
	has := n.resources()
	d := control.Node{
		Name: cmp.Or(n.config.NodeID, vhost.HostName()), Version: Version, PID: os.Getpid(), Uptime: time.Since(started),
		Clustered: n.member != nil, Alarms: n.ownAlarms(),
		MemoryUsed: metrics.MemoryUsed(), MemoryLimit: has.MemoryLimit, DiskFree: has.DiskFree, DiskFreeLimit: has.DiskFreeLimit,
		Descriptors: has.Descriptors, DescriptorLimit: has.DescriptorLimit,
	}
	d.Host, _ = os.Hostname() // it is only compared with
	if n.disk != nil {
		d.DataDir = n.config.DataDir
	}
	for _, l := range n.managementConfig().Listeners {
		d.Listeners = append(d.Listeners, control.Listener{Protocol: l.Protocol, Addr: l.Addr})
	}
	return d
}
