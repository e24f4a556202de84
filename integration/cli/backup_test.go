package cli

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker"
)

func serve(t *testing.T, dir string) (*broker.Broker, error) {
	b, err := broker.Start(broker.Config{DataDir: dir, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", MemoryLimit: -1})
	if err == nil {
		t.Cleanup(func() { must(t, b.Close()) })
	}
	return b, err
}

// numbered returns message n. Some are large enough to be stored apart.
func numbered(n int) amqp.Publishing {
	repeats := 20
	if n%50 == 1 {
		repeats = 20_000
	}
	return amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: strconv.Itoa(n), Body: bytes.Repeat(fmt.Appendf(nil, "%8d", n), repeats)}
}

// Messages fan out to "kept" and "work", and a consumer rejects those in "work"
// into "dead". So at any one moment, kept is dead followed by work.
func TestBackupUnderLoad(t *testing.T) {
	live, err := serve(t, t.TempDir())
	must(t, err)
	s := shell{T: t, url: live.HTTPURL()}
	for _, words := range []string{
		"declare queue kept", "declare queue dead", "declare queue work --arg x-dead-letter-exchange=amq.topic",
		"bind amq.fanout kept", "bind amq.fanout work", "bind amq.topic dead #", "users add ada secret --tags monitoring",
	} {
		s.run(words)
	}

	publisher, worker := channel(t, live.URL(), "/"), channel(t, live.URL(), "/")
	deliveries, err := worker.Consume("work", "", false, false, false, false, nil)
	must(t, err)
	var confirmed atomic.Int64
	var load sync.WaitGroup
	load.Go(func() {
		for d := range deliveries {
			_ = d.Reject(false) // it fails only once the load is stopped
		}
	})
	load.Go(func() {
		for n := 0; ; n++ {
			confirm, err := publisher.PublishWithDeferredConfirm("amq.fanout", "", false, false, numbered(n))
			if err != nil {
				return
			}
			if n%10 == 9 && confirm.Wait() {
				confirmed.Store(int64(n + 1))
			}
		}
	})
	eventually(t, "some load", func() bool { return confirmed.Load() >= 500 })
	file, before := filepath.Join(t.TempDir(), "backup"), int(confirmed.Load())
	s.has(s.run("backup", file), "Saved and verified")
	must(t, publisher.Close())
	must(t, worker.Close())
	load.Wait()
	s.has(s.fails("backup", file), "--force")

	dir := t.TempDir()
	s.run("restore --verify-only", file)
	s.run("restore", file, "--data-dir", dir)
	s.has(s.fails("restore", file, "--data-dir", dir), "not empty")
	restored, err := serve(t, dir)
	must(t, err)
	shell{T: t, url: restored.HTTPURL()}.run("status --user ada --password secret")

	// New large bodies must not take the names of restored ones.
	ch := channel(t, restored.URL(), "/")
	state, err := ch.QueueDeclarePassive("kept", true, false, false, false, nil)
	must(t, err)
	if state.Messages < before {
		t.Errorf("%d messages were restored, but %d were confirmed before the backup", state.Messages, before)
	}
	total := state.Messages + 100
	for n := state.Messages; n < total; n++ {
		confirm, err := ch.PublishWithDeferredConfirm("amq.fanout", "", false, false, numbered(n))
		must(t, err)
		if !confirm.Wait() {
			t.Fatal("a publish was refused")
		}
	}
	for name, messages := range map[string][]amqp.Delivery{"kept": drain(t, ch, "kept"), "dead and work": append(drain(t, ch, "dead"), drain(t, ch, "work")...)} {
		if len(messages) != total {
			t.Errorf("%s: %d messages, want %d", name, len(messages), total)
		}
		for n, d := range messages {
			if want := numbered(n); d.MessageId != want.MessageId || !bytes.Equal(d.Body, want.Body) {
				t.Fatalf("%s: message %d is %s, of %d bytes", name, n, d.MessageId, len(d.Body))
			}
		}
	}
}

func TestKilledRestoreDoesNotStart(t *testing.T) {
	s, _ := start(t)
	s.run("declare queue q")
	s.piping(string(make([]byte, 3<<20))).run("publish", "", "q")
	file, dir := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	s.run("backup", file)
	saved, err := os.ReadFile(file)
	must(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(saved)) // so that it is larger than a pipe
	must(t, err)
	whole, err := io.ReadAll(unpacked)
	must(t, err)

	restore := s.command("restore - --data-dir", dir)
	restore.Stdin = nil
	pipe, err := restore.StdinPipe()
	must(t, err)
	must(t, restore.Start())
	_, err = pipe.Write(whole[:len(whole)-1]) // returns once nearly all is read
	must(t, err)
	must(t, restore.Process.Kill())
	_ = restore.Wait()

	_, err = serve(t, dir)
	s.has(fmt.Sprint(err), "a restore did not finish")
}
