//go:build unix

package cluster

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const healthPath = "/api/health/checks/live"

func (c *cluster) transferTo(n *node) {
	c.t.Helper()
	if out, err := c.others(n)[0].clusterCommand("transfer-leader", n.name); err != nil || out != n.name+" is the leader\n" {
		c.t.Fatalf("transfer-leader: %v: %s", err, out)
	}
}

// refused checks the output of a command that must fail.
func refused(t *testing.T, want string) func(string, error) {
	return func(out string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(out, want) {
			t.Errorf("got %v and %q, want a failure with %q", err, out, want)
		}
	}
}

func succeeded(t *testing.T, want string) func(string, error) {
	return func(out string, err error) {
		t.Helper()
		if err != nil || !strings.Contains(out, want) {
			t.Fatalf("got %v and %q, want a success with %q", err, out, want)
		}
	}
}

func TestGrowFromOneNodeAndRecoverToOne(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false)
	seed := c.nodes[2]
	seed.flags = nil
	seed.start()
	large := strings.Repeat("large ", 1<<18)
	ch := seed.channel()
	declare(t, ch, "q", nil)
	publish(t, ch, "q", "before", large)
	refused(t, "a single node")(seed.clusterCommand("status"))
	seed.stop()

	c.configure(seed, c.nodes...)
	c.start()
	publish(t, c.nodes[0].channel(), "q", large+"too", "after")
	c.transferTo(c.nodes[0])
	for _, n := range c.nodes {
		n.kill()
	}

	survivor := c.nodes[0]
	survivor.flags = nil
	refused(t, "belongs to cluster member n1")(settmq(survivor.serveArgs()...))
	refused(t, "is not a data directory")(settmq("cluster", "recover", "--force", "--data-dir", survivor.dir+"x"))
	succeeded(t, "Nothing was changed")(settmq("cluster", "recover", "--data-dir", survivor.dir))
	succeeded(t, "now a single node's")(settmq("cluster", "recover", "--force", "--data-dir", survivor.dir))
	succeeded(t, "4 messages")(settmq("check", "--data-dir", survivor.dir))

	// The members of the old cluster are strangers to the new one until they are emptied.
	c.configure(survivor, c.nodes...)
	survivor.start()
	c.nodes[1].start()
	survivor.awaitLog("only an empty data directory can join")
	c.nodes[1].kill()
	survivor.kill()
	for _, n := range c.others(survivor) {
		check(t, os.RemoveAll(n.dir))
	}
	c.start()
	c.transferTo(c.nodes[1])
	expect(t, c.nodes[2].channel(), "q", "before", large, large+"too", "after")
}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	ch := c.leader().channel()
	declare(t, ch, "q", nil)
	publish(t, ch, "q", "delivered", "untouched")
	_, _, err := ch.Get("q", false)
	check(t, err)
	// The leader's turn comes second. Whichever node is left, the leadership moves once.
	leader := c.awaitWhole()
	order := []*node{c.others(leader)[1], leader, c.others(leader)[0]}
	for i, n := range order {
		w, own := newWitness(t, order[(i+1)%3]), n.channel().NotifyClose(make(chan *amqp.Error, 1))
		n.stop()
		if reason := <-own; reason == nil || reason.Code != amqp.ConnectionForced {
			t.Errorf("a client of the node that stops was closed with %v, want 320", reason)
		}
		check(t, w.probe())
		eventually(t, n.name+" is missed", func() bool {
			return slices.ContainsFunc(c.leader().members(), func(m member) bool { return m.Name == n.name && !m.Running })
		})
		n.start()
		if leads, want := c.awaitWhole(), order[1-min(i, 1)]; leads != want {
			t.Errorf("%s leads after the restart of %s, want %s", leads.name, n.name, want.name)
		}
	}
	if got := expect(t, c.awaitWhole().channel(), "q", "delivered", "untouched"); !got[0].Redelivered || got[1].Redelivered {
		t.Errorf("redelivered is %v and %v, want it only on the message that was delivered", got[0].Redelivered, got[1].Redelivered)
	}
}

func TestMinorityServesNobody(t *testing.T) {
	t.Parallel()
	c := newCluster(t, true).start()
	declare(t, c.leader().channel(), "q", nil)
	declare(t, c.leader().channel(), "cut off", nil)
	for _, role := range []string{"leader", "follower"} {
		alone := c.awaitWhole()
		if role == "follower" {
			alone = c.others(alone)[0]
		}
		if status, body := alone.get(healthPath); status != http.StatusOK {
			t.Errorf("the health of a %s is %d %s", role, status, body)
		}
		ch := alone.channel()
		publish(t, ch, "q", "held")
		_, _, err := ch.Get("q", false)
		check(t, err)
		idle := alone.connection()
		blocked := idle.NotifyBlocked(make(chan amqp.Blocking, 2))

		c.partition(alone, stalled, c.others(alone)...)
		confirm, err := ch.PublishWithDeferredConfirm("", "cut off", false, false, persistent(nil))
		check(t, err)
		if b := next(t, blocked); !b.Active || !strings.Contains(b.Reason, "cannot reach a majority") {
			t.Errorf("a client of a %s that was cut off is told %+v", role, b)
		}
		eventually(t, "the health check fails", func() bool {
			status, body := alone.get(healthPath)
			return status == http.StatusServiceUnavailable && strings.Contains(body, "cannot reach a majority")
		})
		if status, body := alone.get("/metrics"); status != http.StatusOK || !strings.Contains(body, "settmq_cluster_serving 0") {
			t.Errorf("the metrics of a %s that was cut off are %d %s", role, status, body)
		}
		if _, err := alone.dial(0); err == nil {
			t.Errorf("a %s that was cut off took a client", role)
		}
		// What the lost client held goes to somebody else.
		majority := c.others(alone)[0].channel()
		eventually(t, "the message is back", func() bool { return declare(t, majority, "q", nil) == 1 })
		expect(t, majority, "q", "held")
		select {
		case <-confirm.Done():
			t.Errorf("a %s that was cut off has answered a publish", role)
		default:
		}

		// One is let back in time, and the other is not.
		if role == "follower" {
			if closed := next(t, idle.NotifyClose(make(chan *amqp.Error, 1))); closed.Code != amqp.ConnectionForced || confirm.Wait() {
				t.Errorf("in the end a client is closed with %v, and a message confirmed: %v", closed, confirm.Acked())
			}
			return
		}
		c.partition(alone, broken, c.others(alone)...)
		c.partition(alone, open, c.others(alone)...)
		if b := next(t, blocked); b.Active || !confirm.Wait() || declare(t, ch, "cut off", nil) != 1 {
			t.Errorf("with a majority again a client is told %+v, and its message confirmed: %v", b, confirm.Acked())
		}
	}
}

