package faults

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// stopped returns the directory of a stopped broker with 20 messages in each of
// the queues "hit" and "sound". Each message is a block of its own.
func stopped(t *testing.T, size int) string {
	dir := t.TempDir()
	p := serve(t, dir)
	for name, size := range map[string]int{"hit": size, "sound": 100} {
		c, s := dial(t, p.url), streamTo(name, size)
		c.declare(name, nil)
		s.window = 1
		c.publish(s, 20).finish(t)
	}
	p.stop()
	return dir
}

// flip changes one bit in the file that holds the given bytes.
func flip(t *testing.T, dir string, stored []byte) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "0*"))
	must(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		if i := bytes.Index(data, stored); i >= 0 {
			data[i+len(stored)/2] ^= 1
			must(t, os.WriteFile(file, data, 0o600))
			return
		}
	}
	t.Fatal("no file holds the bytes")
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func copyOf(t *testing.T, dir string) string {
	to := t.TempDir()
	must(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

func TestADamagedMessageIsReportedAndSkipped(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"block": 20_000, "large body": 700_000} {
		t.Run(name, func(t *testing.T) {
			dir := stopped(t, size)
			mustBeSound(t, dir)
			flip(t, dir, numbered(7, size)[:200])
			serveAllButTheSeventh := func(dir string) string {
				p := serve(t, dir)
				dial(t, p.url).read("sound", 5).upTo(20)
				r := dial(t, p.url).read("hit", 5)
				r.upTo(6)
				r.last.Add(1)
				r.upTo(20)
				p.stop()
				return p.output()
			}
			contains(t, serveAllButTheSeventh(copyOf(t, dir)), "damaged", "queue 'hit' in vhost '/'")

			output, ok := check(dir)
			if contains(t, output, "queue 'hit' in vhost '/': the block ending at message 7", "--drop-damaged"); ok || strings.Contains(output, "'sound'") {
				t.Fatalf("the check passes, or blames the sound queue:\n%s", output)
			}
			output, ok = check(dir, "--drop-damaged")
			if contains(t, output, "dropped the block", "wrote off 1 messages", "2 queues, 39 messages"); !ok {
				t.Fatalf("dropping fails:\n%s", output)
			}
			mustBeSound(t, dir)
			if log := serveAllButTheSeventh(dir); strings.Contains(log, "damaged") {
				t.Fatalf("damage is still reported:\n%s", log)
			}
		})
	}
}

// Whatever file is emptied or scribbled on, the broker starts or says why not,
// and if it then has fewer messages than it should, that has been reported.
func TestAnyDamagedFile(t *testing.T) {
	t.Parallel()
	sound := stopped(t, 20_000)
	files, err := os.ReadDir(sound)
	must(t, err)
	for _, file := range files {
		for how, damage := range map[string]func([]byte) []byte{
			"emptied": func([]byte) []byte { return nil },
			"scribbled on": func(data []byte) []byte {
				copy(data[len(data)/3:], noise[:16])
				return data
			},
		} {
			t.Run(file.Name()+" "+how, func(t *testing.T) {
				dir := copyOf(t, sound)
				data, err := os.ReadFile(filepath.Join(dir, file.Name()))
				must(t, err)
				must(t, os.WriteFile(filepath.Join(dir, file.Name()), damage(data), 0o600))

				verdict, passed := check(dir)
				messages, log := tryToServe(t, copyOf(t, dir))
				if strings.Contains(log+verdict, "goroutine ") {
					t.Fatalf("a panic:\n%s\n%s", log, verdict)
				}
				if messages != 40 && (passed || !strings.Contains(log, `"level":"error"`) && !strings.Contains(log, "settmq: ")) {
					t.Fatalf("a loss goes unreported:\n%s", log)
				}
				if file.Name() == "KEYREGISTRY" {
					must(t, os.Remove(filepath.Join(dir, file.Name())))
					output, _ := check(dir)
					contains(t, output, "sound: 2 queues, 40 messages")
				}
				if output, ok := check(dir, "--drop-damaged"); ok {
					mustBeSound(t, dir)
					serve(t, dir).stop()
				} else if file.Name() != "MANIFEST" {
					t.Fatalf("it cannot be repaired: %s", output)
				}
			})
		}
	}
}

// tryToServe returns how many messages a broker on dir delivers, if it starts.
func tryToServe(t *testing.T, dir string) (messages int, log string) {
	p := launch(t, serveCommand(dir))
	select {
	case <-p.ended:
		return 0, p.output()
	case <-p.ready:
	}
	for _, name := range []string{"hit", "sound"} {
		conn, socket, err := connect(p.url)
		if err != nil {
			break // the user is gone
		}
		ch, err := conn.Channel()
		must(t, err)
		for d, ok, _ := ch.Get(name, true); ok; d, ok, _ = ch.Get(name, true) {
			_, err := numberOf(&d)
			must(t, err)
			messages++
		}
		must(t, socket.Close())
	}
	p.stop()
	return messages, p.output()
}

func TestCheckRefusesWhatItCannotCheck(t *testing.T) {
	t.Parallel()
	running, empty := t.TempDir(), t.TempDir()
	serve(t, running)
	for dir, cause := range map[string]string{
		running: "locked by another settmq", empty: "not a data directory", filepath.Join(empty, "missing"): "not a data directory",
	} {
		output, ok := check(dir, "--drop-damaged")
		if contains(t, output, cause); ok {
			t.Errorf("%s passes", dir)
		}
	}
	if entries, _ := os.ReadDir(empty); len(entries) > 0 {
		t.Errorf("the check made %v", entries)
	}
}

// Each transaction here is several times what one Badger transaction holds.
func TestKillDuringOversizeTransactions(t *testing.T) {
	t.Parallel()
	const queues = 1000
	dir := t.TempDir()
	var committed atomic.Int64
	for life := range 1 + max(*kills/10, 2) {
		p := serve(t, dir)
		c := dial(t, p.url)
		for i := range queues {
			name := fmt.Sprint("q", i)
			if life == 0 {
				_, err := c.QueueDeclare(name, true, false, false, true, nil)
				must(t, err)
				must(t, c.QueueBind(name, "", "amq.fanout", true, nil))
				continue
			}
			q, err := c.QueueDeclarePassive(name, true, false, false, false, nil)
			if must(t, err); i == 0 && int64(q.Messages) == 2*committed.Load()+2 {
				committed.Add(1) // it got through, unanswered
			}
			if int64(q.Messages) != 2*committed.Load() {
				t.Fatalf("%s holds %d messages after %d transactions of two", name, q.Messages, committed.Load())
			}
		}
		must(t, c.Tx())
		done, before := make(chan struct{}), committed.Load()
		go func() {
			defer close(done)
			m := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: noise[:900]}
			publish := func() error { return c.Publish("amq.fanout", "", false, false, m) }
			for errors.Join(publish(), publish(), c.TxCommit()) == nil {
				committed.Add(1)
			}
		}()
		eventually(t, "a transaction is committed", func() bool { return committed.Load() > before })
		p.crash()
		<-done
	}
	mustBeSound(t, dir)
}
