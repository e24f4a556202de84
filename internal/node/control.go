package node

import (
	"errors"
	"time"
)

// Advance moves the broker's clock. What clients have sent by now counts as sent
// before, and what falls due has happened when it returns.
func (n *Node) Advance(d time.Duration) {
	n.with(func(in *instance) {
		in.amqp.CatchUp()
		in.clock.Advance(d)
		in.amqp.CatchUp()
	})
}

// DropConnections cuts every AMQP connection with no word.
func (n *Node) DropConnections() {
	n.with(func(in *instance) {
		in.amqp.CatchUp()
		in.amqp.Drop()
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
	in.amqp.CatchUp()
	err := in.close(nil)
	if err == nil {
		err = n.startInstance(in.clock.Offset())
	}
	if n.mu.Unlock(); err != nil {
		n.shutDown(err)
	}
	return err
}
