package faults

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore"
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
			contains(t, output, "queue 'hit' in vhost '/': the block ending at message 7", "--drop-damaged")
			if ok || strings.Contains(output, "'sound'") {
				t.Fatalf("the check passes, or blames the sound queue:\n%s", output)
			}
			output, ok = check(dir, "--drop-damaged")
			contains(t, output, "dropped the block", "wrote off 1 messages", "2 queues, 39 messages")
			if !ok {
				t.Fatalf("dropping fails:\n%s", output)
			}
			mustBeSound(t, dir)
			if log := serveAllButTheSeventh(dir); strings.Contains(log, "damaged") {
				t.Fatalf("damage is still reported:\n%s", log)
			}
		})
	}
}

// fingerprint changes with any byte or name in dir.
func fingerprint(t *testing.T, dir string) (sums string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		sums += fmt.Sprintf("%s:%x ", entry.Name(), crc32.ChecksumIEEE(data))
	}
	return sums
}

// killed returns a directory with 40 messages, and a file of every kind. The
// definitions and some messages are in a table, more in a write-ahead log and a
// value log, and the last only in the log. Its small disk keeps the files small.
func killed(t *testing.T) string {
	dir := smallFilesystem(t, "size=64m")
	serveSmall := func() *process {
		// The alarm is raised on so small a disk, so it grows once the sizes are set.
		must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT, "size=64m"))
		p := serve(t, dir)
		cleared := p.logs("storage alarm cleared")
		must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT, "size=1g"))
		p.await("the alarm cleared", cleared)
		return p
	}
	streams := []*stream{streamTo("hit", 20_000), streamTo("sound", 100)}
	publish := func(p *process, last uint64) {
		for _, s := range streams {
			c := dial(t, p.url)
			c.declare(s.key, nil)
			s.window = 1
			c.publish(s, last).finish(t)
		}
	}
	p := serveSmall()
	publish(p, 10)
	p.stop()
	p = serveSmall()
	publish(p, 15)
	eventually(t, "a checkpoint is over", func() bool {
		wals, _ := filepath.Glob(filepath.Join(dir, "*.mem"))
		data, _ := os.ReadFile(wals[0])
		return bytes.Contains(data, numbered(15, 100))
	})
	publish(p, 20)
	p.crash()
	must(t, os.Remove(filepath.Join(dir, "BALLAST")))
	return dir
}

// The operator's path, whatever file is harmed: start, check, repair, start.
func TestAnyDamagedFile(t *testing.T) {
	t.Parallel()
	sound := killed(t)
	files, err := os.ReadDir(sound)
	must(t, err)
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(sound, file.Name()))
		must(t, err)
		written := len(bytes.TrimRight(data, "\x00"))
		if written == 0 {
			continue
		}
		flipped := func(at int) []byte {
			harmed := bytes.Clone(data)
			harmed[at] ^= 1
			return harmed
		}
		harms := map[string][]byte{"cut short": data[:written/2], "flipped": flipped(written / 3), "flipped at its end": flipped(written - 1)}
		if file.Name() == "MANIFEST" {
			harms["flipped in a length"] = flipped(11)
		}
		for how, harmed := range harms {
			t.Run(file.Name()+" "+how, func(t *testing.T) {
				dir := copyOf(t, sound)
				must(t, os.WriteFile(filepath.Join(dir, file.Name()), harmed, 0o600))
				followOperator(t, dir, file.Name(), how)
			})
		}
	}
}

func followOperator(t *testing.T, dir, file, how string) {
	before := fingerprint(t, dir)
	verdict, passed := check(dir)
	if fingerprint(t, dir) != before {
		t.Fatal("the check changed the directory")
	}
	served := copyOf(t, dir)
	messages, log := tryToServe(t, served)
	refused := strings.Contains(log, "settmq: ")
	switch {
	case strings.Contains(log+verdict, "goroutine "):
		t.Fatalf("a panic:\n%s\n%s", log, verdict)
	case messages != 40 && (passed || !refused && !strings.Contains(log, `"level":"error"`)):
		t.Fatalf("a loss goes unreported:\n%s", log)
	case refused && (fingerprint(t, served) != before || !strings.Contains(log, "settmq check")):
		t.Fatalf("the refused start changed the directory, or does not say what to do:\n%s", log)
	case passed:
		return
	}
	output, ok := check(dir, "--drop-damaged")
	contains(t, output, "sound: 2 queues")
	if !ok || refused && !strings.Contains(output, ".damaged") {
		t.Fatalf("it is not repaired, or nothing is set aside: %s", output)
	}
	mustBeSound(t, dir)
	messages, log = tryToServe(t, dir)
	least := 25 // no file holds more than 15
	switch {
	case file == "MANIFEST", file == "KEYREGISTRY", strings.HasSuffix(file, ".sst") && how == "flipped at its end":
		least = 40
	case strings.HasSuffix(file, ".sst"):
		least = 20
	}
	if messages < least || strings.Contains(log, `"level":"error"`) {
		t.Fatalf("%d messages are left after\n%s\n%s", messages, output, log)
	}
}

func TestMessagesWhoseQueuesAreLostAreRecovered(t *testing.T) {
	t.Parallel()
	dir := stopped(t, 100)
	disk, err := diskstore.Open(dir, diskstore.Options{})
	must(t, err)
	lose := persistence.Commit{Number: disk.Last() + 1}
	must(t, disk.Scan(persistence.Range{From: []byte("q"), To: []byte("r")}, func(key, _ []byte) bool {
		lose.Writes = append(lose.Writes, persistence.Write{Key: bytes.Clone(key)})
		return true
	}))
	must(t, errors.Join(disk.Apply(&lose), disk.Close()))
	output, _ := check(dir, "--drop-damaged")
	contains(t, output, "in vhost 'settmq-recovered'", "sound: 2 queues, 40 messages")

	definitions := filepath.Join(t.TempDir(), "definitions.json")
	must(t, os.WriteFile(definitions, []byte(`{"permissions":[{"user":"guest","vhost":"settmq-recovered","configure":"","write":"","read":".*"}]}`), 0o600))
	p := serve(t, dir, "--definitions", definitions)
	for _, name := range regexp.MustCompile(`recovered-\d+`).FindAllString(output, -1) {
		dial(t, strings.TrimSuffix(p.url, "/")+"/settmq-recovered").read(name, 5).upTo(20)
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
		contains(t, output, cause)
		if ok {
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
			must(t, err)
			if i == 0 && int64(q.Messages) == 2*committed.Load()+2 {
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
