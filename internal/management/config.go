package management

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/management/metrics"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel"
)

// Config is what a Server is made from.
type Config struct {
	Broker *session.Broker
	Links  *shovel.Links
	Logger zerolog.Logger
	// Version is that of settmq.
	Version   string
	Started   time.Time // of the node
	Listeners []Listener
	Resources func() Resources
	Commits   *metrics.Commits
	// Pprof serves Go's profiles to administrators under /debug/pprof/.
	Pprof bool
	// PerObjectMetrics has /metrics on the port for Prometheus list each object.
	PerObjectMetrics bool
	// DataDir is empty with no disk.
	DataDir         string
	ConsumerTimeout time.Duration
	// ClientCertificates says that TLS clients must show one.
	ClientCertificates bool

	Tokens

	// NodeName is this node's name; the default is settmq@ and the host's name.
	NodeName string
	// ClusterName, if not nil, returns the name that all members give their cluster.
	ClusterName func() string
	// Members, if not nil, lists a cluster's members, this node among them.
	Members func() []Member
	// AdminRoutes are further routes that only administrators may use, by their
	// http.ServeMux pattern, such as "POST /api/cluster/members".
	AdminRoutes map[string]http.Handler
}

// Listener is an address that the node listens on.
type Listener struct {
	// Protocol is amqp, amqp/ssl, http or https.
	Protocol string
	Addr     netip.AddrPort
}

// Resources is what the node has of its machine. A limit of 0 is none.
type Resources struct {
	MemoryLimit                       int64
	DiskUsed, DiskFree, DiskFreeLimit int64     // all 0 with no disk
	CertificateExpiry                 time.Time // zero with no TLS
	Descriptors, DescriptorLimit      int
	Full                              bool // it takes no more connections
}

// Member is one node of a cluster.
type Member struct {
	Name    string `json:"-"`
	Running bool   `json:"-"`
	ID      uint64 `json:"id"`
	Address string `json:"address"`
	// Role is leader, follower or learner.
	Role string `json:"role"`
	// Lag is how many committed entries of the log it lacks.
	Lag uint64 `json:"lag"`
}
