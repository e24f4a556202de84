//go:build unix

package shovel

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/binarytest"
)

var kills = flag.Int("kills", 0, "kill each of settmq and the RabbitMQ of scripts/with-rabbitmq so many times")

// stream is a publisher on one broker and a consumer on another, which both reconnect.
type stream struct {
	name string

	mu                  sync.Mutex
	confirmed, received map[int]int
}

func (s *stream) note(in map[int]int, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in[n]++
}

func (s *stream) counts() (confirmed, missing, repeats int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := range s.confirmed {
		if s.received[n] == 0 {
			missing++
		}
		repeats += max(s.received[n]-1, 0)
	}
	return len(s.confirmed), missing, repeats
}

// reconnecting runs do on one channel after another, until ctx ends.
func reconnecting(ctx context.Context, uri string, do func(*amqp.Channel) error) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		conn, err := amqp.Dial(uri)
		if err != nil {
			continue
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		if ch, err := conn.Channel(); err == nil {
			_ = do(ch)
		}
		stop()
		_ = conn.Close()
	}
}

func (s *stream) publish(ctx context.Context, uri, exchange, key string) {
	next := 0
	reconnecting(ctx, uri, func(ch *amqp.Channel) error {
		returned := ch.NotifyReturn(make(chan amqp.Return, 50))
		for err := ch.Confirm(false); err == nil; time.Sleep(20 * time.Millisecond) {
			if _, missing, _ := s.counts(); missing > 500 && ctx.Err() == nil {
				continue // a link is down, or slower than this
			}
			confirms := map[int]*amqp.DeferredConfirmation{}
			for _, m := range numbered(next, next+20) {
				if confirms[next], err = ch.PublishWithDeferredConfirm(exchange, key, true, false, m); err != nil {
					delete(confirms, next)
				}
				next++
			}
			for _, c := range confirms {
				c.Wait()
			}
			// RabbitMQ returns what comes before it has its queues back, and confirms that too.
			for n, c := range confirms {
				if c.Acked() && len(returned) == 0 {
					s.note(s.confirmed, n)
				}
			}
			if len(returned) > 0 {
				break
			}
		}
		return nil
	})
}

func (s *stream) consume(ctx context.Context, uri, queue string) {
	reconnecting(ctx, uri, func(ch *amqp.Channel) error {
		deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		for d := range deliveries {
			n, _ := strconv.Atoi(string(d.Body))
			s.note(s.received, n)
			_ = d.Ack(false)
		}
		return nil
	})
}

// underFaults runs every kind of link both ways, each on both brokers, and has nothing that was
// confirmed go missing. Each fault comes once every stream has moved on.
func underFaults(t *testing.T, a, b *site, faults func(cut func()) []func()) {
	publishing, stopPublishing := context.WithCancel(t.Context())
	consuming, stopConsuming := context.WithCancel(t.Context())
	var publishers, consumers sync.WaitGroup
	defer consumers.Wait()
	defer publishers.Wait()
	defer stopConsuming()
	defer stopPublishing()
	var streams []*stream
	var proxies []*proxy
	for i, pair := range [][2]*site{{a, b}, {b, a}} {
		near, far := pair[0], pair[1]
		p := newProxy(t, far.addr)
		proxies = append(proxies, p)
		uri := far.uriAt(p.addr)
		// A queue's link counts each lost connection against the limit.
		quorum := amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1000}
		name := func(kind string) string { return fmt.Sprint(kind, i) }
		for _, s := range pair {
			s.queue(name("pull"), quorum)
			s.queue(name("push"), nil)
			s.queue(name("queue"), nil)
			s.exchange(name("exchange"), "direct")
		}
		near.bind(name("exchange"), name("bound"), "")
		near.shovel("pull", object{"src-uri": uri, "src-queue": name("pull"), "dest-uri": near.local(), "dest-queue": name("pull")})
		near.shovel("push", object{"src-uri": near.local(), "src-queue": name("push"), "dest-uri": uri, "dest-queue": name("push")})
		upstream := object{"uri": uri}
		if near.rabbit { // or it deletes its queue when the link restarts
			upstream["resource-cleanup-mode"] = "never"
		}
		near.federate("^"+name("(queue|exchange)")+"$", upstream)
		far.awaitBindings(name("exchange"), "")

		start := func(kind string, from, to *site, exchange, key, queue string) {
			s := &stream{name: fmt.Sprintf("%s on %s", kind, map[bool]string{true: "RabbitMQ", false: "settmq"}[near.rabbit]), confirmed: map[int]int{}, received: map[int]int{}}
			streams = append(streams, s)
			publishers.Go(func() { s.publish(publishing, from.uri(), exchange, key) })
			consumers.Go(func() { s.consume(consuming, to.uri(), queue) })
		}
		start("shovel that pulls", far, near, "", name("pull"), name("pull"))
		start("shovel that pushes", near, far, "", name("push"), name("push"))
		start("federated queue", far, near, "", name("queue"), name("queue"))
		start("federated exchange", far, near, name("exchange"), "", name("bound"))
	}

	for _, fault := range append(faults(func() { proxies[0].cut(); proxies[1].cut() }), stopPublishing) {
		for _, s := range streams {
			confirmed, _, _ := s.counts()
			eventually(t, "progress of the "+s.name, func() bool {
				now, missing, _ := s.counts()
				return now-missing > confirmed
			})
		}
		fault()
	}
	publishers.Wait()
	for _, s := range streams {
		var confirmed, missing, repeats int
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			if confirmed, missing, repeats = s.counts(); missing == 0 {
				break
			}
		}
		t.Logf("%s: %d confirmed, %d missing, %d repeated", s.name, confirmed, missing, repeats)
		if missing > 0 {
			t.Fail()
		}
	}
}

