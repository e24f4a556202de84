package management

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/management/metrics"
)

func liveBytes() int64 {
	runtime.GC()
	return metrics.RuntimeCount("/gc/heap/live:bytes")
}

// weighingWriter finds the most that is live while the first megabytes of an
// answer are written, and then ends it.
type weighingWriter struct {
	*httptest.ResponseRecorder
	written, next int
	peak          int64
}

func (w *weighingWriter) Write(b []byte) (int, error) {
	if w.written >= w.next {
		w.peak, w.next = max(w.peak, liveBytes()), w.next+2<<20
	}
	w.written += len(b)
	if w.next > 4<<20 {
		return 0, io.ErrClosedPipe
	}
	return len(b), nil
}

func TestLargeAnswersHoldNoMoreThanTheyReserve(t *testing.T) {
	const queues, slack = 50_000, 512 << 10
	f := newFixture(t, Config{})
	f.declare(queues)
	for path, reserved := range map[string]int64{
		"/metrics": queues * 104, "/api/definitions": 2 * queues * referenceBytes, "/api/bindings": 2 * queues * itemBytes,
		"/api/queues": queues * itemBytes, "/api/queues/detailed?sort=messages": queues * itemBytes,
	} {
		r, w := httptest.NewRequest("GET", path, nil), &weighingWriter{ResponseRecorder: httptest.NewRecorder()}
		r.RemoteAddr = "127.0.0.1:1"
		r.SetBasicAuth("guest", "guest")
		before := liveBytes()
		func() {
			defer func() {
				if ended := recover(); ended != http.ErrAbortHandler {
					t.Errorf("%s: an answer that was cut short ended with %v", path, ended)
				}
			}()
			f.ServeHTTP(w, r)
		}()
		if held := w.peak - before; held > reserved+slack {
			t.Errorf("%s holds %d bytes", path, held)
		}
	}
	f.answers.expectEmpty(t)
}

func (b *budget) load() (holders, waiting int, used int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.holders), len(b.waiting), b.used
}

func (b *budget) expectEmpty(t *testing.T) {
	t.Helper()
	if holders, waiting, used := b.load(); holders+waiting != 0 || used != 0 {
		t.Errorf("%d hold %d bytes, and %d wait", holders, used, waiting)
	}
}

func TestBudgetIsNeverOverrunAndLetsEverybodyIn(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := &budget{limit: 100, maxHolders: 4, byUser: map[string]int64{}}
		var shares []*share
		for range 200 {
			switch i := random.IntN(len(shares) + 3); {
			case i >= len(shares):
				s := &share{budget: b, bytes: 1 + random.Int64N(120), user: fmt.Sprint(random.IntN(3))}
				b.join(s)
				shares = append(shares, s)
			case random.IntN(3) == 0:
				shares[i].shrink(random.Int64N(120))
			default:
				shares[i].release()
				shares = slices.Delete(shares, i, i+1)
			}
			var sum int64
			for _, s := range b.holders {
				sum += s.bytes
			}
			if n := len(b.holders); sum != b.used || n > b.maxHolders || (n > 1 && sum > b.limit) || n+len(b.waiting) != len(shares) {
				t.Fatalf("seed %d: %d hold %d bytes, counted as %d", seed, n, sum, b.used)
			}
			if s := b.next(); s != nil && b.fits(s, len(b.holders), b.used) {
				t.Fatalf("seed %d: one waits that fits", seed)
			}
		}
	}
}

// piped is a fixture behind an HTTP server whose connections buffer nothing. It
// is for a synctest bubble.
type piped struct {
	*fixture
	conns  chan net.Conn
	closed chan struct{}
}

type loopbackConn struct{ net.Conn }

