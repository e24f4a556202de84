//go:build unix

package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// With this variable set the test binary is the command, so tests get a real
// process without a build.
const asCommandVariable = "SETTMQ_TEST_AS_COMMAND"

func init() {
	if os.Getenv(asCommandVariable) != "" {
		main()
		os.Exit(0)
	}
}

// child is a settmq process with a working directory of its own.
type child struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr childOutput
	exited         chan struct{}
}

type childOutput struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *childOutput) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *childOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// spawn runs a command line as a shell would: variables first, then arguments.
// A broker takes free ports unless the line says otherwise.
func spawn(t *testing.T, line ...string) *child {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	n := slices.IndexFunc(line, func(word string) bool { return !strings.Contains(word, "=") })
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	c := &child{t: t, cmd: exec.CommandContext(ctx, self, line[n:]...), exited: make(chan struct{})}
	c.cmd.Dir, c.cmd.Stdout, c.cmd.Stderr = t.TempDir(), &c.stdout, &c.stderr
	c.cmd.Env = append([]string{
		asCommandVariable + "=1", "GORACE=atexit_sleep_ms=0", "SETTMQ_AMQP_ADDR=127.0.0.1:0", "SETTMQ_HTTP_ADDR=127.0.0.1:0",
	}, line[:n]...)
	if err := c.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = c.cmd.Wait() // exitCode tells
		cancel()
		close(c.exited)
	}()
	t.Cleanup(func() { <-c.exited })
	return c
}

func (c *child) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%v\n%s", err, &c.stderr)
	}
}

// await returns the first match of the pattern in an output, once there is one.
func (c *child) await(output *childOutput, pattern string) string {
	c.t.Helper()
	re := regexp.MustCompile(pattern)
	for exited := false; ; {
		if match := re.FindString(output.String()); match != "" {
			return strings.TrimSpace(match)
		}
		if exited {
			c.t.Fatalf("exited without printing %s:\n%s%s", pattern, &c.stdout, &c.stderr)
		}
		select {
		case <-c.exited:
			exited = true
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (c *child) url(scheme string) string {
	c.t.Helper()
	return c.await(&c.stdout, scheme+`://\S+\n`)
}

func (c *child) exitCode() int {
	<-c.exited
	return c.cmd.ProcessState.ExitCode()
}

func (c *child) succeeds() string {
	c.t.Helper()
	if code := c.exitCode(); code != 0 {
		c.t.Fatalf("exit code %d:\n%s", code, &c.stderr)
	}
	return c.stdout.String()
}

func (c *child) stop(s os.Signal) {
	c.t.Helper()
	c.must(c.cmd.Process.Signal(s))
	c.succeeds()
}

// failsWith expects exit code 1, and no output but one line with all the parts.
func (c *child) failsWith(parts ...string) {
	c.t.Helper()
	code, line := c.exitCode(), c.stderr.String()
	missing := slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	if code != 1 || missing || !strings.HasPrefix(line, "settmq: ") || strings.Count(line, "\n") != 1 || c.stdout.String() != "" {
		c.t.Errorf("%q: exit code %d, want 1 and a line with %q:\n%s%s", c.cmd.Args[1:], code, parts, &c.stdout, line)
	}
}

func tempFileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
