// Package footprint measures what the real binary costs when it is idle or
// large: memory, start time and CPU. It needs Linux. docs/benchmarks.md says how
// to run its benchmarks.
package footprint

import (
	"bufio"
	"flag"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/binarytest"
)

const mebibyte = 1 << 20

// broker is a settmq process with the default settings, on free ports.
type broker struct {
	b         testing.TB
	dir       string // empty for a broker in memory
	cmd       *exec.Cmd
	url, http string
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

var binaryPath string

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "4"); err != nil { // the tests of connections wait for them to go idle
		panic(err)
	}
	os.Exit(binarytest.Run(m, &binaryPath))
}

func newBroker(b testing.TB) *broker {
	if _, err := procfs.Self(); err != nil {
		b.Skip("needs /proc")
	}
	p := &broker{b: b, dir: b.TempDir()}
	b.Cleanup(p.kill)
	return p
}

// launch starts the process, and returns a function that gives the next address which it prints.
func (p *broker) launch() (next func() string) {
	p.cmd = exec.Command(binaryPath, "serve", "--amqp-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0")
	if p.dir != "" {
		p.cmd.Args = append(p.cmd.Args, "--data-dir", p.dir)
	}
	p.cmd.Args = append(p.cmd.Args, p.flags...)
	lines := bufio.NewReader(must(p.cmd.StdoutPipe()))
	check(p.cmd.Start())
	return func() string {
		line := strings.Fields(must(lines.ReadString('\n')))
		return line[len(line)-1]
	}
}

// start returns a connection, and how long after the exec it was open.
func (p *broker) start() (*amqp.Connection, time.Duration) {
	began := time.Now()
	next := p.launch()
	p.url, p.http = next(), next()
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
