// Package relay keeps a cluster's member in touch with the leader, whether that is the same
// node or another: it links the member's sessions to it, and passes on HTTP requests. On the
// leader it takes both from the other members.
package relay

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/cluster"
	"github.com/settmq/settmq/internal/session"
)

// Config is what a Relay is made from.
type Config struct {
	Logger zerolog.Logger
	// Name is this member's, and Carrier has its sessions.
	Name    string
	Carrier *session.Carrier
	// WithLeader runs do if this node runs a broker, which does not end meanwhile.
	WithLeader func(do func(*cluster.Leadership, *session.Host))
	// HTTP is this node's own API, and Unavailable answers a request that finds none.
	HTTP        http.Handler
	Unavailable func(w http.ResponseWriter, reason string)
}

// Relay is one member's.
type Relay struct {
	config  Config
	cluster *cluster.Cluster
	http    relayedHTTP

	// holding ends the wait of new clients, and linking the link to the leader.
	holding, linking         context.Context
	stopHolding, stopLinking context.CancelFunc
	running                  sync.WaitGroup
}

// New returns a relay that can Serve at once, and Admit after Join.
func New(config Config) *Relay {
	rl := &Relay{config: config}
	rl.holding, rl.stopHolding = context.WithCancel(context.Background())
	rl.linking, rl.stopLinking = context.WithCancel(context.Background())
	rl.http.open(config)
	return rl
}

// Join names the cluster to whose leader sessions and requests go.
func (rl *Relay) Join(c *cluster.Cluster) {
	rl.cluster = c
	rl.running.Go(rl.follow)
}

// StopAdmitting ends every Admit.
func (rl *Relay) StopAdmitting() { rl.stopHolding() }

// Close follows the end of this node's broker, if it had one. It returns once the HTTP
// requests of other members' clients have ended.
func (rl *Relay) Close() {
	rl.stopLinking()
	rl.running.Wait()
	rl.http.server.Close()
}

// follow takes the member's sessions to each leader in turn.
func (rl *Relay) follow() {
	for {
		conn, err := rl.cluster.Link(rl.linking)
		switch {
		case err == nil:
			rl.noteEnd(rl.config.Carrier.Serve(conn), "the leader")
		case errors.Is(err, cluster.ErrLocal):
			rl.visit()
		default:
			return
		}
	}
}

func (rl *Relay) visit() {
	var host *session.Host
	rl.config.WithLeader(func(_ *cluster.Leadership, h *session.Host) { host = h })
	if host != nil {
		rl.config.Carrier.Visit(host, rl.config.Name)
	} else {
		time.Sleep(time.Millisecond) // the broker has just ended, and the cluster is about to know
	}
}

// noteEnd tells of a link that has ended in a way which the next one will too.
func (rl *Relay) noteEnd(err error, other string) {
	if errors.Is(err, carry.ErrMalformed) || errors.Is(err, carry.ErrVersion) {
		rl.config.Logger.Error().Err(err).Str("with", other).Msg("sessions cannot be carried between the nodes")
		time.Sleep(time.Second)
	}
}

// Admit reports whether a new client can be served, once there is a leader. If not, it is sent
// what unavailable returns, and its transport is closed.
func (rl *Relay) Admit(socket, transport net.Conn, unavailable func(why string) []byte) bool {
	err := rl.cluster.Admit(rl.holding, rl.config.Carrier.Ready)
	if err == nil {
		return true
	}
	// The client speaks first: closing over unread bytes would reset the connection, and lose the reason.
	_ = socket.SetDeadline(time.Now().Add(500 * time.Millisecond))
	_, _ = socket.Read(make([]byte, 32<<10))
	_, _ = socket.Write(unavailable(err.Error()))
	_ = transport.Close() // the client learns of any of these failures by the close
	return false
}

// Serve takes the sessions or an HTTP client of another node.
func (rl *Relay) Serve(r *cluster.Relayed) {
	served := false
	if r.Client.Sessions {
		rl.config.WithLeader(func(leadership *cluster.Leadership, host *session.Host) {
			if served = leadership == r.Leadership; served {
				rl.running.Go(func() { rl.noteEnd(host.Serve(r.Member, r), r.Member) })
			}
		})
	} else {
		served = rl.http.offer(r)
	}
	if !served {
		_ = r.Close() // nothing was written
	}
}
