package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// verifyEnds makes sure that there are two brokers, and that each AMQP address
// leads to the same one as its API. The port that an API names is the one inside
// its container, and outside that may well be the other broker's.
func (m *mover) verifyEnds(ctx context.Context, queues []queue) error {
	if m.From.Get(ctx, apiclient.Path("users", m.To.Login().Username()), nil) == nil {
		return fmt.Errorf("%s and %s are the same broker", m.From.URL(), m.To.URL())
	}
	if err := m.verifyTarget(ctx); err != nil {
		return err
	}
	var err error
	for _, q := range queues {
		if err = m.from.connect(q.VHost); !refusedVHost(err) {
			break
		}
	}
	if err == nil && len(queues) > 0 {
		err = m.from.verify(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w; give the AMQP address of %s with --from-amqp, and a login that may use its vhosts", err, m.From.URL())
	}
	return nil
}

// verifyTarget logs in as the migration's own user, whom no other broker knows.
func (m *mover) verifyTarget(ctx context.Context) error {
	var vhosts []struct{ Name string }
	if err := m.To.Get(ctx, "vhosts", &vhosts); err != nil || len(vhosts) == 0 {
		return err
	}
	if err := m.grant(ctx, vhosts[0].Name); err != nil {
		return err
	}
	if err := m.to.connect(vhosts[0].Name); err != nil {
		return fmt.Errorf("%w; if that is not the AMQP address of %s, give that with --to-amqp", err, m.To.URL())
	}
	return nil
}

func refusedVHost(err error) bool {
	e, ok := errors.AsType[*amqp.Error](err)
	return ok && (e.Code == amqp.NotAllowed || e == amqp.ErrVhost)
}

// verify leaves a mark through the open connection, and looks for it through the
// API: a private queue, or where the user may declare none, the connection itself.
func (e *endpoint) verify(ctx context.Context) error {
	ch, err := e.conn.Channel()
	if err != nil {
		return err
	}
	defer func() { _ = ch.Close() }()
	mark, err := declarePrivate(ch)
	if err != nil {
		return e.awaitOwnConnection(ctx)
	}
	defer e.close() // and the queue with it
	err = e.api.Get(ctx, apiclient.Path("queues", e.vhost, mark.Name), nil)
	if apiclient.NotFound(err) {
		return fmt.Errorf("the broker at %s is not the source", e.url.Host)
	}
	return err
}

// declarePrivate declares a queue that ends with its connection.
func declarePrivate(ch *amqp.Channel) (amqp.Queue, error) {
	const durable, autoDelete, exclusive = false, true, true
	return ch.QueueDeclare("", durable, autoDelete, exclusive, false, amqp.Table{"x-queue-type": "classic"})
}

// awaitOwnConnection also goes by the addresses, which are all that RabbitMQ lists
// if its statistics are off, and which a port mapping changes.
func (e *endpoint) awaitOwnConnection(ctx context.Context) error {
	const chosenName = "client_properties.connection_name"
	addresses := fmt.Sprint(e.conn.LocalAddr(), " -> ", e.conn.RemoteAddr())
	for start := time.Now(); time.Since(start) < statisticsPatience; pause(ctx, lookEvery) {
		var connections []apiclient.Object
		if err := e.api.Get(ctx, "connections?columns=name,"+chosenName, &connections); err != nil {
			return err
		}
		if slices.ContainsFunc(connections, func(c apiclient.Object) bool { return c.At(chosenName) == e.name || c.At("name") == addresses }) {
			return nil
		}
	}
	return fmt.Errorf("cannot tell that the broker at %s is the source, since that does not list the connection and %s may declare no queue",
		e.url.Host, e.url.User.Username())
}
