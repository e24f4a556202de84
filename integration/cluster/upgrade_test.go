//go:build unix

package cluster

import (
	"flag"
	"strings"
	"testing"
)

var previous = flag.String("previous", "", "upgrade a cluster of this settmq binary, of the last release")

// One member is stopped and the others are killed, with entries that are only in Raft's log.
func TestMembersOfThePreviousReleaseOpenWhole(t *testing.T) {
	if *previous == "" {
		t.Skip("needs -previous")
	}
	c := newCluster(t, false)
	for _, n := range c.nodes {
		n.binary = *previous
	}
	leader := c.start().leader()
	ch, bodies := leader.channel(), []string{"small", strings.Repeat("large ", 300_000)}
	fill(t, ch, "backlog", 5000)
	declare(t, ch, "recent", nil)
	others := c.others(leader)
	others[0].stop()
	publish(t, ch, "recent", bodies...)
	others[1].kill()
	leader.kill()

	for _, n := range c.nodes {
		n.binary = binary
	}
	c.start()
	for _, n := range c.nodes { // each one's own store is read, as the leader's
		output, err := n.clusterCommand("transfer-leader", n.name)
		if err != nil {
			t.Fatal(output)
		}
		ch = n.channel()
		if declare(t, ch, "backlog", nil) != 5000 || declare(t, ch, "recent", nil) != len(bodies) {
			t.Fatalf("messages are missing on %s", n.name)
		}
	}
	expect(t, ch, "recent", bodies...)
	for _, n := range c.nodes {
		n.stop()
		if output, err := settmq("check", "--data-dir", n.dir); err != nil {
			t.Fatal(output)
		}
	}
}

// A node that is upgraded too early takes no part, and neither does one that is left behind.
func TestAMixedClusterSaysSoAndHarmsNothing(t *testing.T) {
	if *previous == "" {
		t.Skip("needs -previous")
	}
	c := newCluster(t, false)
	for _, n := range c.nodes {
		n.binary = *previous
	}
	first, second, last := c.start().nodes[0], c.nodes[1], c.nodes[2]
	declare(t, first.channel(), "q", nil)
	publish(t, first.channel(), "q", "all old")
	upgrade := func(n *node) {
		n.stop()
		n.binary = binary
		n.start()
	}

	upgrade(first)
	for _, n := range []*node{first, last} {
		n.awaitLog("n3 runs settmq 0.1.0 and n1 a later release")
	}
	publish(t, last.channel(), "q", "one new")
	upgrade(second)
	second.awaitLog("n3 runs settmq 0.1.0 and n2 a later release")
	publish(t, first.channel(), "q", "two new")
	upgrade(last)
	c.awaitWhole()
	c.transferTo(last)
	expect(t, last.channel(), "q", "all old", "one new", "two new")
}
