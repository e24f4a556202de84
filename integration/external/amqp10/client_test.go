package amqp10

import (
	"context"
	"errors"
	"testing"

	"github.com/Azure/go-amqp"
	rmq "github.com/rabbitmq/rabbitmq-amqp-go-client/pkg/rabbitmqamqp"
)

// These tests use RabbitMQ's own client, which declares through the management link pair.

func (e *env) client() *rmq.AmqpConnection {
	conn := must(rmq.Dial(e.ctx, e.url.String(), &rmq.AmqpConnOptions{RecoveryConfiguration: &rmq.RecoveryConfiguration{}}))
	e.t.Cleanup(func() { e.ok(conn.Close(context.Background())) })
	return conn
}

func TestTopologyThroughRabbitMQsClient(t *testing.T) {
	e := newEnv(t)
	conn := e.client()
	management := conn.Management()
	const name = "a queue/with odd+signs"
	q := must(management.DeclareQueue(e.ctx, &rmq.QuorumQueueSpecification{Name: name, MaxLength: 10}))
	e.equal([]any{q.Name(), q.Type(), q.IsDurable(), q.Arguments()["x-max-length"]}, []any{name, rmq.Quorum, true, int64(10)})
	_, err := management.DeclareQueue(e.ctx, &rmq.QuorumQueueSpecification{Name: name, MaxLength: 11})
	e.equal(errors.Is(err, rmq.ErrPreconditionFailed), true)
	must(management.DeclareExchange(e.ctx, &rmq.TopicExchangeSpecification{Name: "x"}))
	_, err = management.DeclareExchange(e.ctx, &rmq.FanOutExchangeSpecification{Name: "x"})
	e.equal(errors.Is(err, rmq.ErrPreconditionFailed), true)
	binding := must(management.Bind(e.ctx, &rmq.ExchangeToQueueBindingSpecification{SourceExchange: "x", DestinationQueue: name, BindingKey: "a b.#"}))

	publisher := must(conn.NewPublisher(e.ctx, &rmq.ExchangeAddress{Exchange: "x", Key: "a b.c"}, nil))
	for range 2 {
		e.equal(must(publisher.Publish(e.ctx, rmq.NewMessage([]byte("a")))).Outcome, &rmq.StateAccepted{})
	}
	e.eventually(uint64(2), func() any { return must(management.QueueInfo(e.ctx, name)).MessageCount() })
	e.equal(must(management.PurgeQueue(e.ctx, name)), 2)
	e.ok(management.Unbind(e.ctx, binding))
	e.equal(must(publisher.Publish(e.ctx, rmq.NewMessage([]byte("a")))).Outcome, &rmq.StateReleased{})
	e.ok(management.DeleteExchange(e.ctx, "x"))
	e.ok(management.DeleteQueue(e.ctx, name))
	_, err = management.QueueInfo(e.ctx, name)
	e.equal(errors.Is(err, rmq.ErrDoesNotExist), true)
}

func TestTheAnonymousRelay(t *testing.T) {
	e := newEnv(t)
	q := e.declare("q", nil)
	publisher := must(e.client().NewPublisher(e.ctx, nil, nil))
	outcome := func(to string) amqp.DeliveryState {
		m := text("a")
		m.Properties = &amqp.MessageProperties{To: &to}
		return must(publisher.Publish(e.ctx, m)).Outcome
	}
	e.refused(outcome("/exchanges/none").(*rmq.StateRejected).Error, amqp.ErrCondNotFound)
	e.equal(outcome("/queues/none"), &rmq.StateReleased{})
	e.equal(outcome(q), &rmq.StateAccepted{})
	e.expect(e.receiver(q), "a")
}

// manager sends requests that the client has no method for.
type manager struct {
	*env
	requests *amqp.Sender
	replies  *amqp.Receiver
}

func (e *env) manager() manager {
	paired, settled := map[string]any{"paired": true}, amqp.SenderSettleModeSettled.Ptr()
	return manager{
		e, must(e.session.NewSender(e.ctx, "/management", &amqp.SenderOptions{Name: "pair", Properties: paired, SettlementMode: settled, SourceAddress: "me"})),
		must(e.session.NewReceiver(e.ctx, "/management", &amqp.ReceiverOptions{
			Name: "pair", Properties: paired, RequestedSenderSettleMode: settled, TargetAddress: "me", Credit: 100,
		})),
	}
}

func (m manager) ask(method, target string, body any, status string) any {
	m.t.Helper()
	m.ok(m.sender("/exchanges/amq.fanout").Close(m.ctx)) // RabbitMQ needs the credit for a reply first
	m.ok(m.requests.Send(m.ctx, &amqp.Message{Properties: &amqp.MessageProperties{Subject: &method, To: &target, ReplyTo: new("$me")}, Value: body}, nil))
	reply := must(m.replies.Receive(m.ctx, nil))
	if *reply.Properties.Subject != status {
		m.t.Fatalf("%s %s: got %s %v, want %s", method, target, *reply.Properties.Subject, reply.Value, status)
	}
	return reply.Value
}

func TestManagementStatuses(t *testing.T) {
	type body = map[string]any
	m, none := newEnv(t).manager(), amqp.Null{}
	m.ask("PUT", "/queues/q", body{}, "201")
	m.ask("PUT", "/queues/q", body{}, "200")
	m.ask("PUT", "/queues/q", body{"durable": false}, "409")
	m.ask("PUT", "/queues/r", body{"colour": "red"}, "400")
	m.ask("PUT", "/queues/r", body{"arguments": body{"x-message-ttl": "soon"}}, "409")
	m.ask("PUT", "/queues/amq.r", body{}, "403")
	m.ask("PUT", "/queues/a%0Ab", body{}, "400")
	m.ask("DELETE", "/queues/none", none, "200")
	m.ask("DELETE", "/queues/none/messages", none, "404")
	m.ask("PUT", "/exchanges/x", body{"type": "unheard-of"}, "400")
	m.ask("PUT", "/exchanges/amq.x", body{}, "403")
	m.ask("PUT", "/exchanges/amq.direct", body{}, "204")
	m.ask("DELETE", "/exchanges/amq.direct", none, "403")
	m.ask("POST", "/bindings", body{"source": "none", "destination_queue": "q", "binding_key": "", "arguments": body{}}, "400")

	for _, colour := range []string{"red", "blue"} {
		m.ask("POST", "/bindings", body{"source": "amq.headers", "destination_queue": "q", "binding_key": "a b", "arguments": body{"colour": colour}}, "204")
	}
	const query = "/bindings?src=amq.headers&dstq=q&key=a+b"
	both := m.ask("GET", query, none, "200").([]any)
	m.equal(len(both), 2)
	m.ask("DELETE", both[0].(body)["location"].(string), none, "204")
	m.equal(m.ask("GET", query, none, "200"), both[1:])
}
