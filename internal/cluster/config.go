package cluster

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/persistence"
)

// Config is what a Cluster is started with.
type Config struct {
	// Name is this node's, and Peers has the address of each node by name, this
	// one's too.
	Name  string
	Peers map[string]string
	Key   *Key
	// These have passed CheckElectionTimeout and CheckScrubInterval.
	ElectionTimeout, ScrubInterval time.Duration

	// Store stays the caller's, to close after the Cluster.
	Store persistence.Store
	// Listener takes the other nodes' connections. The Cluster closes it.
	Listener net.Listener
	Logger   zerolog.Logger

	// Count is told of each socket that is opened, with 1, or closed, with -1.
	Count func(delta int)
	// Full reports whether there is no room for one more client.
	Full func() bool
	// Serve takes over a client that another node has relayed. It must not block.
	Serve func(*Relayed)
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,62}$`)

// CheckPeers reports what is wrong with a node's name and its list of peers.
func CheckPeers(name string, peers map[string]string) error {
	if len(peers) > maxMembers {
		return fmt.Errorf("there are %d peers, but a cluster has at most %d members", len(peers), maxMembers)
	}
	owners := map[string]string{}
	for peer, address := range peers {
		if err := checkMember(peer, address); err != nil {
			return err
		}
		if other, taken := owners[address]; taken {
			return fmt.Errorf("peers %s and %s have the same address, %s", min(peer, other), max(peer, other), address)
		}
		owners[address] = peer
	}
	if _, listed := peers[name]; !listed {
		return fmt.Errorf("the peers must include this node, %q", name)
	}
	return nil
}

func checkMember(name, address string) error {
	if !validName.MatchString(name) {
		return refusal("%q is not a node id: use up to 63 letters, digits and . _ @ -, starting with a letter or digit", name)
	}
	host, port, err := net.SplitHostPort(address)
	if n, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || n == 0 || host == "" || len(host) > 255 {
		return refusal("the address of %s is %q, but must be HOST:PORT", name, address)
	}
	return nil
}
