//go:build unix

package ctl_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// script plays testdata/script.txt, in which a line is one of these:
//
//	$ COMMAND   followed by its output, its errors after "! ", and "exit N" unless that is 0
//	~ COMMAND   the same, with rows in any order
//	@ ACTION    what a client does meanwhile
//	# COMMENT
//
// "! ..." stands for any error, and "| grep WORD" keeps the lines with that word.
type script struct {
	*testing.T
	run      func(words []string) (stdout, stderr string, code int)
	amqp     *url.URL
	consumer chan *amqp.Error
}

// With scripts/with-rabbitmq, the same script runs RabbitMQ's own commands.
func TestScript(t *testing.T) {
	s := &script{T: t}
	address, node := os.Getenv("AMQP_URL"), "test@localhost"
	if wrapper := os.Getenv("SETTMQ_TEST_RABBITMQ_RUN"); wrapper != "" {
		s.run = func(words []string) (string, string, int) { return runProcess(t, wrapper, words) }
	} else {
		m := startMachine(t)
		s.run, address, node = m.run, m.broker.URL(), m.nodeName()
	}
	var err error
	s.amqp, err = url.Parse(address)
	must(t, err)
	s.amqp.User, s.amqp.Path = url.UserPassword("app", "-changed"), "/shop"
	dir, err := filepath.Abs("testdata")
	must(t, err)
	text, err := os.ReadFile("testdata/script.txt")
	must(t, err)
	filled := strings.NewReplacer("NODE", node, "PORT", s.amqp.Port(), "DIR", dir).Replace(string(text))
	for _, step := range regexp.MustCompile(`(?m)^[$~@] .*\n(?:[^$~@#\n].*\n|\n)*`).FindAllString(filled, -1) {
		line, want, _ := strings.Cut(step[2:], "\n")
		if step[0] == '@' {
			s.act(strings.Fields(line))
			continue
		}
		got := s.transcript(line, strings.Contains(want, "! ...\n"))
		if step[0] == '~' {
			got, want = inOrder(got), inOrder(want)
		}
		if got != want {
			t.Errorf("%s\n--- got\n%s--- want\n%s", line, got, want)
		}
	}
}

func runProcess(t *testing.T, program string, words []string) (stdout, stderr string, code int) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out, errs bytes.Buffer
	cmd := exec.CommandContext(ctx, program, words...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &errs, time.Second
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func (s *script) transcript(line string, anyError bool) (text string) {
	line, word, _ := strings.Cut(line, " | grep ")
	stdout, stderr, code := s.run(shellWords(line))
	for out := range strings.Lines(stdout) {
		if strings.Contains(out, word) {
			text += out
		}
	}
	if anyError && stderr != "" {
		stderr = "...\n"
	}
	for out := range strings.Lines(stderr) {
		text += "! " + out
	}
	if code != 0 {
		text += fmt.Sprintln("exit", code)
	}
	return text
}

func shellWords(line string) (words []string) {
	for _, word := range regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1) {
		words = append(words, strings.Trim(word, "'"))
	}
	return words
}

func inOrder(text string) string {
	return strings.Join(slices.Sorted(strings.Lines(strings.ReplaceAll(text, "\n,", "\n"))), "")
}

func (s *script) act(words []string) {
	switch words[0] {
	case "await": // so many queues, since RabbitMQ imports in the background
		eventually(s.T, func() bool {
			return fmt.Sprint(strings.Count(s.transcript("rabbitmqctl -s list_queues -p shop", false), "\n")) == words[1]
		})
	case "publish":
		conn, ch := s.dial()
		must(s.T, ch.Confirm(false))
		for n := 0; fmt.Sprint(n) != words[2]; n++ {
			confirm, err := ch.PublishWithDeferredConfirm("", words[1], false, false, amqp.Publishing{Body: []byte("x")})
			must(s.T, err)
			confirm.Wait()
		}
		must(s.T, conn.Close())
		s.awaitNoConnection()
	case "consume":
		conn, ch := s.dial()
		s.consumer = conn.NotifyClose(make(chan *amqp.Error, 1))
		must(s.T, ch.Qos(2, 0, false))
		deliveries, err := ch.Consume(words[1], "worker", false, false, false, false, nil)
		must(s.T, err)
		<-deliveries
		<-deliveries
	case "closed":
		if reason := <-s.consumer; reason == nil || reason.Reason != "CONNECTION_FORCED - "+words[1] {
			s.Errorf("the consumer was told %v, want %s", reason, words[1])
		}
		s.awaitNoConnection()
	}
}

func (s *script) awaitNoConnection() {
	eventually(s.T, func() bool { return s.transcript("rabbitmqctl -s list_connections", false) == "" })
}

func (s *script) dial() (*amqp.Connection, *amqp.Channel) {
	conn, err := amqp.Dial(s.amqp.String())
	must(s.T, err)
	ch, err := conn.Channel()
	must(s.T, err)
	return conn, ch
}
