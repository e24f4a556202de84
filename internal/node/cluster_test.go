package node_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/node/durable"
	"github.com/settmq/settmq/persistence"
)

// Three members in one process serve through each node, go on when one closes,
// and leave no goroutine behind.
func TestEmbeddedCluster(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	secret := filepath.Join(t.TempDir(), "secret")
	must(os.WriteFile(secret, []byte("a secret for one test only"), 0o600))
	peers, held := map[string]string{}, map[string]net.Listener{}
	for _, name := range []string{"a", "b", "c"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(err)
		peers[name], held[name] = l.Addr().String(), l
	}
	var nodes []*node.Node
	for _, name := range []string{"a", "b", "c"} {
		must(held[name].Close())
		n, err := durable.Start(node.Config{
			Store: persistence.NewMemory(), AMQPAddr: "127.0.0.1:0", NodeID: name, Peers: peers, ClusterSecretFile: secret,
		})
		must(err)
		defer func() { must(n.Close()) }()
		nodes = append(nodes, n)
	}

	// count publishes one message through n, and returns how many there were before.
	count := func(n *node.Node) int {
		conn, err := amqp091.Dial(n.URL().String())
		for start := time.Now(); err != nil && time.Since(start) < time.Minute; time.Sleep(10 * time.Millisecond) {
			conn, err = amqp091.Dial(n.URL().String())
		}
		must(err)
		defer func() { must(conn.Close()) }()
		ch, err := conn.Channel()
		must(err)
		must(ch.Confirm(false))
		q, err := ch.QueueDeclare("q", true, false, false, false, nil)
		must(err)
		confirm, err := ch.PublishWithDeferredConfirm("", "q", false, false, amqp091.Publishing{DeliveryMode: amqp091.Persistent})
		must(err)
		if !confirm.Wait() {
			t.Fatal("the message was not confirmed")
		}
		return q.Messages
	}
	for want, n := range append(nodes, nodes[1:]...) {
		if want == len(nodes) {
			must(nodes[0].Close())
		}
		if got := count(n); got != want {
			t.Fatalf("the queue has %d messages, want %d", got, want)
		}
	}
}
