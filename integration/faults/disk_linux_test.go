package faults

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/wire"
)

var megabytes = flag.Uint64("megabytes", 260, "write this much in the tests of disk space and of memory")

// mixed returns a stream with a few bodies over 4 MB, and how many of its
// messages make up -megabytes.
func mixed(queue string) (*stream, uint64) {
	size := func(n uint64) int {
		if n%1000 == 0 {
			return 5 * mib
		}
		return 1000 + int(n%40)*1000
	}
	var n, total uint64
	for ; total < *megabytes*1e6; total += uint64(size(n)) {
		n++
	}
	return &stream{key: queue, size: size, window: 200}, n
}

func awaitSpace(t *testing.T, dir string) {
	t.Helper()
	began, from := time.Now(), allocated(dir)
	eventually(t, "the space is back", func() bool { return allocated(dir) < 200*mib })
	took := time.Since(began)
	t.Logf("from %d MiB to under 200 MiB in %v", from/mib, took.Round(time.Millisecond))
	if took > time.Minute {
		t.Error("that is over a minute")
	}
}

func TestSpaceComesBack(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"drain", "purge", "delete"} {
		t.Run(how, func(t *testing.T) {
			dir := t.TempDir()
			p := serve(t, dir)
			c, memory := dial(t, p.url), watch(p.anonymous)
			c.declare("q", nil)
			s, last := mixed("q")
			if how != "drain" {
				s, last = streamTo("q", mib), *megabytes
			}
			c.publish(s, last).finish(t)
			t.Logf("%d MB take %d MiB", *megabytes, allocated(dir)/mib)
			var err error
			switch how {
			case "drain":
				c.read("q", 200).upTo(last)
			case "purge":
				_, err = c.QueuePurge("q", false)
			case "delete":
				_, err = c.QueueDelete("q", false, false, false)
			}
			must(t, err)
			awaitSpace(t, dir)
			t.Logf("memory peaked at %d MiB", memory()/mib)
		})
	}
}

func TestSpaceLevelsOffWhileOneOldMessageStaysUnacked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := serve(t, dir)
	c := dial(t, p.url)
	c.declare("q", nil)
	s, last := mixed("q")
	r := dial(t, p.url).read("q", 1000)
	// The consumer lags, so that messages are written before they are acknowledged.
	const lag = 500
	s.before = func(n uint64) {
		for n > r.last.Load()+4*lag && !r.conn.IsClosed() {
			time.Sleep(time.Millisecond)
		}
	}
	c.publish(s, last)
	space := watch(func() int64 { return allocated(dir) })
	r.next()
	for n := uint64(lag); r.last.Load() < last; n = min(n+lag, last) {
		eventually(t, "more is confirmed", func() bool { return s.confirmed.Load() >= n })
		r.upTo(n)
	}
	s.finish(t)
	if peak := space(); peak > 768*mib {
		t.Errorf("the directory grew to %d MiB", peak/mib)
	} else {
		t.Logf("%d MB passed through, and the directory peaked at %d MiB", *megabytes, peak/mib)
	}
	awaitSpace(t, dir)

	c.declare("q", nil)
	p.crash()
	dial(t, serve(t, dir).url).read("q", 1).upTo(1)
}

