package amqp10

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp091 "github.com/rabbitmq/amqp091-go"
)

func TestManyMessagesArriveInOrder(t *testing.T) {
	for name, settled := range map[string]amqp.SenderSettleMode{"unsettled": amqp.SenderSettleModeUnsettled, "settled": amqp.SenderSettleModeSettled} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			const count = 5500 // more than one grant of credit, and than go-amqp's window
			q := e.declare("q", nil)
			s := must(e.session.NewSender(e.ctx, q, &amqp.SenderOptions{SettlementMode: &settled}))
			var last amqp.SendReceipt
			for n := range count {
				if settled == amqp.SenderSettleModeSettled {
					e.ok(s.Send(e.ctx, text(strconv.Itoa(n)), nil))
				} else {
					last = must(s.SendWithReceipt(e.ctx, text(strconv.Itoa(n)), nil))
				}
			}
			if settled == amqp.SenderSettleModeUnsettled {
				e.equal(must(last.Wait(e.ctx)), &amqp.StateAccepted{})
			}
			r := must(e.session.NewReceiver(e.ctx, q, &amqp.ReceiverOptions{Credit: 1000, RequestedSenderSettleMode: &settled}))
			for n := range count {
				e.ok(r.AcceptMessage(e.ctx, e.expect(r, strconv.Itoa(n))))
			}
			e.ok(r.Close(e.ctx))
			e.equal(e.ready("q")(), 0)
		})
	}
}

func TestALargeMessageOverSmallFrames(t *testing.T) {
	e := newEnv(t)
	q := e.declare("q", nil)
	body := make([]byte, 3<<20)
	must(rand.Read(body))
	e.send(q, amqp.NewMessage(body))
	e.session = must(e.dial(e.url, amqp.ConnOptions{MaxFrameSize: 512}).NewSession(e.ctx, nil))
	e.equal(bytes.Equal(must(e.receiver(q).Receive(e.ctx, nil)).GetData(), body), true)
}

func TestAPublishersOutcomes(t *testing.T) {
	e := newEnv(t)
	full := e.declare("full", amqp091.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	e.equal(e.outcome(e.sender("/exchanges/amq.direct/nobody"), text("a")), &amqp.StateReleased{})
	_, rejected := e.outcome(e.sender(full), text("a")).(*amqp.StateRejected)
	e.equal(rejected, true)
}

func TestAConsumersOutcomes(t *testing.T) {
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			e := newEnv(t)
			dead := e.declare("dead", nil)
			q := e.declare("q", amqp091.Table{"x-queue-type": queueType, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
			expiring := text("a")
			expiring.Header.TTL = time.Hour
			e.send(q, expiring)
			r := e.receiver(q)
			m := e.expect(r, "a")
			e.equal(*m.Header, amqp.MessageHeader{Durable: true, Priority: 4, TTL: time.Hour, FirstAcquirer: true})
			e.equal(m.Annotations, amqp.Annotations{"x-exchange": "", "x-routing-key": "q"})

			e.ok(r.ModifyMessage(e.ctx, m, &amqp.ModifyMessageOptions{DeliveryFailed: true, Annotations: amqp.Annotations{"x-opt-why": "busy"}}))
			m = e.expect(r, "a")
			e.equal(m.Header.FirstAcquirer, false)
			if queueType == "quorum" {
				e.equal([]any{m.Header.DeliveryCount, m.Annotations["x-delivery-count"], m.Annotations["x-opt-why"]}, []any{uint32(1), int64(1), "busy"})
			}
			e.ok(r.ReleaseMessage(e.ctx, m))
			e.ok(r.RejectMessage(e.ctx, e.expect(r, "a"), nil))
			e.send(q, text("b"))
			e.ok(r.ModifyMessage(e.ctx, e.expect(r, "b"), &amqp.ModifyMessageOptions{UndeliverableHere: true}))

			letters := e.receiver(dead)
			m = e.expect(letters, "a")
			e.expect(letters, "b")
			e.equal([]any{m.Header.TTL, m.Header.FirstAcquirer, m.Annotations["x-first-death-reason"]}, []any{time.Duration(0), false, "rejected"})
			death := m.Annotations["x-opt-deaths"].([]map[any]any)[0]
			e.equal(time.Since(death["first-time"].(time.Time)).Abs() < time.Hour, true)
			delete(death, "first-time")
			delete(death, "last-time")
			e.equal(death, map[any]any{
				"queue": "q", "reason": "rejected", "count": uint64(1), "exchange": "", "routing-keys": []string{"q"}, "ttl": uint32(3_600_000),
			})
		})
	}
}