func TestAddAndRemove(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	leader := c.leader()
	follower := c.others(leader)[0]
	ch := follower.channel()
	declare(t, ch, "q", nil)
	publish(t, ch, "q", "kept")

	fourth := newNode(t, "n4")
	c.configure(fourth, append(c.others(nil), fourth)...)
	refused(t, "must be running")(follower.clusterCommand("add", "n4", fourth.raftAddr))
	refused(t, "must be HOST:PORT")(follower.clusterCommand("add", "n4", "nowhere"))
	fourth.start()
	fourth.awaitLog("settmq cluster add n4 " + fourth.raftAddr)
	refused(t, "is n4, not n5")(follower.clusterCommand("add", "n5", fourth.raftAddr))
	succeeded(t, "")(follower.clusterCommand("add", "n4", fourth.raftAddr))
	c.nodes = append(c.nodes, fourth)
	c.awaitWhole()
	succeeded(t, fourth.raftAddr)(follower.clusterCommand("status"))

	c.transferTo(fourth)
	refused(t, "transfer leadership first")(follower.clusterCommand("remove", "n4"))
	refused(t, `no member called "n9"`)(follower.clusterCommand("remove", "n9"))
	succeeded(t, "")(follower.clusterCommand("remove", leader.name))
	leader.awaitLog(leader.name + " was removed from the cluster")
	refused(t, "empty its data directory")(follower.clusterCommand("add", leader.name, leader.raftAddr))
	c.nodes = c.others(leader)
	c.awaitWhole()

	down := c.others(fourth)[1]
	down.kill()
	eventually(t, "the leader misses a member", func() bool {
		out, _ := follower.clusterCommand("status")
		return strings.Contains(out, "false")
	})
	refused(t, "too few members")(follower.clusterCommand("remove", follower.name))
	refused(t, "is not running")(follower.clusterCommand("transfer-leader", down.name))
	expect(t, follower.channel(), "q", "kept")
}

func TestStrangersAreRefused(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	stranger, member := c.nodes[2], c.nodes[0]
	stranger.kill()
	right := c.secret

	c.secret = writeSecret(t, "not the secret of the others")
	c.configure(stranger, c.nodes...)
	stranger.start()
	stranger.awaitLog("does not have this node's cluster secret")
	member.awaitLog("does not have this node's cluster secret")
	stranger.kill()

	// The same secret as an editor saves it, and a cluster of its own.
	secret, err := os.ReadFile(right)
	check(t, err)
	c.secret = writeSecret(t, "\ufeff"+string(secret)+"\r\n")
	check(t, os.RemoveAll(stranger.dir))
	c.configure(stranger, stranger)
	stranger.start()
	declare(t, stranger.channel(), "own", nil)
	stranger.awaitLog("belong to different clusters")
	member.awaitLog("belong to different clusters")
	if _, err := member.channel().QueueDeclarePassive("own", true, false, false, false, nil); err == nil {
		t.Error("a queue crossed from one cluster to another")
	}
}

func TestBadSettings(t *testing.T) {
	t.Parallel()
	n, secret := newNode(t, "n1"), writeSecret(t, "a secret for one test only")
	for want, flags := range map[string][]string{
		"needs all of":          {"--cluster-secret-file", ""},
		"must have 16 to":       {"--cluster-secret-file", writeSecret(t, "short\n")},
		"cannot read":           {"--cluster-secret-file", secret + "x"},
		"include this node":     {"--node-id", "n2"},
		"cannot be in memory":   {"--in-memory"},
		"is not ID=HOST:PORT":   {"--peers", n.raftAddr},
		"listed twice":          {"--peers", "n1=127.0.0.1:1,n1=127.0.0.1:2"},
		"have the same address": {"--peers", "n1=" + n.raftAddr + ",n2=" + n.raftAddr},
		"must be HOST:PORT":     {"--peers", "n1=127.0.0.1"},
		"is not a node id":      {"--peers", "n 1=" + n.raftAddr},
	} {
		n.flags = append([]string{"--node-id", "n1", "--peers", "n1=" + n.raftAddr, "--cluster-secret-file", secret}, flags...)
		refused(t, want)(settmq(n.serveArgs()...))
	}
	if _, err := os.Stat(n.dir); err == nil {
		t.Error("a refused start left a data directory")
	}
}
