package brokertest_test

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/settmq/settmq/broker/brokertest"
)

// No test here closes its clients: a broker must clean up after those too.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestParallelBrokersShareNothing(t *testing.T) {
	for n := range 16 {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			t.Parallel()
			s := brokertest.New(t)
			ch := channel(s.URL())
			arguments := amqp.Table{"x-message-ttl": time.Hour.Milliseconds()}
			declare(ch, "q", arguments)
			for range n {
				check(ch.Publish("", "q", false, false, amqp.Publishing{}))
			}
			want := n
			if n%2 == 1 {
				s.Advance(time.Hour)
				want = 0
			}
			if got := declare(ch, "q", arguments).Messages; got != want {
				t.Errorf("%d messages, want %d", got, want)
			}
		})
	}
}

// chain declares the queues "0" to "hops", each of which holds a message for an
// hour and passes it to the next.
func chain(ch *amqp.Channel, hops int) {
	declare(ch, fmt.Sprint(hops), nil)
	for i := range hops {
		declare(ch, fmt.Sprint(i), amqp.Table{
			"x-message-ttl": time.Hour.Milliseconds(), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": fmt.Sprint(i + 1),
		})
	}
}

func expectReady(t *testing.T, ch *amqp.Channel, queue string, want int) {
	t.Helper()
	if q, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil); err != nil || q.Messages != want {
		t.Fatalf("queue %s has %d messages, want %d (error %v)", queue, q.Messages, want, err)
	}
}

func TestAdvanceFiresAWholeChainAfterUnconfirmedPublishes(t *testing.T) {
	t.Parallel()
	const hops, messages = 5, 3000 // more than a queue expires in one step
	s := brokertest.New(t)
	ch := channel(s.URL())
	chain(ch, hops)
	for i := range messages {
		check(ch.Publish("", "0", false, false, amqp.Publishing{MessageId: fmt.Sprint(i), Body: make([]byte, 500)}))
	}
	s.Advance(210 * time.Minute)
	expectReady(t, ch, "3", messages)
	s.Advance(91 * time.Minute)
	expectReady(t, ch, "5", messages)

	deliveries, err := ch.Consume("5", "", true, false, false, false, nil)
	check(err)
	for i := range messages {
		d := <-deliveries
		deaths := d.Headers["x-death"].([]any)
		if d.MessageId != fmt.Sprint(i) || len(deaths) != hops {
			t.Fatalf("message %d is %s, with %d deaths", i, d.MessageId, len(deaths))
		}
		diedAt := func(i int) time.Time { return deaths[i].(amqp.Table)["time"].(time.Time) }
		if took := diedAt(0).Sub(diedAt(hops - 1)).Round(time.Hour); took != (hops-1)*time.Hour {
			t.Fatalf("its deaths lie %v apart", took)
		}
	}
}

func TestRestartKeepsTheURLTheClockAndDeadlines(t *testing.T) {
	t.Parallel()
	s := brokertest.New(t)
	url := s.URL()
	ch := channel(url)
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	chain(ch, 1)
	check(ch.Publish("", "0", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent}))
	s.Advance(40 * time.Minute)

	s.Restart()
	if told := <-closed; told == nil || told.Code != amqp.ConnectionForced || s.URL() != url {
		t.Errorf("the client was told %v, and the URL is %s", told, s.URL())
	}
	ch = channel(url)
	expectReady(t, ch, "0", 1)
	s.Advance(20 * time.Minute)
	expectReady(t, ch, "1", 1)
}

func TestDropConnectionsLooksLikeANetworkFault(t *testing.T) {
	t.Parallel()
	s := brokertest.New(t)
	ch := channel(s.URL())
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	_, err := ch.QueueDeclare("mine", false, false, true, false, nil)
	check(err)
	check(ch.Publish("", "mine", false, false, amqp.Publishing{}))

	s.DropConnections()
	if q := declare(channel(s.URL()), "mine", nil); q.Messages != 0 {
		t.Errorf("the exclusive queue's message is still there")
	}
	if told := <-closed; told == nil || told.Server {
		t.Errorf("the client saw %v", told)
	}
}
