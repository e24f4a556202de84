package cluster

import (
	"flag"
	"path/filepath"
	"syscall"

	"github.com/settmq/settmq/integration/internal/loopimage"
)

var powerCuts = flag.Bool("power-cuts", false, "keep each node of TestFaults on a loop image, and cut its power too; it takes root")

type image = loopimage.Image

// onImages moves the nodes, which have yet to start, to images of their own.
func (c *cluster) onImages() {
	for _, n := range c.nodes {
		n.image = loopimage.New(c.t, "ext4")
		n.dir = filepath.Join(n.image.Mount, "data")
		c.t.Cleanup(n.kill) // before the image is unmounted
	}
}

// cutPower ends the nodes at one moment, with all that they had not synced.
func cutPower(nodes ...*node) {
	for _, n := range nodes {
		n.signal(syscall.SIGSTOP)
	}
	for _, n := range nodes {
		n.image.ShutDown()
	}
	for _, n := range nodes {
		n.kill()
		n.image.Remount()
	}
}
