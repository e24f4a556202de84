// Package node wires one broker together: a store, the services and their ports, the
// guard on memory, and the instance that serves from that store.
// Packages broker and brokertest both wrap it.
package node

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// Node is a running broker. The store and the listeners last as long as it
// does, while the instance over them can be replaced.
type Node struct {
	config        Config
	started       time.Time
	store         persistence.Store
	disk          Disk // the store, if it is on disk
	peerRoom      peerRoom
	sockets       listener.Sockets
	certificates  *listener.Certificates
	ports         []port
	web           *listener.HTTPServer
	scrapes       *listener.HTTPServer // on the ports for Prometheus
	operator      *listener.HTTPServer // on controlSocket, if there is one
	controlSocket net.Listener
	login         *url.Userinfo         // for the URLs
	definitions   *importer.Definitions // until an instance has imported them
	member        Member                // nil on a single node
	front         *front                // likewise

	running sync.WaitGroup
	stop    chan struct{}
	done    chan struct{}
	once    sync.Once
	err     error // set before done is closed

	// mu is held exclusively while instance is replaced, so that clients who
	// connect meanwhile wait for the new one.
	mu       sync.RWMutex
	instance *instance // nil once the node has stopped, or while another leads

	alarmsMu sync.Mutex // guards the rest; never held while waiting for a commit
	alarms   map[string]string
	alarmed  *vhost.Registry
}

// Durable makes the parts of a node that need Badger or Raft. It is an interface so
// that a program with only a broker in memory, as a test has, is built without them.
type Durable interface {
	// Open opens the data directory. The store calls onAlarm when its alarm changes.
	Open(c *Config, onAlarm func(reason string)) (Disk, error)
	// Listen takes the port for the other members of the cluster.
	Listen(c *Config) (Member, error)
}

// Disk is a store in a data directory.
type Disk interface {
	persistence.Store
	Usage() (persistence.Usage, error)
	Room() int64
	OpenFiles() int
}

// Start starts a broker, and returns once it accepts clients.
func Start(config Config) (*Node, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	n := &Node{config: config, started: time.Now(), stop: make(chan struct{}), done: make(chan struct{}), alarms: map[string]string{}}
	handler := n.serveHTTP
	if config.clustered() {
		handler = func(w http.ResponseWriter, r *http.Request) { n.member.ServeHTTP(w, r) }
	}
	n.web = listener.NewHTTPServer(underPrefix(config.HTTPPathPrefix, http.HandlerFunc(handler)), config.Logger)
	n.scrapes = listener.NewHTTPServer(http.HandlerFunc(n.servePrometheus), config.Logger)
	if err := n.open(); err != nil {
		n.closeListeners()
		n.closeOperator()
		if n.member != nil {
			n.front.close(nil)
			_ = n.member.Close() // it holds nothing that could be lost
		}
		if n.store != nil {
			_ = n.store.Close() // the first error is the one to tell
		}
		return nil, err
	}
	n.login = n.defaultLogin()
	n.warnOfKnownPasswords()
	n.serve()
	n.serveOperator(http.HandlerFunc(handler))
	if n.member != nil {
		n.running.Go(n.lead)
	}
	if config.MemoryLimit > 0 || n.disk != nil {
		n.running.Go(n.guard)
	}
	return n, nil
}

// open takes the ports before the store, so that a taken port leaves no data
// directory behind.
func (n *Node) open() (err error) {
	c := &n.config
	if n.certificates, err = c.loadCertificates(); err != nil {
		return err
	}
	if n.definitions, err = c.readDefinitions(); err != nil {
		return err
	}
	if err = n.listen(); err != nil {
		return err
	}
	if c.clustered() {
		if n.member, err = c.Durable.Listen(c); err != nil {
			return err
		}
		n.front = c.newFront()
	}
	switch {
	case c.Store != nil:
		n.store = c.Store
	case c.InMemory:
		n.store = persistence.NewMemory()
	default:
		n.disk, err = c.Durable.Open(c, func(reason string) { n.setAlarm("disk", reason) })
		if err != nil {
			return err
		}
		n.store = n.disk
	}
	var storeFiles func() int
	if n.disk != nil {
		storeFiles = n.disk.OpenFiles
	}
	n.sockets.Limit(storeFiles)
	if err = n.listenForOperator(); err != nil {
		return err
	}
	if n.member != nil {
		return n.joinCluster()
	}
	return n.startInstance(0)
}

func (n *Node) startInstance(clockOffset time.Duration) error {
	in, err := n.openInstance(n.store, clockOffset)
	if err != nil {
		return err
	}
	n.adoptAlarms(in.registry)
	n.instance = in
	go func() {
		if err := in.failure(); err != nil {
			n.config.Logger.Error().Err(err).Msg("storage failed; stopping")
			n.shutDown(err)
		}
	}()
	return nil
}

// warnOfKnownPasswords names the administrators who have guest's password, and
// unlike guest may log in from anywhere.
func (n *Node) warnOfKnownPasswords() {
	n.with(func(in *instance) {
		for _, u := range in.registry.Users.All() {
			if u.Name != auth.Guest && u.HasTag(auth.Administrator) && u.Password.Matches(auth.Guest) {
				n.config.Logger.Warn().Str("user", u.Name).Msg("an administrator has the password guest; change it with settmq users password")
			}
		}
	})
}

// with runs do on the present instance, unless the node has stopped.
func (n *Node) with(do func(*instance)) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if n.instance != nil {
		do(n.instance)
	}
}

// Registry returns the core of the present instance, or nil once stopped.
func (n *Node) Registry() (r *vhost.Registry) {
	n.with(func(in *instance) { r = in.registry })
	return r
}

// Broker returns where the present instance opens sessions, or nil once stopped.
func (n *Node) Broker() (b *session.Broker) {
	n.with(func(in *instance) { b = in.broker })
	return b
}

// Close stops the broker in good order, and returns once all of it has ended.
func (n *Node) Close() error {
	n.shutDown(nil)
	return n.err
}

// Done is closed once the broker has stopped.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err returns the failure that stopped the broker, if one did.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

func (n *Node) shutDown(failure error) {
	n.once.Do(func() {
		var told, closeErr error
		if failure != nil {
			told = reply.InternalError.Errorf("the broker's storage has failed")
		}
		n.closeListeners()
		if n.member != nil { // while there is a leader to take back what the clients hold
			n.member.StopAdmitting()
			n.front.close(told)
		}
		close(n.stop)
		n.running.Wait()

		n.mu.Lock()
		in := n.instance
		n.instance = nil
		n.mu.Unlock()
		if in != nil {
			closeErr = in.close(told)
		}
		n.web.Close()
		n.scrapes.Close()
		n.closeOperator()
		if n.member != nil {
			closeErr = n.member.Close()
		}
		storeErr := n.store.Close()
		// A failure makes the closes fail too, and they would only repeat it.
		n.err = failure
		if failure == nil {
			n.err = errors.Join(closeErr, storeErr)
		}
		close(n.done)
	})
}
