package stomp_test

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/stomp"
	"github.com/settmq/settmq/internal/storetest"
)

type rig struct {
	*testing.T
	node   *node.Node
	store  *storetest.Gated
	server *connection.Server
}

func newRig(t *testing.T) *rig {
	store := storetest.NewGated()
	n, err := node.Start(node.Config{Store: store, AMQPAddr: "127.0.0.1:0", MemoryLimit: -1, RemoteGuest: true, MaxMessageSize: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t, n, store, stomp.NewServer(stomp.Config{Broker: n.Broker(), DefaultVHost: "/"})}
	t.Cleanup(func() {
		r.server.Close(nil)
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("timed out waiting until " + what)
		}
	}
}

func (r *rig) ready(queue string) int { return r.node.Registry().VHost("/").Queue(queue).Stats().Ready }

// peer is a client on a pipe, so a write returns once the broker has read it.
type peer struct {
	*rig
	socket net.Conn
	ended  chan struct{}

	mu    sync.Mutex
	heard bytes.Buffer
}

func (r *rig) connect() *peer {
	ours, theirs := net.Pipe()
	r.server.Serve(theirs, nil)
	p := &peer{rig: r, socket: ours, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		_, _ = io.Copy(p, ours)
	}()
	p.say("CONNECT\naccept-version:1.2\n\n\x00")
	return p
}

func (p *peer) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heard.Write(b)
}

func (p *peer) say(frames string) { _, _ = io.WriteString(p.socket, frames) } // the broker may have hung up

func (p *peer) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heard.String()
}

func (p *peer) hears(text string) {
	p.Helper()
	p.until("the client hears "+text, func() bool { return strings.Contains(p.text(), text) })
}

// ackID returns that of the last message.
func (p *peer) ackID() string {
	p.hears("\nack:")
	text := p.text()
	id, _, _ := strings.Cut(text[strings.LastIndex(text, "\nack:")+len("\nack:"):], "\n")
	return id
}

const stored = "SEND\ndestination:q\npersistent:true\n"

func TestNoReceiptComesBeforeTheSync(t *testing.T) {
	for name, frames := range map[string]string{
		"a send":                stored + "receipt:it\n\n\x00",
		"a send after another":  stored + "\n\x00SEND\ndestination:/topic/none\nreceipt:it\n\n\x00",
		"a send to a new queue": "SEND\ndestination:new\nreceipt:it\n\n\x00",
		"a commit":              "BEGIN\ntransaction:t\n\n\x00" + stored + "transaction:t\n\n\x00COMMIT\ntransaction:t\nreceipt:it\n\n\x00",
		"a send in one":         "BEGIN\ntransaction:t\n\n\x00" + stored + "transaction:t\nreceipt:it\n\n\x00COMMIT\ntransaction:t\n\n\x00",
		"an ack":                "ACK\nid:ID\nreceipt:it\n\n\x00",
		"a subscription":        "SUBSCRIBE\nid:d\ndestination:/topic/t\ndurable:true\nauto-delete:false\nreceipt:it\n\n\x00",
		"a disconnect":          stored + "\n\x00DISCONNECT\nreceipt:it\n\n\x00",
	} {
		for _, earlier := range []string{"", stored + "receipt:earlier\n\n\x00"} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				p := r.connect()
				p.say(stored + "\n\x00" + earlier + "SUBSCRIBE\nid:0\ndestination:q\nack:client\nprefetch-count:1\nreceipt:ready\n\n\x00")
				id := p.ackID()
				resume := r.store.Stall()
				p.say(strings.Replace(frames, "ID", id, 1))
				r.until("a commit waits", r.store.Waiting)
				time.Sleep(20 * time.Millisecond) // for a receipt that should not come
				early := strings.Contains(p.text(), "receipt-id:it")
				resume()
				if early {
					t.Fatal("the receipt came before the sync")
				}
				p.hears("receipt-id:it")
			})
		}
	}
}

