package amqp10

import (
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"
)

// These tests attach and send as Qpid JMS does. They are no run of that client.

var asTopic = []string{"topic"}

// addressed returns a message of a producer that has no destination of its own.
func addressed(body, to string, topic bool) *amqp.Message {
	m := text(body)
	m.Properties, m.Annotations = &amqp.MessageProperties{To: &to}, amqp.Annotations{"x-opt-jms-dest": int8(0)}
	if topic {
		m.Annotations["x-opt-jms-dest"] = int8(1)
	}
	return m
}

func TestATopicNeedsNoSubscriber(t *testing.T) {
	e := settmqOnly(t)
	s := must(e.session.NewSender(e.ctx, "news", &amqp.SenderOptions{TargetCapabilities: asTopic}))
	e.equal(e.outcome(s, text("unheard")), &amqp.StateAccepted{})
	e.send("", addressed("unheard", "news", true))
	r := must(e.session.NewReceiver(e.ctx, "news", &amqp.ReceiverOptions{SourceCapabilities: asTopic}))
	e.send("", addressed("heard", "news", true))
	e.expect(r, "heard")
}

func TestARelayDeclaresAQueueAsALinkWould(t *testing.T) {
	e := settmqOnly(t)
	e.send("", addressed("a", "new", false))
	e.server.Restart()
	e.connect()
	e.expect(e.receiver("/queues/new"), "a")
}

func TestWhatASubscriberDoesNotSelectDoesNotPileUp(t *testing.T) {
	e := settmqOnly(t)
	filter := amqp.NewSelectorFilter("JMSType = 'order.paid'")
	r := must(e.session.NewReceiver(e.ctx, "orders", &amqp.ReceiverOptions{Credit: 9, SourceCapabilities: asTopic, Filters: []amqp.LinkFilter{filter}}))
	e.send("/exchanges/amq.topic/orders", orders()...)
	e.expect(r, "b")
	queues := must(e.api.ListQueuesIn(e.vhost))
	e.equal(len(queues), 1)
	e.equal(queues[0].MessagesReady, 0)
}

func TestAStreamsGroupCanHaveASelector(t *testing.T) {
	e := settmqOnly(t)
	stream := e.declare("stream", amqp091.Table{"x-queue-type": "stream"})
	e.send(stream, orders()...)
	options := amqp.ReceiverOptions{Credit: 9, Properties: map[string]any{"x-stream-group": "g"}, Filters: []amqp.LinkFilter{sql("region = 'eu'")}}
	_, err := e.session.NewReceiver(e.ctx, stream, &options)
	e.refused(err, amqp.ErrCondPreconditionFailed)
	options.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter("region = 'eu'")}
	e.expect(must(e.session.NewReceiver(e.ctx, stream, &options)), strings.Fields("a c end")...)
}

func TestASelectorInALinksPropertiesAddsToItsFilters(t *testing.T) {
	e := settmqOnly(t)
	q := e.declare("q", nil)
	e.send(q, orders()...)
	options := amqp.ReceiverOptions{Credit: 9, Properties: map[string]any{"x-selector": "price > 6"}, Filters: []amqp.LinkFilter{sql("region = 'eu'")}}
	e.expect(must(e.session.NewReceiver(e.ctx, q, &options)), "c", "end")
}
