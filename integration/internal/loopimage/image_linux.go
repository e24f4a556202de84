package loopimage

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Image is a filesystem in a file of the test's own.
type Image struct {
	// Mount is where it is mounted.
	Mount string

	t    *testing.T
	file string
}

// New mounts an image with ext4 or xfs until the test ends.
func New(t *testing.T, filesystem string) *Image {
	t.Helper()
	dir := t.TempDir()
	i := &Image{Mount: filepath.Join(dir, "mount"), t: t, file: filepath.Join(dir, "image")}
	i.must(os.Mkdir(i.Mount, 0o700))
	i.must(os.WriteFile(i.file, nil, 0o600))
	i.must(os.Truncate(i.file, 8<<30))
	i.run("mkfs."+filesystem, "-q", i.file)
	i.mount()
	t.Cleanup(i.unmount)
	return i
}

// ShutDown stops the filesystem at once, so that all it has not written is lost.
func (i *Image) ShutDown() {
	const shutdown, noLogFlush = 0x8004587d, 2 // the same on ext4 and XFS
	i.t.Helper()
	root, err := os.Open(i.Mount)
	i.must(err)
	var inside, outside unix.Stat_t
	i.must(unix.Fstat(int(root.Fd()), &inside))
	i.must(unix.Stat(i.file, &outside))
	if inside.Dev == outside.Dev {
		i.t.Fatal("the image is not mounted, and the cut would stop the machine's own disk")
	}
	i.must(unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush))
	i.must(root.Close())
}

// Remount follows ShutDown, once no process uses the filesystem.
func (i *Image) Remount() {
	i.t.Helper()
	i.unmount()
	i.mount()
}

func (i *Image) mount() { i.run("mount", "-o", "loop", i.file, i.Mount) }

// unmount waits for the loop device too, which another mount would otherwise reuse.
func (i *Image) unmount() {
	i.await("the image is unmounted", func() bool { return syscall.Unmount(i.Mount, 0) == nil })
	i.await("the loop device is gone", func() bool {
		devices, err := exec.Command("losetup", "-j", i.file).Output()
		return err == nil && len(devices) == 0
	})
}

func (i *Image) await(what string, done func() bool) {
	i.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			i.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (i *Image) run(command ...string) {
	i.t.Helper()
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		i.t.Fatalf("%v: %v\n%s", command, err, output)
	}
}

func (i *Image) must(err error) {
	i.t.Helper()
	if err != nil {
		i.t.Fatal(err)
	}
}