func (loopbackConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

type pipeListener struct{ *piped }

func (l pipeListener) Addr() net.Addr { return new(net.TCPAddr) }

func (l pipeListener) Close() error {
	close(l.closed)
	return nil
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return loopbackConn{c}, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func newPiped(t *testing.T) *piped {
	f := newFixture(t, Config{Resources: func() Resources { return Resources{MemoryLimit: 64 << 20} }})
	f.expect(201, "guest", "PUT /api/users/ann", `{"password":"ann","tags":"administrator"}`)
	f.expect(201, "guest", "PUT /api/permissions/%2F/ann", `{"configure":".*","write":".*","read":".*"}`)
	p, server := &piped{f, make(chan net.Conn), make(chan struct{})}, &http.Server{Handler: f}
	go func() { _ = server.Serve(pipeListener{p}) }()
	t.Cleanup(func() {
		_ = server.Close()
		time.Sleep(time.Minute) // the server lingers over connections with unread bodies
	})
	return p
}

// start sends a request that announces length bytes, and body.
func (p *piped) start(user, line string, length int, body string) net.Conn {
	ours, theirs := net.Pipe()
	p.conns <- theirs
	login := base64.StdEncoding.EncodeToString([]byte(user + ":" + user))
	go func() {
		_, _ = fmt.Fprintf(ours, "%s HTTP/1.1\r\nHost: h\r\nAuthorization: Basic %s\r\nContent-Length: %d\r\n\r\n%s", line, login, length, body)
	}()
	synctest.Wait()
	return ours
}

// statusOf returns 0 for an answer that is not whole.
func statusOf(from io.Reader) int {
	response, err := http.ReadResponse(bufio.NewReader(from), nil)
	if err == nil {
		_, err = io.Copy(io.Discard, response.Body)
	}
	if err != nil {
		return 0
	}
	return response.StatusCode
}

func TestClientsThatNeverReadShutNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPiped(t)
		p.declare(1000)
		var stalled []net.Conn
		for range 100 {
			stalled = append(stalled, p.start("guest", "GET /api/queues", 0, ""))
		}
		if holders, waiting, _ := p.answers.load(); holders != largeAnswers || waiting != 100-largeAnswers {
			t.Fatalf("%d are answered, and %d wait", holders, waiting)
		}
		began := time.Now()
		if status := statusOf(p.start("guest", "GET /api/queues/%2F/queue-1", 0, "")); status != 200 || time.Since(began) > 0 {
			t.Errorf("a small answer: got %d after %v", status, time.Since(began))
		}
		if status := statusOf(p.start("ann", "GET /metrics", 0, "")); status != 200 || time.Since(began) > patience+time.Second {
			t.Errorf("another user's scrape: got %d after %v", status, time.Since(began))
		}
		if status := statusOf(stalled[0]); status != 0 {
			t.Errorf("an answer that was cut off passes for whole, with %d", status)
		}
		if status := statusOf(stalled[99]); status != 503 {
			t.Errorf("the last in line got %d", status)
		}
		time.Sleep(2 * writeTimeout)
		p.answers.expectEmpty(t)
	})
}

type slowReader struct{ io.Reader }

func (r slowReader) Read(b []byte) (int, error) {
	time.Sleep(20 * time.Millisecond)
	return r.Reader.Read(b[:min(len(b), 4<<10)])
}

func TestOneUsersSlowClientsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPiped(t)
		p.declare(1000)
		var clients sync.WaitGroup
		for range 2 * largeAnswers {
			conn := p.start("guest", "GET /api/queues", 0, "")
			clients.Go(func() {
				if status := statusOf(slowReader{conn}); status != 200 {
					t.Errorf("got %d", status)
				}
			})
		}
		clients.Wait()
	})
}

func TestBodiesThatNeverEndShutNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const publish = "POST /api/exchanges/%2F/amq.default/publish"
		p := newPiped(t)
		for range 50 {
			p.start("guest", publish, 20_000, strings.Repeat(" ", 10_000))
		}
		if holders, waiting, used := p.bodies.load(); used > p.bodies.limit || holders+waiting != 50 || waiting == 0 {
			t.Fatalf("%d hold %d bytes, and %d wait", holders, used, waiting)
		}
		began, body := time.Now(), `{"routing_key":"q","payload_encoding":"string","payload":"`+strings.Repeat("a", 1<<20)+`"}`
		if status := statusOf(p.start("ann", publish, len(body), body)); status != 200 || time.Since(began) > patience+2*closeGrace {
			t.Errorf("another user's publish: got %d after %v", status, time.Since(began))
		}
		time.Sleep(2 * bodyTimeout)
		p.bodies.expectEmpty(t)
	})
}

func TestBodiesOfTooManyValuesAreRefused(t *testing.T) {
	f := newFixture(t, Config{Resources: func() Resources { return Resources{MemoryLimit: 64 << 20} }})
	f.expect(413, "guest", "PUT /api/queues/%2F/q", `{"arguments":{"a":[`+strings.Repeat("1,", 100_000)+`1]}}`)
	f.expect(413, "guest", "POST /api/definitions/%2F", `{"queues":[`+strings.Repeat(`{"name":"q"},`, 100_000)+`{"name":"q"}]}`)
	f.expect(200, "guest", "POST /api/exchanges/%2F//publish", `{"routing_key":"q","payload_encoding":"string","payload":"`+strings.Repeat(`[\",`, 200_000)+`"}`)
	f.bodies.expectEmpty(t)
}

func TestAGetThatIsCutShortLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const get, all = "POST /api/queues/%2F/q/get", `{"count":100,"ackmode":"ack_requeue_false","encoding":"auto"}`
		p := newPiped(t)
		p.expect(201, "guest", "PUT /api/queues/%2F/q", "")
		for range 6 {
			p.expect(200, "guest", "POST /api/exchanges/%2F//publish", `{"routing_key":"q","payload_encoding":"string","payload":"`+strings.Repeat("a", 1<<20)+`"}`)
		}
		ready := func() int { return p.registry.VHost("/").Queue("q").Stats().Ready }
		conn := p.start("guest", get, len(all), all)
		if ready() != 2 { // a get may hold a sixteenth of the limit
			t.Errorf("%d are left during the get", ready())
		}
		_ = conn.Close()
		synctest.Wait()
		if ready() != 6 {
			t.Errorf("%d are left after a get that nobody read", ready())
		}
		if status := statusOf(p.start("guest", get, len(all), all)); status != 200 || ready() != 2 {
			t.Errorf("got %d, and %d are left", status, ready())
		}
	})
}