func TestADetachReturnsWhatIsUnsettled(t *testing.T) {
	e := newEnv(t)
	q := e.declare("q", nil)
	e.send(q, text("a"), text("b"), text("c"))
	r := e.receiver(q)
	e.ok(r.AcceptMessage(e.ctx, e.expect(r, "a", "b")))
	e.expect(r, "c")
	e.ok(r.Close(e.ctx))
	e.expect(e.receiver(q), "a", "c")
}

func TestDrain(t *testing.T) {
	e := newEnv(t)
	q := e.declare("q", nil)
	e.send(q, text("a"))
	r := must(e.session.NewReceiver(e.ctx, q, &amqp.ReceiverOptions{Credit: -1}))
	e.ok(r.IssueCredit(5))
	e.expect(r, "a")
	e.ok(r.DrainCredit(e.ctx, nil))
	e.send(q, text("b"), text("c"))
	e.eventually(2, e.ready("q"))
	e.ok(r.IssueCredit(1))
	e.expect(r, "b")
	e.equal(e.ready("q")(), 1)
}

func TestAConsumerOfHigherPriorityGoesFirst(t *testing.T) {
	e := newEnv(t)
	q := e.declare("q", nil)
	low := e.receiver(q)
	high := must(e.session.NewReceiver(e.ctx, q, &amqp.ReceiverOptions{Credit: -1, Properties: map[string]any{"rabbitmq:priority": int32(5)}}))
	e.ok(high.IssueCredit(2))
	e.ok(e.sender(q).Close(e.ctx)) // the credit has arrived once this is answered
	e.send(q, text("a"), text("b"), text("c"))
	e.expect(high, "a", "b")
	e.expect(low, "c")
}

func TestOlderAddresses(t *testing.T) {
	e := newEnv(t)
	e.send("bare", text("a"))
	e.send("/queue/bare", text("b"))
	e.send("/amq/queue/bare", text("c"))
	e.expect(e.receiver("/queue/bare"), "a", "b", "c")

	r := e.receiver("/topic/eu.*")
	e.send("/topic/eu.west", text("d"))
	bySubject := text("e")
	bySubject.Properties = &amqp.MessageProperties{Subject: new("eu.north")}
	e.send("/exchange/amq.topic", bySubject)
	e.equal(e.expect(r, "d", "e").Annotations["x-routing-key"], "eu.north")
}

func TestWhatIsMissingOrGoesEndsOnlyItsLink(t *testing.T) {
	e := newEnv(t)
	for _, address := range []string{"/queues/none", "/exchanges/none/k", "/amq/queue/none"} {
		_, err := e.session.NewSender(e.ctx, address, nil)
		e.refused(err, amqp.ErrCondNotFound)
	}
	_, err := e.session.NewReceiver(e.ctx, "/queues/none", nil)
	e.equal(e.refused(err, amqp.ErrCondNotFound), "no queue 'none' in vhost '"+e.vhost+"'")
	_, err = e.session.NewSender(e.ctx, "/exchanges/a/b/c", nil)
	e.refused(err, amqp.ErrCondInvalidField)
	must(e.channel.QueueDeclare("mine", false, false, true, false, nil))
	_, err = e.session.NewReceiver(e.ctx, "/queues/mine", nil)
	e.refused(err, amqp.ErrCondResourceLocked)

	q := e.declare("q", nil)
	s, r := e.sender(q), e.receiver(q)
	e.ok(s.Send(e.ctx, text("a"), nil))
	e.expect(r, "a")
	must(e.channel.QueueDelete("q", false, false, false))
	_, err = r.Receive(e.ctx, nil)
	e.refused(err, amqp.ErrCondResourceDeleted)
	for err = nil; err == nil; {
		err = s.Send(e.ctx, text("b"), nil)
	}
	e.refused(err, amqp.ErrCondResourceDeleted)
	if external() {
		e.connect() // RabbitMQ ends the session if a transfer has crossed its detach
	}
	e.send(e.declare("next", nil), text("c"))
}

func TestADynamicQueueEndsWithItsLink(t *testing.T) {
	e := newEnv(t)
	r := must(e.session.NewReceiver(e.ctx, "", &amqp.ReceiverOptions{DynamicAddress: true, SourceCapabilities: []string{"temporary-queue"}}))
	e.equal(strings.HasPrefix(r.Address(), "/queues/amq.dyn-"), true)
	e.send(r.Address(), text("a"))
	e.expect(r, "a")
	e.ok(r.Close(e.ctx))
	_, err := e.session.NewSender(e.ctx, r.Address(), nil)
	e.refused(err, amqp.ErrCondNotFound)
}

