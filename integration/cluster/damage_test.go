//go:build unix

package cluster

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// flipAt changes one bit of a file in place, so that a running node sees it too. It reports
// false if the file is gone.
func flipAt(t *testing.T, path string, at int64) bool {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer func() { check(t, f.Close()) }()
	var b [1]byte
	if _, err := f.ReadAt(b[:], at); err != nil {
		return false
	}
	b[0] ^= 4
	_, err = f.WriteAt(b[:], at)
	check(t, err)
	return true
}

func (n *node) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(n.dir, pattern))
	check(n.t, err)
	return paths
}

// flipMessage damages every copy of a message of the backlog in a stopped node's value logs.
func (n *node) flipMessage(i int) {
	needle, flipped := backlogBody(i), false
	for _, path := range n.files("*.vlog") {
		data, err := os.ReadFile(path)
		check(n.t, err)
		for from := 0; bytes.Contains(data[from:], needle); from += len(needle) {
			from += bytes.Index(data[from:], needle)
			flipped = flipAt(n.t, path, int64(from+len(needle)/2))
		}
	}
	if !flipped {
		n.t.Fatalf("no value log of %s holds message %d", n.name, i)
	}
}

const damagedBacklog = 3000

// withBacklog returns a cluster in which every node has a quorum queue's backlog.
func withBacklog(t *testing.T) *cluster {
	c := newCluster(t, false).start()
	fillWith(t, c.leader().channel(), "q", amqp.Table{"x-queue-type": "quorum"}, damagedBacklog)
	eventually(t, "no member lags", func() bool {
		members := c.leader().members()
		return len(members) > 0 && !slices.ContainsFunc(members, func(m member) bool { return m.Cluster.Lag > 0 })
	})
	return c
}

// readBacklog holds that every message comes, whole and in order, over any number of connections.
// With ack it takes them off the queue.
func readBacklog(t *testing.T, n *node, ack bool) {
	t.Helper()
	next := 0
	eventually(t, "the backlog is read", func() bool {
		ch := n.channel()
		defer func() { _ = ch.Close() }()
		deliveries, _ := ch.Consume("q", "", false, false, false, false, nil)
		for deliveries != nil && next < damagedBacklog {
			d, open := <-deliveries
			if !open {
				break
			}
			if order := bytes.Compare(d.Body, backlogBody(next)); order == 0 {
				next++
			} else if order > 0 || !d.Redelivered {
				t.Fatalf("got message %s in place of %d", bytes.TrimLeft(d.Body, "0"), next)
			}
			if ack {
				_ = d.Ack(false) // or it comes again
			}
		}
		return next == damagedBacklog
	})
}

func (c *cluster) stopAndCheck() {
	for _, n := range c.nodes {
		n.stop()
		succeeded(c.t, "")(settmq("check", "--data-dir", n.dir))
	}
}

func TestALeaderThatReadsDamageResignsAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := withBacklog(t)
	victim := c.nodes[0]
	victim.stop()
	victim.flipMessage(1500)
	victim.start()
	c.awaitWhole()
	c.transferTo(victim)
	readBacklog(t, c.nodes[1], true)
	victim.awaitLog("resigning, so that the damage changes nothing")
	c.stopAndCheck()
}

// No member has a sound store, but every message is sound on some member.
func TestTheScrubRepairsAllMembersAtOnce(t *testing.T) {
	t.Parallel()
	c := withBacklog(t)
	for i, n := range c.nodes {
		n.stop()
		n.flipMessage(500 + 1000*i)
		n.flipMessage(500 + 1000*((i+1)%3))
		n.flags = append(n.flags, "--cluster-scrub-interval", "1s")
	}
	c.start()
	repair := regexp.MustCompile(`"key":"(\w+)".*"repaired a damaged value"`)
	for _, n := range c.nodes {
		eventually(t, n.name+" has repaired both", func() bool {
			keys := map[string]bool{} // one that both the scrub and a queue have read can be repaired twice
			for _, match := range repair.FindAllStringSubmatch(n.log(), -1) {
				keys[match[1]] = true
			}
			return len(keys) == 2
		})
	}
	readBacklog(t, c.nodes[0], false)
	c.stopAndCheck()
}

func TestAMemberWithADamagedTableComesBackEmpty(t *testing.T) {
	t.Parallel()
	c := withBacklog(t)
	victim := c.nodes[0]
	victim.mayLogErrors = true
	victim.flags = append(victim.flags, "--cluster-scrub-interval", "1s")
	flipTables := func() {
		for _, path := range victim.files("*.sst") {
			info, err := os.Stat(path)
			if err == nil {
				flipAt(t, path, info.Size()/3)
			}
		}
	}
	awaitReturn := func(times int) {
		eventually(t, "the member is back", func() bool { return strings.Count(victim.log(), "its damaged files are deleted") == times })
		eventually(t, "it votes again", func() bool {
			_, err := c.nodes[1].clusterCommand("transfer-leader", victim.name)
			return err == nil
		})
		readBacklog(t, victim, false)
	}

	victim.stop()
	flipTables()
	victim.start()
	awaitReturn(1)

	victim.stop() // which leaves all keys in tables
	victim.start()
	c.awaitWhole()
	c.transferTo(victim)
	flipTables()
	awaitReturn(2)
	c.stopAndCheck()
}

func TestDamagedMembersFoundNoEmptyCluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	for _, n := range c.nodes {
		n.stop()
		flipAt(t, n.files("*.sst")[0], 10)
		n.mayLogErrors = true
	}
	for _, n := range c.nodes {
		n.start()
	}
	for _, n := range c.nodes {
		n.awaitLog("the data of n1 and n2 and n3 was damaged and set aside")
		if len(n.files("damaged/*.sst")) == 0 {
			t.Errorf("%s has not kept its damaged files", n.name)
		}
	}
}
