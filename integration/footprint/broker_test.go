// Package footprint measures what the real binary costs when it is idle or
// large: memory, start time and CPU. It needs Linux. docs/benchmarks.md says how
// to run its benchmarks.
package footprint

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	amqp "github.com/rabbitmq/amqp091-go"
)

const mebibyte = 1 << 20

// broker is a settmq process with the default settings, on free ports.
type broker struct {
	b           testing.TB
	binary, dir string
	cmd         *exec.Cmd
	url, http   string
	// flags are further ones for serve.
	flags []string
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(err error) { must(0, err) }

// newBroker builds the binary, unless SETTMQ_BINARY names one.
func newBroker(b testing.TB) *broker {
	if _, err := procfs.Self(); err != nil {
		b.Skip("needs /proc")
	}
	p := &broker{b: b, binary: os.Getenv("SETTMQ_BINARY"), dir: b.TempDir()}
	if p.binary == "" {
		cache := filepath.Join(b.TempDir(), "settmq")
		if out, err := exec.Command("go", "build", "-o", cache, "../../cmd/settmq").CombinedOutput(); err != nil {
			b.Fatalf("go build: %v\n%s", err, out)
		}
		p.binary = cache
	}
	b.Cleanup(p.kill)
	return p
}

// start returns a connection, and how long after the exec it was open.
func (p *broker) start() (*amqp.Connection, time.Duration) {
	p.cmd = exec.Command(p.binary, "serve", "--data-dir", p.dir, "--amqp-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0")
	p.cmd.Args = append(p.cmd.Args, p.flags...)
	out := must(p.cmd.StdoutPipe())
	began := time.Now()
	check(p.cmd.Start())
	lines := bufio.NewReader(out)
	for _, address := range []*string{&p.url, &p.http} {
		line := strings.Fields(must(lines.ReadString('\n')))
		*address = line[len(line)-1]
	}
	return must(amqp.Dial(p.url)), time.Since(began)
}

func (p *broker) kill() {
	if p.cmd != nil {
		check(p.cmd.Process.Kill())
		_ = p.cmd.Wait() // it reports the kill
		p.cmd = nil
	}
}

func (p *broker) process() procfs.Proc { return must(procfs.NewProc(p.cmd.Process.Pid)) }

// memory returns the anonymous resident bytes. Mapped files are left out, since
// the system takes those pages back when it needs them.
func (p *broker) memory() float64 { return float64(must(p.process().NewStatus()).RssAnon) }

// rawChannel opens a confirming channel numbered 1, whose socket the caller can
// write frames to many times faster than the client would.
func (p *broker) rawChannel() (*amqp.Channel, net.Conn) {
	var socket net.Conn
	conn := must(amqp.DialConfig(p.url, amqp.Config{Dial: func(network, addr string) (_ net.Conn, err error) {
		socket, err = net.Dial(network, addr)
		return socket, err
	}}))
	ch := must(conn.Channel())
	check(ch.Confirm(false))
	return ch, socket
}
