package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire"
)

// topology is a workload's queues, exchange and bindings on one broker, under
// names that nothing else uses.
type topology struct {
	endpoint endpoint
	workload Workload
	prefix   string
}

func newTopology(e endpoint, w Workload) topology {
	return topology{e, w, "bench-" + strings.ToLower(rand.Text()[:8])}
}

func (t topology) queue(i int) string { return t.prefix + "-" + strconv.Itoa(i) }

// queueCount includes a last, idle queue that holds the other bindings.
func (t topology) queueCount() int { return t.workload.Queues + min(t.workload.OtherBindings, 1) }

func (t topology) exchange() string {
	if t.workload.Route == RouteDefault {
		return ""
	}
	return t.prefix
}

// uniqueWord ends a topic key. A publisher overwrites it to make the key new.
const uniqueWord = "0000000000000000"

// address returns what a message needs to reach the given target.
func (t topology) address(target int) (key string, p message.Properties) {
	if t.workload.Persistent {
		p.DeliveryMode.Set(message.Persistent)
	}
	switch t.workload.Route {
	case RouteDefault:
		key = t.queue(target)
	case RouteTopic:
		key = fmt.Sprintf("orders.q%d.%s", target, uniqueWord)
	case RouteHeaders:
		p.Headers.Set(tenantHeaders(target))
	}
	if t.workload.History {
		p.MessageID.Set(uniqueWord)
	}
	if own := t.workload.ownHeader(); own != nil {
		p.Headers.Set(append(p.Headers.Value, own...))
	}
	return key, p
}

func tenantHeaders(tenant int) field.Table {
	return field.Table{
		{Name: "kind", Value: field.String("order")},
		{Name: "tenant", Value: field.String("t" + strconv.Itoa(tenant))},
	}
}

// binding i leads to queue i, or past the last queue is one of the others. Those
// share a word or a header with the messages, so that they are not all ruled
// out at the first step.
func (t topology) binding(i int) *wire.QueueBind {
	w := t.workload
	b := &wire.QueueBind{Queue: t.queue(min(i, w.Queues)), Exchange: t.exchange()}
	switch {
	case w.Route == RouteHeaders:
		b.Arguments = tenantHeaders(i).With("x-match", field.String("all"))
	case w.Route == RouteTopic && i < w.Queues:
		b.RoutingKey = fmt.Sprintf("orders.q%d.*", i)
	case w.Route == RouteTopic:
		b.RoutingKey = fmt.Sprintf([]string{"orders.r%d.*", "*.r%d.created", "app%d.#", "orders.#.e%d"}[i%4], i)
	}
	return b
}

// declare closes c when it is done.
func (t topology) declare(c *conn) error {
	w := t.workload
	var methods []wire.Method
	for i := range t.queueCount() {
		methods = append(methods, &wire.QueueDeclare{Queue: t.queue(i), Durable: true, Arguments: w.queueArguments()})
	}
	if w.Route != RouteDefault {
		x := &wire.ExchangeDeclare{Exchange: t.exchange(), Type: string(w.Route), Durable: true}
		if w.DueRate > 0 {
			x.Type, x.Arguments = "x-delayed-message", field.Table{{Name: "x-delayed-type", Value: field.String(x.Type)}}
		}
		methods = append(methods, x)
		for i := range w.Queues + w.OtherBindings {
			methods = append(methods, t.binding(i))
		}
	}
	return callAndClose(c, methods)
}

// remove takes no context, since it must also work after an interrupt.
func (t topology) remove() error {
	var methods []wire.Method
	if t.exchange() != "" {
		methods = append(methods, &wire.ExchangeDelete{Exchange: t.exchange()})
	}
	for i := range t.queueCount() {
		methods = append(methods, &wire.QueueDelete{Queue: t.queue(i)})
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, err := t.endpoint.dial(ctx, frameMin)
	if err == nil {
		err = callAndClose(c, methods)
	}
	if err != nil {
		return fmt.Errorf("cannot remove the queues and exchange named %s* from %s: %w", t.prefix, t.endpoint.address(), err)
	}
	return nil
}

func callAndClose(c *conn, methods []wire.Method) error {
	if err := c.call(methods...); err != nil {
		return err
	}
	_, err := c.exchange(goodbye(), wire.IDConnectionCloseOk)
	return err
}
