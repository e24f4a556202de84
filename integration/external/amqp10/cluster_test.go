package amqp10

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/Azure/go-amqp"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker"
)

// memberAddress is below the range of outgoing ports, so it stays free.
func memberAddress() string {
	for {
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 15700+rand.IntN(4000))); err == nil {
			_ = l.Close() // it was only a look
			return l.Addr().String()
		}
	}
}

// onAFollower starts a cluster, and connects to a member that is not going to lead: the
// leadership passes to the one that was started last.
func onAFollower(t *testing.T) (e *env, leader *broker.Broker) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	e = &env{t: t, ctx: ctx, vhost: "/"}
	secret, peers := filepath.Join(t.TempDir(), "secret"), map[string]string{}
	e.ok(os.WriteFile(secret, []byte("a secret for one test only"), 0o600))
	ids := []string{"n1", "n2", "n3"}
	for _, id := range ids {
		peers[id] = memberAddress()
	}
	var members []*broker.Broker
	for _, id := range ids {
		b := must(broker.Start(broker.Config{
			DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", NodeID: id, Peers: peers, ClusterSecretFile: secret,
		}))
		t.Cleanup(func() { e.ok(b.Close()) })
		members = append(members, b)
	}
	api := must(rabbithole.NewClient(members[0].HTTPURL(), "guest", "guest"))
	var name string
	e.eventually(true, func() any {
		overview, err := api.Overview()
		if err == nil {
			name = overview.Node
		}
		return err == nil
	})
	var follower *broker.Broker
	for i, b := range members {
		if ids[i] == name {
			leader = b
		} else if follower == nil {
			follower = b
		}
	}
	e.url = *must(url.Parse(follower.URL()))
	e.connect()
	return e, leader
}

func TestLinksOutlastAClustersLeader(t *testing.T) {
	if external() {
		t.Skip("only settmq does this")
	}
	e, leader := onAFollower(t)
	q := e.declare("q", amqp091.Table{"x-queue-type": "quorum"})
	coloured := func(body, colour string) *amqp.Message {
		m := text(body)
		m.ApplicationProperties = map[string]any{"colour": colour}
		return m
	}
	sender := e.sender(q)
	red := must(e.session.NewReceiver(e.ctx, q, &amqp.ReceiverOptions{Credit: -1, Filters: []amqp.LinkFilter{amqp.NewSelectorFilter("colour = 'red'")}}))
	own := must(e.session.NewReceiver(e.ctx, "", &amqp.ReceiverOptions{DynamicAddress: true}))
	e.ok(red.IssueCredit(3))
	e.send(q, coloured("blue", "blue"), coloured("1", "red"))
	old := e.expect(red, "1")

	e.ok(leader.Close())

	// The repeat takes the second credit, and the next message the last.
	again := e.expect(red, "1")
	e.ok(red.AcceptMessage(e.ctx, old))
	for _, body := range []string{"2", "3"} {
		e.equal(e.outcome(sender, coloured(body, "red")), &amqp.StateAccepted{})
	}
	e.ok(red.AcceptMessage(e.ctx, e.expect(red, "2")))
	e.equal(e.ready("q")(), 2)
	e.ok(red.AcceptMessage(e.ctx, again))
	e.ok(red.IssueCredit(2))
	e.ok(red.ModifyMessage(e.ctx, e.expect(red, "3"), &amqp.ModifyMessageOptions{DeliveryFailed: true, Annotations: amqp.Annotations{"x-why": "later"}}))
	e.equal(e.expect(red, "3").Annotations["x-why"], "later")
	e.ok(red.IssueCredit(5))
	e.ok(red.DrainCredit(e.ctx, nil))

	e.send(own.Address(), text("mine"))
	e.expect(own, "mine")
}