func smallFilesystem(t *testing.T, options string) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, options); err != nil {
		t.Skipf("cannot mount a small filesystem, which takes root: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, 0)) })
	return dir
}

// drainBlocked checks that a consumer gets every message of a publisher that is
// blocked, and that this unblocks it for as many again.
func drainBlocked(t *testing.T, p *process, c *client, s *stream) {
	t.Helper()
	atAlarm := s.confirmed.Load()
	r := dial(t, p.url).read(s.key, 100)
	r.upTo(2 * atAlarm)
	s.halted.Store(true)
	for len(s.done) == 0 {
		r.upTo(s.confirmed.Load())
		time.Sleep(time.Millisecond)
	}
	s.finish(t)
	r.upTo(s.sent.Load())
	eventually(t, "the publisher is unblocked", func() bool { return c.blocked.Load() == nil })
	t.Logf("blocked after %d messages; all %d were delivered", atAlarm, s.sent.Load())
}

func TestAFullDiskBlocksDrainsAndUnblocks(t *testing.T) {
	t.Parallel()
	for name, transient := range map[string]bool{"persistent": false, "transient": true} {
		t.Run(name, func(t *testing.T) {
			dir := smallFilesystem(t, "size=160m")
			p := serve(t, dir, "--disk-free-limit", "80MiB")
			c, s := dial(t, p.url), streamTo("q", 10_000)
			c.declare("q", nil)
			s.transient = transient
			c.publish(s, endless)
			c.awaitBlocked("low on disk space")
			drainBlocked(t, p, c, s)
			p.stop()
			mustBeSound(t, dir)
		})
	}
}

// fillUp leaves at most so many bytes of a filesystem free.
func fillUp(t *testing.T, root string, leave int64) {
	t.Helper()
	f, err := os.CreateTemp(root, "filler")
	must(t, err)
	for err = syscall.ENOSPC; errors.Is(err, syscall.ENOSPC); { // the broker took some meanwhile
		var s syscall.Statfs_t
		must(t, errors.Join(f.Truncate(0), syscall.Statfs(root, &s)))
		if err = nil; int64(s.Bavail)*s.Frsize > leave {
			err = syscall.Fallocate(int(f.Fd()), 0, 0, int64(s.Bavail)*s.Frsize-leave)
		}
	}
	must(t, errors.Join(err, f.Close()))
}

func TestADiskFilledByAnotherProgram(t *testing.T) {
	t.Parallel()
	const messages = 15_000
	for name, leave := range map[string]int64{"nearly": 22 * mib, "to the last byte": 0} {
		t.Run(name, func(t *testing.T) {
			root := smallFilesystem(t, "size=400m")
			dir := filepath.Join(root, "data")
			p := serve(t, dir, "--disk-free-limit", "100MiB")
			c := dial(t, p.url)
			c.declare("q", nil)
			c.publish(streamTo("q", 10_000), messages).finish(t)
			fillUp(t, root, leave)
			dial(t, p.url).read("q", 100).upTo(500)
			c.declare("q", nil)
			p.crash()

			fillUp(t, root, leave) // and what the broker gave up meanwhile
			p = serve(t, dir, "--disk-free-limit", "100MiB")
			c = dial(t, p.url)
			waiting := c.publish(streamTo("other", 100), 1)
			c.awaitBlocked("low on disk space")
			q, err := dial(t, p.url).QueueDeclarePassive("q", true, false, false, false, nil)
			must(t, err)
			r := dial(t, p.url).read("q", 100)
			r.last.Store(uint64(messages - q.Messages))
			r.upTo(messages)
			waiting.finish(t)
			eventually(t, "the publisher is unblocked", func() bool { return c.blocked.Load() == nil })
			p.stop()
			mustBeSound(t, dir)
		})
	}
}

// Every value log is then 60% garbage, and the one being written may have most.
func TestPurgingOneOfTwoInterleavedQueuesUnblocks(t *testing.T) {
	t.Parallel()
	dir := smallFilesystem(t, "size=400m")
	p := serve(t, dir, "--disk-free-limit", "200MiB")
	admin, c := dial(t, p.url), dial(t, p.url)
	admin.declare("purged", nil)
	admin.declare("kept", nil)
	go func() {
		m := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: noise[:40_000]}
		for n := 0; c.blockings.Load() == 0 && c.Publish("", []string{"purged", "kept"}[n%5/3], false, false, m) == nil; n++ {
		}
	}()
	c.awaitBlocked("low on disk space")
	full := allocated(dir)
	_, err := admin.QueuePurge("purged", false)
	must(t, err)
	eventually(t, "the publisher is unblocked, and the space is back", func() bool {
		return c.blocked.Load() == nil && allocated(dir) < full-80*mib
	})
}

