//go:build unix

package cluster

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
)

func TestLinksRunOnceAndOutliveTheLeader(t *testing.T) {
	t.Parallel()
	peer := brokertest.New(t)
	conn, err := amqp.Dial(peer.URL())
	check(t, err)
	defer func() { _ = conn.Close() }()
	far, err := conn.Channel()
	check(t, err)
	check(t, far.Confirm(false))
	c := newCluster(t, false).start()
	leader := c.leader()
	survivor := c.others(leader)[0]
	ch := survivor.channel()
	declare(t, ch, "q", nil)
	check(t, ch.QueueBind("q", "", "amq.fanout", false, nil))
	for _, words := range []string{
		"declare shovel s --src-queue far --dest-queue q --src-uri " + peer.URL(), "declare upstream u " + peer.URL(),
		"declare policy p ^amq.fanout$ --apply-to exchanges --set federation-upstream=u",
	} {
		_, err := survivor.command(strings.Fields(words)...)
		check(t, err)
	}
	eventually(t, "both links", func() bool {
		_, shovels := survivor.get("/api/shovels")
		_, links := survivor.get("/api/federation-links")
		return strings.Contains(shovels, `"running"`) && strings.Contains(links, `"running"`)
	})
	if q, err := far.QueueDeclarePassive("far", true, false, false, false, nil); err != nil || q.Consumers != 1 {
		t.Fatalf("the source has %d consumers: %v", q.Consumers, err)
	}

	leader.kill()
	publish(t, far, "far", "shovelled")
	check(t, far.Publish("amq.fanout", "", false, false, persistent([]byte("federated"))))
	ch = survivor.channel()
	eventually(t, "both messages", func() bool { return declare(t, ch, "q", nil) == 2 })
}
