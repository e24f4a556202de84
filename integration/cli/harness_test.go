package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
	"github.com/settmq/settmq/internal/binarytest"
)

var binary string

func TestMain(m *testing.M) { os.Exit(binarytest.Run(m, &binary)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs commands against one broker.
type shell struct {
	*testing.T
	url, stdin string
}

func start(t *testing.T) (shell, *brokertest.Server) {
	s := brokertest.New(t)
	return shell{T: t, url: s.HTTPURL()}, s
}

func (s shell) piping(stdin string) shell {
	s.stdin = stdin
	return s
}

// command takes words that are split at spaces, and then more as they are.
func (s shell) command(words string, more ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), binary, append(strings.Fields(words), more...)...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SETTMQ_") }), "SETTMQ_URL="+s.url)
	cmd.Stdin = strings.NewReader(s.stdin)
	return cmd
}

func (s shell) try(words string, more ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := s.command(words, more...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func (s shell) run(words string, more ...string) string {
	s.Helper()
	out, errOut, err := s.try(words, more...)
	if err != nil {
		s.Fatalf("settmq %s %q: %v\n%s%s", words, more, err, out, errOut)
	}
	return out
}

// fails runs a command that must fail, and returns all that it wrote.
func (s shell) fails(words string, more ...string) string {
	s.Helper()
	out, errOut, err := s.try(words, more...)
	if err == nil {
		s.Fatalf("settmq %s %q succeeded:\n%s", words, more, out)
	}
	return out + errOut
}

// has checks for each text in the output, whatever the width of its columns.
func (s shell) has(output string, texts ...string) {
	s.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			s.Errorf("%q is not in:\n%s", text, output)
		}
	}
}

func (s shell) decode(into any, words string, more ...string) {
	s.Helper()
	must(s.T, json.Unmarshal([]byte(s.run(words+" --json", more...)), into))
}

func channel(t *testing.T, url, vhost string) *amqp.Channel {
	t.Helper()
	conn, err := amqp.DialConfig(url, amqp.Config{Vhost: vhost})
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return ch
}

// drain takes all of a queue's messages.
func drain(t *testing.T, ch *amqp.Channel, queue string) (all []amqp.Delivery) {
	t.Helper()
	for {
		d, found, err := ch.Get(queue, true)
		must(t, err)
		if !found {
			return all
		}
		all = append(all, d)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}