func TestLowInodesBlockAndUnblock(t *testing.T) {
	t.Parallel()
	root := smallFilesystem(t, "size=1g,nr_inodes=300")
	p, others := serve(t, filepath.Join(root, "data")), filepath.Join(root, "others")
	c, s := dial(t, p.url), streamTo("q", 1000)
	c.declare("q", nil)
	s.window = 1
	c.publish(s, endless)
	must(t, os.Mkdir(others, 0o700))
	for i := range 200 {
		must(t, os.WriteFile(filepath.Join(others, fmt.Sprint(i)), nil, 0o600))
	}
	c.awaitBlocked("low on inodes")
	r, atAlarm := dial(t, p.url).read("q", 100), s.confirmed.Load()
	r.upTo(atAlarm)
	must(t, os.RemoveAll(others))
	r.upTo(atAlarm + 100)
}

func TestAThousandClientsKnockAtADescriptorLimitOf256(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := launch(t, append([]string{"sh", "-c", `ulimit -n 256 && exec "$@"`, "sh"}, serveCommand(dir)...))
	p.await("it was ready", p.ready)
	publisher, consumer := dial(t, p.url), dial(t, p.url)
	publisher.declare("q", nil)
	s, last := mixed("q")
	publisher.publish(s, last)
	descriptors := watch(func() int64 {
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.cmd.Process.Pid)) // none once it has ended
		return int64(len(open))
	})

	address, err := url.Parse(p.url)
	must(t, err)
	knocks, refused := 0, 0
	knock := func() {
		socket, err := net.Dial("tcp", address.Host)
		must(t, err)
		_, _ = socket.Write([]byte(wire.ProtocolHeader)) // a refusal may have come first
		answer := make([]byte, 1024)
		must(t, socket.SetReadDeadline(time.Now().Add(patience)))
		n, _ := socket.Read(answer)
		knocks++
		if n > 0 && !strings.Contains(string(answer[:n]), "too many connections") {
			t.Cleanup(func() { _ = socket.Close() })
			return
		}
		refused++
		must(t, socket.Close())
	}
	r := consumer.read("q", 200)
	for range 1000 {
		knock()
	}
	// Half is drained under the siege, so that Badger also compacts and collects.
	for r.last.Load() < last/2 {
		r.upTo(min(r.last.Load()+10, last/2))
		knock()
	}
	consumer.declare("q", nil)
	for len(s.done) == 0 {
		knock()
		time.Sleep(time.Millisecond)
	}
	s.finish(t)
	peak := descriptors()
	t.Logf("%d of %d clients were refused; at most %d descriptors were open", refused, knocks, peak)
	if refused < 1000-256 || peak > 256-32 {
		t.Error("that leaves the store too few")
	}
	p.crash()

	mustBeSound(t, dir)
	r = dial(t, serve(t, dir).url).read("q", 200)
	r.last.Store(last / 2)
	r.upTo(last)
}

// The messages that are on their way when the alarm is raised are here several
// times the margin. More threads than cores let more of them arrive at once.
func TestLargeMessagesInFlightDoNotOverrunTheMargin(t *testing.T) {
	t.Parallel()
	command := serveCommand(smallFilesystem(t, "size=140m"), "--disk-free-limit", "80MiB")
	p := launch(t, append([]string{"env", "GOMAXPROCS=8"}, command...))
	p.await("it was ready", p.ready)
	var clients []*client
	var streams []*stream
	for range 24 {
		clients = append(clients, dial(t, p.url))
	}
	consumer := dial(t, p.url)
	consumer.declare("q", nil)
	for _, c := range clients {
		streams = append(streams, c.publish(streamTo("q", 8*mib), 1))
	}
	eventually(t, "every publisher is done or blocked", func() bool {
		for i, c := range clients {
			if len(streams[i].done) == 0 && c.blocked.Load() == nil {
				return false
			}
		}
		return true
	})
	if strings.Contains(p.output(), "disk is full") {
		t.Fatal(p.output())
	}
	r := consumer.read("q", 1)
	for range streams {
		r.last.Store(0)
		r.upTo(1)
	}
	for _, s := range streams {
		s.finish(t)
	}
}
