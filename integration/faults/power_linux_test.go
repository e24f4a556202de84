package faults

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var (
	cuts       = flag.Int("cuts", 0, "cut the power of a loop image this many times; it takes root")
	filesystem = flag.String("filesystem", "ext4", "make the image with this, ext4 or xfs")
	previous   = flag.String("previous", "", "upgrade what this settmq binary, of the last release, has written")
)

// image is a filesystem in a file of the test's own.
type image struct {
	t           *testing.T
	file, mount string
}

func newImage(t *testing.T) *image {
	if *cuts == 0 {
		t.Skip("needs -cuts, and root")
	}
	dir := t.TempDir()
	i := &image{t, filepath.Join(dir, "image"), filepath.Join(dir, "mount")}
	must(t, os.Mkdir(i.mount, 0o700))
	must(t, os.WriteFile(i.file, nil, 0o600))
	must(t, os.Truncate(i.file, 8<<30))
	i.run("mkfs."+*filesystem, "-q", i.file)
	i.run("mount", "-o", "loop", i.file, i.mount)
	t.Cleanup(i.unmount)
	return i
}

func (i *image) run(command ...string) {
	i.t.Helper()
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

// cutPower stops the filesystem at once, so that all it has not written is lost.
func (i *image) cutPower(p *process) {
	const shutdown, noLogFlush = 0x8004587d, 2 // the same on ext4 and XFS
	i.t.Helper()
	if trouble := p.output(); strings.Contains(trouble, `"level":"error"`) || strings.Contains(trouble, "settmq: ") {
		i.t.Fatalf("the broker was in trouble before the cut:\n%s", trouble)
	}
	root, err := os.Open(i.mount)
	must(i.t, err)
	var inside, outside unix.Stat_t
	must(i.t, unix.Fstat(int(root.Fd()), &inside))
	must(i.t, unix.Stat(i.file, &outside))
	if inside.Dev == outside.Dev {
		i.t.Fatal("the image is not mounted, and the cut would stop the machine's own disk")
	}
	must(i.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush))
	must(i.t, root.Close())
	p.kill()
	i.unmount()
	i.run("mount", "-o", "loop", i.file, i.mount)
}

func TestPowerCuts(t *testing.T) {
	i := newImage(t)
	s := newSoak(t, filepath.Join(i.mount, "data"), i.cutPower)
	s.run(*cuts)
	s.verify()
}

func TestPowerCutAsReclaimBegins(t *testing.T) {
	i := newImage(t)
	dir := filepath.Join(i.mount, "data")
	p := serve(t, dir)
	c := dial(t, p.url)
	c.declare("q", nil)
	c.publish(streamTo("q", 30_000), *megabytes*1e6/30_000).finish(t)
	full := inBadger(dir)
	_, err := c.QueuePurge("q", false)
	must(t, err)
	for deadline := time.Now().Add(patience); inBadger(dir) > full-mib && time.Now().Before(deadline); {
	}
	i.cutPower(p)
	atCut := inBadger(dir)
	serve(t, dir)
	eventually(t, "the space is back", func() bool { return inBadger(dir) < 16*mib })
	t.Logf("%d MiB, %d MiB at the cut, and then %d KiB", full/mib, atCut/mib, inBadger(dir)>>10)
}

func TestPowerCutWhileUpgrading(t *testing.T) {
	i := newImage(t)
	if *previous == "" {
		t.Skip("needs -previous")
	}
	ends := []func(*process){(*process).crash, (*process).stop, i.cutPower}
	for n := range max(len(ends), *cuts/10) {
		s := newSoak(t, filepath.Join(i.mount, "data"), ends[n%len(ends)])
		s.binary = *previous
		for _, l := range s.ledgers {
			l.stopped = true
		}
		s.killDuringWork()
		s.killDuringWork()
		s.binary, s.end = *binaryPath, i.cutPower
		for range 4 {
			s.killDuringStart()
		}
		s.verify()

		before := fingerprint(t, s.dir)
		old := launch(t, append([]string{*previous}, serveCommand(s.dir)[1:]...))
		contains(t, old.await("it stopped", old.ended).output(), "format 2")
		if fingerprint(t, s.dir) != before {
			t.Fatal("the last release has changed an upgraded directory")
		}
		must(t, os.RemoveAll(s.dir))
	}
}

// The last release stops 16 MiB short of a full disk, and small values lie in its tables.
func TestDiskFilledUnderThePreviousReleaseDrains(t *testing.T) {
	if *previous == "" {
		t.Skip("needs -previous")
	}
	const queues, messages = 200, 400
	root := smallFilesystem(t, "size=400m")
	dir := filepath.Join(root, "data")
	p := launch(t, append([]string{*previous}, serveCommand(dir, "--disk-free-limit", "1MiB")[1:]...))
	c := dial(t, p.await("it was ready", p.ready).url)
	for n := range queues {
		c.declare(queueName(n), nil)
		must(t, c.QueueBind(queueName(n), "", "amq.fanout", false, nil))
	}
	s := streamTo("", 1000)
	s.exchange, s.window = "amq.fanout", 1
	c.publish(s, messages).finish(t)
	p.crash()
	fillUp(t, root, 16*mib)

	p = serve(t, dir, "--disk-free-limit", "1MiB")
	full := inBadger(dir)
	for n := range queues {
		r := dial(t, p.url).read(queueName(n), 200)
		r.upTo(messages)
		must(t, r.conn.Close())
	}
	eventually(t, "the space is back", func() bool { return inBadger(dir) < 16*mib })
	t.Logf("from %d MiB to %d KiB", full/mib, inBadger(dir)>>10)
}

func queueName(n int) string { return "q" + strconv.Itoa(n) }
