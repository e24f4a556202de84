package cluster

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

var powerCuts = flag.Bool("power-cuts", false, "keep each node of TestFaults on a loop image, and cut its power too; it takes root")

// image is an ext4 filesystem in a file of the test's own.
type image struct {
	t           *testing.T
	file, mount string
}

// onImages moves the nodes, which have yet to start, to images of their own.
func (c *cluster) onImages() {
	for _, n := range c.nodes {
		dir := filepath.Dir(n.dir)
		i := &image{c.t, filepath.Join(dir, "image"), filepath.Join(dir, "mount")}
		check(c.t, os.Mkdir(i.mount, 0o700))
		check(c.t, os.WriteFile(i.file, nil, 0o600))
		check(c.t, os.Truncate(i.file, 4<<30))
		i.run("mkfs.ext4", "-q", i.file)
		i.run("mount", "-o", "loop", i.file, i.mount)
		c.t.Cleanup(func() {
			n.kill()
			i.unmount()
		})
		n.image, n.dir = i, filepath.Join(i.mount, "data")
	}
}

func (i *image) run(command ...string) {
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		i.t.Fatalf("%v: %v\n%s", command, err, output)
	}
}

// unmount waits for the loop device too, which another mount would otherwise reuse.
func (i *image) unmount() {
	eventually(i.t, "the image is unmounted", func() bool { return syscall.Unmount(i.mount, 0) == nil })
	eventually(i.t, "the loop device is gone", func() bool {
		devices, err := exec.Command("losetup", "-j", i.file).Output()
		return err == nil && len(devices) == 0
	})
}

// shutDown stops the filesystem at once, so that all it has not written is lost.
func (i *image) shutDown() {
	const shutdown, noLogFlush = 0x8004587d, 2
	root, err := os.Open(i.mount)
	check(i.t, err)
	var inside, outside unix.Stat_t
	check(i.t, unix.Fstat(int(root.Fd()), &inside))
	check(i.t, unix.Stat(i.file, &outside))
	if inside.Dev == outside.Dev {
		i.t.Fatal("the image is not mounted, and the cut would stop the machine's own disk")
	}
	check(i.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush))
	check(i.t, root.Close())
}

// cutPower ends the nodes at one moment, with all that they had not synced.
func cutPower(nodes ...*node) {
	for _, n := range nodes {
		n.signal(syscall.SIGSTOP)
	}
	for _, n := range nodes {
		n.image.shutDown()
	}
	for _, n := range nodes {
		n.kill()
		n.image.unmount()
		n.image.run("mount", "-o", "loop", n.image.file, n.image.mount)
	}
}