func TestADirectReplyFromAMQP091(t *testing.T) {
	e := newEnv(t)
	replies := must(e.session.NewReceiver(e.ctx, "", &amqp.ReceiverOptions{
		DynamicAddress: true, SourceCapabilities: []string{"rabbitmq:volatile-queue"}, SourceExpiryPolicy: amqp.ExpiryPolicyLinkDetach,
		RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr(),
	}))
	request := text("ping")
	request.Properties = &amqp.MessageProperties{ReplyTo: new(replies.Address())}
	e.send(e.declare("q", nil), request)
	d := <-must(e.channel.Consume("q", "", true, false, false, false, nil))
	e.ok(e.channel.Publish("", d.ReplyTo, false, false, amqp091.Publishing{Body: []byte("pong")}))
	e.expect(replies, "pong")
}

func TestPermissions(t *testing.T) {
	e := newEnv(t)
	q := e.declare("q", nil)
	e.ok(must(e.api.PutUser(e.vhost, rabbithole.UserSettings{Password: "secret"})).Body.Close())
	t.Cleanup(func() { e.ok(must(e.api.DeleteUser(e.vhost)).Body.Close()) })
	e.ok(must(e.api.UpdatePermissionsIn(e.vhost, e.vhost, rabbithole.Permissions{Configure: "^$", Write: "^amq.fanout$", Read: "^$"})).Body.Close())
	as := e.url
	as.User = url.UserPassword(e.vhost, "secret")
	conn := e.dial(as, amqp.ConnOptions{})
	session := func() *amqp.Session { return must(conn.NewSession(e.ctx, nil)) }

	_, err := session().NewReceiver(e.ctx, q, nil)
	e.refused(err, amqp.ErrCondUnauthorizedAccess)
	_, err = session().NewSender(e.ctx, q, nil)
	e.refused(err, amqp.ErrCondUnauthorizedAccess)
	_, err = session().NewSender(e.ctx, "undeclared", nil)
	e.refused(err, amqp.ErrCondUnauthorizedAccess)

	forged := text("a")
	forged.Properties = &amqp.MessageProperties{UserID: []byte("guest")}
	e.refused(must(session().NewSender(e.ctx, "/exchanges/amq.fanout", nil)).Send(e.ctx, forged, nil), amqp.ErrCondUnauthorizedAccess)
}

func TestTheConnectionIsListedAndCanBeClosed(t *testing.T) {
	e := newEnv(t)
	conn := e.dial(e.url, amqp.ConnOptions{ContainerID: "box", Properties: map[string]any{"connection_name": "mine"}})
	var name string
	e.eventually("AMQP 1-0", func() any {
		for _, c := range must(e.api.ListVhostConnections(e.vhost)) {
			if c.ClientProperties["connection_name"] == "mine" {
				name = c.Name
				return c.Protocol
			}
		}
		return nil
	})
	request := must(http.NewRequestWithContext(e.ctx, http.MethodGet, e.api.Endpoint+"/api/connections/"+url.PathEscape(name), nil))
	request.SetBasicAuth(e.api.Username, e.api.Password)
	response := must(http.DefaultClient.Do(request))
	e.equal(bytes.Contains(must(io.ReadAll(response.Body)), []byte(`"container_id":"box"`)), true)
	e.ok(response.Body.Close())
	e.ok(must(e.api.CloseConnection(name)).Body.Close())
	select {
	case <-conn.Done():
	case <-e.ctx.Done():
		t.Fatal("the connection is still open")
	}
	e.equal(strings.Contains(conn.Err().Error(), "Connection forced: "), true)
}

func TestAcceptedMessagesOutliveARestart(t *testing.T) {
	e := settmqOnly(t)
	m := text("a")
	m.Properties = &amqp.MessageProperties{MessageID: uint64(7), Subject: new("s"), GroupSequence: new(uint32(3))}
	m.Footer = amqp.Annotations{"x-sum": int64(1)}
	e.send("declared-by-its-address", m)
	e.server.Restart()
	e.connect()
	got := e.expect(e.receiver("/queues/declared-by-its-address"), "a")
	e.equal([]any{got.Properties, got.Footer}, []any{m.Properties, m.Footer})
}
