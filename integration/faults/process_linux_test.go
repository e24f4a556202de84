package faults

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/binarytest"
)

var binaryPath = flag.String("binary", "", "test this settmq binary instead of building one")

var patience time.Duration

const mib = 1 << 20

func TestMain(m *testing.M) {
	flag.DurationVar(&patience, "patience", 2*time.Minute, "give up on what is bound to happen after this long")
	if err := flag.Set("test.parallel", "5"); err != nil { // the tests mostly wait, for a time-out or a disk
		panic(err)
	}
	flag.Parse()
	os.Exit(binarytest.Run(m, binaryPath))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// process is a running "settmq serve".
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	url   string
	ready chan struct{}
	ended chan struct{}
	exit  error

	mu      sync.Mutex // guards the rest
	log     []string
	trigger string
	seen    chan struct{}
}

func serveCommand(dir string, flags ...string) []string {
	return append([]string{*binaryPath, "serve", "--data-dir", dir, "--amqp-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0"}, flags...)
}

func launch(t *testing.T, command []string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(command[0], command[1:]...), ready: make(chan struct{}), ended: make(chan struct{})}
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "SETTMQ_") || strings.HasPrefix(v, "RABBITMQ_")
	})
	p.cmd.Env = append(p.cmd.Env, "SETTMQ_CONTROL_DIR=off") // as a flag, the last release would refuse it
	output, err := p.cmd.StdoutPipe()
	must(t, err)
	p.cmd.Stderr = p.cmd.Stdout
	must(t, p.cmd.Start())
	go func() {
		p.read(output)
		p.exit = p.cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(p.kill)
	return p
}

func (p *process) read(output io.Reader) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		if url, ok := strings.CutPrefix(line, "settmq is ready at "); ok {
			p.url = strings.TrimSpace(url)
			close(p.ready)
		}
		p.mu.Lock()
		if p.seen != nil && strings.Contains(line, p.trigger) {
			close(p.seen)
			p.seen = nil
		}
		if !strings.Contains(line, `"level":"debug"`) && !strings.Contains(line, `"level":"info"`) {
			p.log = append(p.log, line)
		}
		p.mu.Unlock()
	}
}

// logs returns a channel that is closed when the broker next logs text.
func (p *process) logs(text string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trigger, p.seen = text, make(chan struct{})
	return p.seen
}

// output returns what the broker has printed, without debug and info lines.
func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.log, "")
}

func (p *process) await(what string, event <-chan struct{}) *process {
	p.t.Helper()
	select {
	case <-event:
	case <-p.ended:
		if event != p.ended {
			p.t.Fatalf("the broker ended with %v before %s:\n%s", p.exit, what, p.output())
		}
	case <-time.After(patience):
		p.t.Fatalf("gave up waiting until %s:\n%s", what, p.output())
	}
	return p
}

func serve(t *testing.T, dir string, flags ...string) *process {
	t.Helper()
	p := launch(t, serveCommand(dir, flags...))
	return p.await("it was ready", p.ready)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

// crash kills a broker that has been sound so far.
func (p *process) crash() {
	p.t.Helper()
	p.kill()
	if p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL || strings.Contains(p.output(), `"level":"error"`) {
		p.t.Fatalf("the broker was in trouble before the kill, and ended with %v:\n%s", p.exit, p.output())
	}
}

func (p *process) stop() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.await("it stopped", p.ended)
	if p.exit != nil {
		p.t.Fatalf("the broker stopped with %v:\n%s", p.exit, p.output())
	}
}

// anonymous returns the broker's resident memory, without mapped files.
func (p *process) anonymous() int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)) // empty once it has ended
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kib, _ := strconv.ParseInt(number, 10, 64)
	return kib << 10
}

// watch samples gauge until the function that it returns is called for the peak.
func watch(gauge func() int64) (peak func() int64) {
	stop, result := make(chan struct{}), make(chan int64, 1)
	go func() {
		for most := int64(0); ; {
			most = max(most, gauge())
			select {
			case <-stop:
				result <- most
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	return func() int64 {
		close(stop)
		return <-result
	}
}

// check runs "settmq check", and reports whether that succeeded.
func check(dir string, flags ...string) (output string, ok bool) {
	out, err := exec.Command(*binaryPath, append([]string{"check", "--data-dir", dir}, flags...)...).CombinedOutput()
	return string(out), err == nil
}

func mustBeSound(t *testing.T, dir string) {
	t.Helper()
	if output, ok := check(dir); !ok || !strings.HasPrefix(output, "sound:") {
		t.Fatalf("settmq check says:\n%s", output)
	}
}

// allocated returns the disk space that the files of dir take.
func allocated(dir string) (bytes int64) {
	entries, _ := os.ReadDir(dir) // files come and go meanwhile
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return bytes
}

// inBadger is allocated without the log and the ballast, whose sizes are set.
func inBadger(dir string) (bytes int64) {
	for _, name := range []string{"LOG", "BALLAST"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			bytes -= info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return bytes + allocated(dir)
}