func TestAnAlarmHoldsBackASendAndAllThatFollowsIt(t *testing.T) {
	for _, body := range []string{"short", strings.Repeat("unsized ", 100_000)} {
		r := newRig(t)
		worker, reader := r.connect(), r.connect()
		worker.say("SEND\ndestination:in\n\n\x00SEND\ndestination:in\n\n\x00SEND\ndestination:out\n\n\x00" +
			"SUBSCRIBE\nid:0\ndestination:in\nack:client\nprefetch-count:1\n\n\x00")
		ack := "ACK\nid:" + worker.ackID() + "\nreceipt:acked\n\n\x00"
		result := "SEND\ndestination:out\nreceipt:sent\n\n" + body
		cut := len(body) / 100 * 99 // the alarm comes before the short frame, and during the long one
		worker.say(result[:cut])
		r.node.Registry().SetAlarm("disk", "low on disk")
		go worker.say(result[cut:] + "\x00" + ack)
		r.until("the worker is blocked", func() bool {
			return r.node.Registry().Connections()[0].Describe().Blocked || r.node.Registry().Connections()[1].Describe().Blocked
		})

		reader.say("SUBSCRIBE\nid:0\ndestination:/amq/queue/out\n\n\x00")
		reader.hears("MESSAGE")
		if r.ready("in") != 1 || strings.Contains(worker.text(), "RECEIPT") || strings.Contains(reader.text(), body) {
			t.Fatalf("the blocked worker has got on: %.500q", worker.text())
		}
		r.node.Registry().SetAlarm("disk", "")
		worker.hears("receipt-id:acked")
		if before, _, _ := strings.Cut(worker.text(), "receipt-id:acked"); !strings.Contains(before, "receipt-id:sent") {
			t.Fatalf("the ack has overtaken the send: %.500q", worker.text())
		}
		reader.hears("\n\n" + body + "\x00")
	}
}

// Whatever a client says, it is sent whole frames, and holds nothing once it has gone.
func FuzzConversation(f *testing.F) {
	const start = "SEND\ndestination:q\n\na\x00SEND\ndestination:q\npersistent:true\n\nb\x00SUBSCRIBE\nid:0\ndestination:q\nack:client\n\n\x00"
	for _, seed := range []string{
		"ACK\nid:ID\nreceipt:1\n\n\x00UNSUBSCRIBE\nid:0\n\n\x00DISCONNECT\nreceipt:2\n\n\x00",
		"BEGIN\ntransaction:t\n\n\x00NACK\nid:ID\ntransaction:t\nrequeue:false\n\n\x00SEND\ndestination:q\ntransaction:t\nreceipt:r\n\n\x00COMMIT\ntransaction:t\n\n\x00",
		"BEGIN\ntransaction:t\n\n\x00ACK\nid:ID\ntransaction:t\n\n\x00UNSUBSCRIBE\nid:0\n\n\x00ABORT\ntransaction:t\n\n\x00",
		"SUBSCRIBE\nid:1\ndestination:/topic/#\ndurable:true\nselector:a = 'b'\n\n\x00SEND\ndestination:/topic/x\na:b\nreply-to:/temp-queue/r\ncontent-length:1\n\n\x00\x00UNSUBSCRIBE\nid:1\ndurable:true\n\n\x00",
		"SUBSCRIBE\nid:1\ndestination:s\nx-queue-type:stream\nack:client-individual\nprefetch-count:1\nx-stream-offset:offset=0\n\n\x00SEND\ndestination:s\n\n\x00",
		"SUBSCRIBE\nid:1\ndestination:/exchange/amq.topic/k\nx-queue-name:q\ndurable:true\nexclusive:false\nauto-delete:false\n\n\x00SEND\ndestination:/reply-queue/q\npriority:1\n\n",
	} {
		f.Add(seed, uint8(30))
	}
	f.Fuzz(func(t *testing.T, script string, pieceBytes uint8) {
		r := newRig(t)
		p := r.connect()
		p.say(start)
		script = strings.ReplaceAll(script, "ID", p.ackID())
		for script != "" {
			n := min(len(script), 1+int(pieceBytes))
			p.say(script[:n])
			script = script[n:]
		}
		r.server.Close(nil)
		<-p.ended
		if text := p.text(); !strings.HasSuffix(text, "\x00\n") || strings.Contains(text, "INTERNAL_ERROR") {
			t.Fatalf("the client has heard %q", text)
		}
		for _, q := range r.node.Registry().VHost("/").Queues() {
			if stats := q.Stats(); stats.Unacked != 0 || stats.Consumers != 0 || q.Owner != 0 {
				t.Fatalf("%s is left with %+v", q.Name, stats)
			}
		}
	})
}
