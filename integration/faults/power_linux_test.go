package faults

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/integration/internal/loopimage"
)

var (
	cuts       = flag.Int("cuts", 0, "cut the power of a loop image this many times; it takes root")
	filesystem = flag.String("filesystem", "ext4", "make the image with this, ext4 or xfs")
	previous   = flag.String("previous", "", "upgrade what this settmq binary, of the last release, has written")
)

type image struct{ *loopimage.Image }

func newImage(t *testing.T) image {
	if *cuts == 0 {
		t.Skip("needs -cuts, and root")
	}
	return image{loopimage.New(t, *filesystem)}
}

// cutPower ends a broker that has been sound so far, with all that it had not synced.
func (i image) cutPower(p *process) {
	p.t.Helper()
	if trouble := p.output(); strings.Contains(trouble, `"level":"error"`) || strings.Contains(trouble, "settmq: ") {
		p.t.Fatalf("the broker was in trouble before the cut:\n%s", trouble)
	}
	i.ShutDown()
	p.kill()
	i.Remount()
}

func TestPowerCuts(t *testing.T) {
	i := newImage(t)
	s := newSoak(t, filepath.Join(i.Mount, "data"), i.cutPower)
	s.run(*cuts)
	s.verify()
}

func TestPowerCutAsReclaimBegins(t *testing.T) {
	i := newImage(t)
	dir := filepath.Join(i.Mount, "data")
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
		s := newSoak(t, filepath.Join(i.Mount, "data"), ends[n%len(ends)])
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
