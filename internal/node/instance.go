package node

import (
	"errors"
	"os"
	"time"

	"github.com/settmq/settmq/amqp"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/journal"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// instance is one life of a broker over an open store: all the state that is
// rebuilt from the store at a start.
type instance struct {
	journal  *journal.Journal
	clock    *clock.Clock
	registry *vhost.Registry
	amqp     *amqp.Server
}

func openInstance(c *Config, store persistence.Store, clockOffset time.Duration) (*instance, error) {
	in := &instance{journal: journal.New(store, nil), clock: clock.New(clockOffset)}
	var err error
	in.registry, err = vhost.Open(vhost.Config{
		Journal: in.journal, Clock: in.clock, Logger: c.Logger, Tuning: *c.Tuning,
		Seed:        vhost.Seed{VHost: c.DefaultVHost, User: c.DefaultUser, Password: c.DefaultPass},
		RemoteGuest: c.RemoteGuest, MaxMessageSize: c.MaxMessageSize,
	})
	if err != nil {
		_ = in.journal.Close() // the first error is the one to tell
		return nil, err
	}
	host, _ := os.Hostname() // the name is only shown
	in.amqp = amqp.NewServer(amqp.Config{
		Registry: in.registry, Logger: c.Logger, Product: c.ProductName, Version: Version(),
		ClusterName: func() string { return "settmq@" + host }, ConsumerTimeout: c.ConsumerTimeout,
	})
	in.clock.Start()
	return in, nil
}

// failure waits for the instance's last commit, and returns why it failed, or
// nil after a stop in good order.
func (in *instance) failure() error {
	<-in.journal.Ended()
	if err := in.journal.Err(); !errors.Is(err, journal.ErrClosed) {
		return err
	}
	return nil
}

// close closes the clients with the given reason, or nil for a shutdown, and
// commits what they have left.
func (in *instance) close(reason error) error {
	in.registry.Env.StopDeliveries()
	in.amqp.Close(reason)
	in.clock.Close()
	in.registry.Stop()
	return in.journal.Close()
}
