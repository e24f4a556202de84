package node

import (
	"errors"
	"time"

	"github.com/settmq/settmq/internal/listener"
)

// Advance moves the broker's clock. What clients have sent by now counts as sent
// before, and what falls due has happened when it returns.
func (n *Node) Advance(d time.Duration) {
	n.with(func(in *instance) {
		in.servers.each(listener.Server.CatchUp)
		in.clock.Advance(d)
		in.servers.each(listener.Server.CatchUp)
	})
}

// DropConnections cuts every messaging connection with no word.
func (n *Node) DropConnections() {
	n.with(func(in *instance) {
		in.servers.each(listener.Server.CatchUp)
		in.servers.each(listener.Server.Drop)
	})
}

// Restart stops the instance in good order and builds a new one from the store.
func (n *Node) Restart() error {
	n.mu.Lock()
	in := n.instance
	if in == nil {
		n.mu.Unlock()
		return errors.New("the broker has stopped")
	}
	n.instance = nil
	in.servers.each(listener.Server.CatchUp)
	err := in.close(nil)
	if err == nil {
		err = n.startInstance(in.clock.Offset())
	}
	n.mu.Unlock()
	if err != nil {
		n.shutDown(err)
	}
	return err
}

// ReloadTLS reads the certificate files again. If that fails, the old ones stay.
func (n *Node) ReloadTLS() error {
	if n.certificates == nil {
		return nil
	}
	return n.certificates.Reload()
}
