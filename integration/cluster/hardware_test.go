//go:build unix

package cluster

import (
	"flag"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var flips = flag.Bool("flips", false, "in TestFaults, flip bits in the nodes' files too")

// newFaultyCluster starts a cluster on the network and the disks that the flags ask for.
func newFaultyCluster(t *testing.T) *cluster {
	c := newCluster(t, !*namespaces)
	if *namespaces {
		c.inNamespaces()
	}
	if *powerCuts {
		c.onImages()
	}
	for _, n := range c.nodes {
		n.mayLogErrors = *flips
		if *flips {
			n.flags = append(n.flags, "--cluster-scrub-interval", "1s")
		}
	}
	c.start()
	if *flips { // so that there is something to hit
		fillWith(t, c.leader().channel(), "q", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int32(1 << 30)}, damagedBacklog)
	}
	return c
}

// hardwareFaults returns the faults that the flags have added. Each mends what it has done, and
// returns its name and the nodes that it has stopped.
func (c *cluster) hardwareFaults(random *rand.Rand) (faults []func(victim *node) (string, []*node)) {
	if *powerCuts {
		faults = append(faults, func(victim *node) (string, []*node) {
			name, nodes := "power cut of one", []*node{victim}
			if random.IntN(3) == 0 {
				name, nodes = "power cut of all", c.nodes
			}
			cutPower(nodes...)
			for _, n := range nodes {
				n.start()
			}
			return name, nodes
		})
	}
	if *flips {
		faults = append(faults, func(victim *node) (string, []*node) { return c.flip(random, victim), []*node{victim} })
	}
	return faults
}

// flip damages some of a running node's files of one kind. No cluster of three survives two
// lost disks, so the node is restarted, which finds what the scrub has not, and has to be whole.
func (c *cluster) flip(random *rand.Rand, victim *node) string {
	c.awaitWhole()
	pattern := []string{"*.vlog", "*.vlog", "*.sst", "*.mem", "LOG"}[random.IntN(5)]
	for _, path := range victim.files(pattern) {
		for range 3 {
			flipWritten(c.t, random, path)
		}
	}
	time.Sleep(time.Duration(random.IntN(2500)) * time.Millisecond)
	victim.killUnlessEndedBy("Assert failed\n") // Badger exits on some flips in the index of an open table
	victim.start()
	c.awaitWhole()
	return "flip in " + pattern
}

// flipWritten looks for a byte that is not zero, since most of a file may be unused.
func flipWritten(t *testing.T, random *rand.Rand, path string) {
	f, err := os.Open(path)
	if err != nil {
		return // it has just been deleted
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	check(t, err)
	used := min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
	for tries := 0; tries < 1000 && used > 0; tries++ {
		var b [1]byte
		at := random.Int64N(used)
		if _, err := f.ReadAt(b[:], at); err == nil && b[0] != 0 {
			flipAt(t, path, at)
			return
		}
	}
}

// checkRepairs reads the backlog that has lain under the flips from each node's own store.
func (c *cluster) checkRepairs() {
	if !*flips {
		return
	}
	for _, n := range c.nodes {
		eventually(c.t, n.name+" leads", func() bool {
			_, err := n.clusterCommand("transfer-leader", n.name)
			return err == nil
		})
		readBacklog(c.t, n, false)
		log := n.log()
		c.t.Logf("%s repaired %d values, and came back empty %d times",
			n.name, strings.Count(log, "repaired a damaged value"), strings.Count(log, "its damaged files are deleted"))
		if strings.Contains(log, "damaged on every member") || strings.Contains(log, "will not be delivered") {
			c.t.Errorf("%s has given up on damaged data", n.name)
		}
	}
}