// With RabbitMQ it runs alone, since its load slows the other tests down severalfold.
func TestCutLinksLoseNothing(t *testing.T) {
	other := rabbitMQ
	if !withRabbitMQ() {
		t.Parallel()
		other = settmq
	}
	underFaults(t, settmq(t), other(t), func(cut func()) []func() { return []func(){cut, cut, cut} })
}

// process is a broker with a data directory, which can be killed and started again.
type process struct {
	t       testing.TB
	command func() *exec.Cmd
	cmd     *exec.Cmd
	ready   string // an address that it listens on last
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func (p *process) start() {
	p.cmd = p.command()
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(p.t, p.cmd.Start())
	for deadline := time.Now().Add(10 * time.Minute); !listening(p.ready); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatal("never started:", p.cmd)
		}
	}
}

func (p *process) kill() {
	if p.cmd != nil {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		_ = p.cmd.Wait()
		p.cmd = nil
	}
	eventually(p.t, "the broker's end", func() bool { return !listening(p.ready) })
}

func freeAddress(t testing.TB) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer func() { _ = l.Close() }()
	return l.Addr().String()
}

func onDisk(t testing.TB) (*process, *site) {
	binary, dir, amqpAddr, httpAddr := binarytest.Build(t), t.TempDir(), freeAddress(t), freeAddress(t)
	p := &process{t: t, ready: httpAddr, command: func() *exec.Cmd {
		return exec.Command(binary, "serve", "--data-dir", dir, "--amqp-addr", amqpAddr, "--http-addr", httpAddr)
	}}
	t.Cleanup(p.kill)
	p.start()
	return p, newSite(t, "http://"+httpAddr, "amqp://"+amqpAddr)
}

// It leaves RabbitMQ stopped, and so has to run alone.
func TestKillsLoseNothing(t *testing.T) {
	run := os.Getenv("SETTMQ_TEST_RABBITMQ_RUN")
	if *kills == 0 || run == "" {
		t.Skip("needs -kills and scripts/with-rabbitmq")
	}
	theirs := &process{t: t, command: func() *exec.Cmd { return exec.Command(run, "rabbitmq-server") }}
	t.Cleanup(func() {
		if theirs.cmd != nil {
			theirs.kill()
		}
	})
	rabbit := rabbitMQ(t)
	theirs.ready = rabbit.addr
	var first int
	eventually(t, "RabbitMQ's process id", func() bool {
		first, _ = strconv.Atoi(fmt.Sprint(rabbit.list("nodes")[0]["os_pid"]))
		return first > 0
	})
	ours, own := onDisk(t)
	underFaults(t, own, rabbit, func(cut func()) (faults []func()) {
		for range *kills {
			faults = append(faults, cut, func() {
				ours.kill()
				ours.start()
			}, cut, func() {
				if theirs.cmd == nil {
					check(t, syscall.Kill(first, syscall.SIGKILL))
				}
				theirs.kill()
				theirs.start()
			})
		}
		return faults
	})
}
