//go:build unix

package cluster

import (
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// joinGroup returns the next message of a stream's group, and leaves the group.
func joinGroup(t *testing.T, ch *amqp.Channel, stream, group string) string {
	t.Helper()
	check(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume(stream, "one", false, false, false, false, amqp.Table{"x-stream-group": group})
	check(t, err)
	d := <-deliveries
	check(t, ch.Cancel("one", false))
	check(t, d.Ack(false))
	return string(d.Body)
}

func TestDelaysAndStreamPositionsOutliveTheLeader(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	leader := c.leader()
	ch := leader.channel()
	declare(t, ch, "ledger", amqp.Table{"x-queue-type": "stream"})
	publish(t, ch, "ledger", "first", "second")
	if got := joinGroup(t, ch, "ledger", "billing"); got != "first" {
		t.Fatalf("a new group starts at %q", got)
	}

	declare(t, ch, "q", nil)
	check(t, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	check(t, ch.QueueBind("q", "", "later", false, nil))
	m := persistent([]byte("reminder"))
	m.MessageId, m.Headers = "r1", amqp.Table{"x-delay": int32(3_600_000)}
	confirm, err := ch.PublishWithDeferredConfirm("later", "", false, false, m)
	check(t, err)
	if !confirm.Wait() { // this also covers the ack before it
		t.Fatal("the delayed message was not confirmed")
	}

	leader.kill()
	survivor := c.others(leader)[0]
	ch = survivor.channel()
	expect(t, ch, "q")
	succeeded(t, "Released 1.")(survivor.command("delayed", "release", "later", "r1"))
	expect(t, ch, "q", "reminder")
	if got := joinGroup(t, ch, "ledger", "billing"); got != "second" {
		t.Errorf("the group goes on at %q", got)
	}
}

func TestABackupThroughAFollowerRestoresAsASingleNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	follower := c.others(c.leader())[0]
	ch := follower.channel()
	declare(t, ch, "q", nil)
	publish(t, ch, "q", "one", "two")
	file := filepath.Join(t.TempDir(), "backup")
	succeeded(t, "")(follower.command("backup", file))

	follower.stop()
	refused(t, "cannot be repaired alone")(settmq("check", "--drop-damaged", "--data-dir", follower.dir))

	single := newNode(t, "single")
	succeeded(t, "")(settmq("restore", file, "--data-dir", single.dir))
	single.start()
	expect(t, single.channel(), "q", "one", "two")
}
