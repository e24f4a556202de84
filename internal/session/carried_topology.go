package session

import (
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/vhost"
)

// The leader answers a change to the topology only once it is committed, so the next leader
// has whatever the session has been told of.

func (c *carried) Sync() error { return c.failure }

func (c *carried) DeclareExchange(def ExchangeDefinition) (bool, error) {
	n, err := c.call(&carry.Call{Op: carry.DeclareExchange, Ask: &carry.Ask{Exchange: def}})
	return n.Flag, err
}

func (c *carried) CheckExchange(name string) error {
	_, err := c.ask(carry.CheckExchange, carry.Ask{Name: name})
	return err
}

func (c *carried) DeleteExchange(name string, ifUnused bool) error {
	_, err := c.ask(carry.DeleteExchange, carry.Ask{Name: name, Condition: Condition{IfUnused: ifUnused}})
	return err
}

func (c *carried) DeclareQueue(d QueueDeclaration) (QueueStatus, error) {
	a, err := c.ask(carry.DeclareQueue, carry.Ask{Queue: d})
	return a.Status, err
}

func (c *carried) CheckQueue(name string) (QueueStatus, error) {
	a, err := c.ask(carry.CheckQueue, carry.Ask{Name: name})
	return a.Status, err
}

func (c *carried) Purge(name string) (int, error) {
	a, err := c.ask(carry.Purge, carry.Ask{Name: name})
	return a.Status.Messages, err
}

func (c *carried) DeleteQueue(name string, when Condition) (int, error) {
	clear(c.queues)
	a, err := c.ask(carry.DeleteQueue, carry.Ask{Name: name, Condition: when})
	return a.Status.Messages, err
}

func (c *carried) Bind(def BindingDefinition) error {
	_, err := c.ask(carry.Bind, carry.Ask{Binding: def})
	return err
}

func (c *carried) Unbind(def BindingDefinition) error {
	_, err := c.ask(carry.Unbind, carry.Ask{Binding: def})
	return err
}

func (c *carried) DescribeQueue(name string) (QueueDescription, error) {
	a, err := c.ask(carry.DescribeQueue, carry.Ask{Name: name})
	return a.Queue, err
}

// HasQueue is asked for every message by some protocols.
func (c *carried) HasQueue(name string) bool {
	if c.queues[name] {
		return true
	}
	n, err := c.call(&carry.Call{Op: carry.HasQueue, Ask: &carry.Ask{Name: name}})
	if n.Flag {
		c.knowQueue(name)
	}
	return n.Flag || err != nil // a connection that is closing is told no other reason
}

func (c *carried) BindingsLike(def BindingDefinition) []BindingDefinition {
	a, _ := c.ask(carry.BindingsLike, carry.Ask{Binding: def}) // after a failure the client is closed
	return a.Bindings
}

func (c *carried) CheckPublish(exchange string) (delays bool, err error) {
	c.forgetTargets()
	return c.intake.CheckPublish(exchange)
}

func (c *carried) DropQueue(name string) {
	clear(c.queues)
	_, _ = c.ask(carry.DropQueue, carry.Ask{Name: name}) // after a failure it goes with the session
}

func (c *carried) AddLink() error {
	_, err := c.call(&carry.Call{Op: carry.AddLink})
	if err == nil {
		c.opening.Links++
	}
	return err
}

func (c *carried) RemoveLink() {
	c.opening.Links--
	c.tell(&carry.Call{Op: carry.RemoveLink})
}

// maxKnown is how many exchanges a session remembers, and how many queues.
const maxKnown = 256

// carriedIntake is what a session knows in order to accept messages on its own node. The
// leader looks at a run again if any of that has changed.
type carriedIntake struct {
	intake    *vhost.Intake
	targets   map[string]vhost.Target
	forgotten uint64
	// queues have been seen to exist since the last read from the client.
	queues map[string]bool
}

func (in *carriedIntake) forgetTargets() {
	in.targets = nil
	in.forgotten++
}

func (in *carriedIntake) knowQueue(name string) {
	if in.queues == nil || len(in.queues) >= maxKnown {
		in.queues = map[string]bool{}
	}
	in.queues[strings.Clone(name)] = true
}

// Standing implements vhost.Publisher.
func (c *carried) Standing() (*auth.User, uint64) { return c.opening.User, c.forgotten }

// Target implements vhost.Publisher.
func (c *carried) Target(exchange string) (vhost.Target, error) {
	if t, known := c.targets[exchange]; known {
		return t, nil
	}
	a, err := c.ask(carry.Target, carry.Ask{Name: strings.Clone(exchange)})
	if err != nil {
		return vhost.Target{}, err
	}
	if c.targets == nil || len(c.targets) >= maxKnown {
		c.targets = map[string]vhost.Target{}
	}
	c.targets[a.Target.Name] = a.Target
	return a.Target, nil
}
