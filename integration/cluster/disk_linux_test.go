package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// onSmallDisk gives a node that has yet to start a filesystem of its own, and returns where that is.
func (n *node) onSmallDisk(size string) (mount string) {
	mount = filepath.Join(filepath.Dir(n.dir), "mount")
	check(n.t, os.Mkdir(mount, 0o700))
	if err := syscall.Mount("tmpfs", mount, "tmpfs", 0, "size="+size); err != nil {
		n.t.Skipf("cannot mount a small filesystem, which takes root: %v", err)
	}
	n.t.Cleanup(func() {
		n.kill()
		check(n.t, syscall.Unmount(mount, 0))
	})
	n.dir, n.flags = filepath.Join(mount, "data"), append(n.flags, "--disk-free-limit", "1MiB")
	return mount
}

// The leader has all the room it wants, and the copies would fill the followers' disks twice.
func TestDueDelaysFillNoFollower(t *testing.T) {
	t.Parallel()
	const queues, messages, bodyBytes = 12, 200, 100_000
	c := newCluster(t, false)
	leader := c.nodes[0]
	for _, n := range c.others(leader) {
		n.onSmallDisk("150m")
	}
	c.start().transferTo(leader)
	publisher := leader.channel()
	check(t, publisher.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	for i := range queues {
		// A body is stored once for all queues, but each dead letter is a message of its own.
		name := fmt.Sprint("q", i)
		declare(t, publisher, name, nil)
		declare(t, publisher, name+".passing", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": name})
		check(t, publisher.QueueBind(name+".passing", "", "later", false, nil))
	}
	blocked := func() bool {
		status, _ := leader.get("/api/health/checks/alarms")
		return status == 503
	}
	// On a slow machine the first fall due before the last are sent, and the alarm then holds those back.
	due := time.Now().Add(3 * time.Second)
	published := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < messages && err == nil; i++ {
			m := persistent(fmt.Appendf(nil, "%0*d", bodyBytes, i))
			m.Headers = amqp.Table{"x-delay": max(1, time.Until(due).Milliseconds())}
			err = publisher.Publish("later", "", false, false, m)
		}
		published <- err
	}()
	eventually(t, "a follower's disk is at its limit", blocked)

	// The followers have to start on those disks, too.
	for _, n := range c.others(leader) {
		n.kill()
		n.start()
		c.awaitWhole()
	}
	next := make([]int, queues)
	ch := leader.channel()
	eventually(t, "every message has come to every queue", func() bool {
		if ch.IsClosed() {
			ch = leader.channel()
		}
		done := true
		for i := range next {
			for d, ok, _ := ch.Get(fmt.Sprint("q", i), true); ok; d, ok, _ = ch.Get(fmt.Sprint("q", i), true) {
				if len(d.Body) == bodyBytes {
					next[i]++
				}
			}
			done = done && next[i] >= messages
		}
		return done
	})
	check(t, <-published)
	for _, n := range c.nodes {
		if strings.Contains(n.log(), "commits are waiting") {
			t.Errorf("the disk of %s was filled", n.name)
		}
	}
}

func TestAFullFollowerWaitsAndCatchesUp(t *testing.T) {
	t.Parallel()
	const messages = 110
	c := newCluster(t, false)
	small, leader := c.nodes[2], c.nodes[0]
	mount := small.onSmallDisk("100m")
	c.start().transferTo(leader)
	small.stop()
	eventually(t, "the leader misses a member", func() bool {
		members := leader.members()
		return len(members) == 3 && !members[2].Running
	})
	ch := leader.channel()
	declare(t, ch, "q", nil)
	for range messages {
		publish(t, ch, "q", string(make([]byte, 1<<20)))
	}
	small.start()
	small.awaitLog("commits are waiting")
	small.stop()
	small.start()
	small.awaitLog("storage alarm")

	check(t, syscall.Mount("tmpfs", mount, "tmpfs", syscall.MS_REMOUNT, "size=500m"))
	c.awaitWhole()
	eventually(t, "the follower can lead", func() bool {
		_, err := leader.clusterCommand("transfer-leader", small.name)
		return err == nil
	})
	if got := declare(t, small.channel(), "q", nil); got != messages {
		t.Errorf("it has %d messages, want %d", got, messages)
	}
}
