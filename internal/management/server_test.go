package management

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/management/metrics"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
)

// fixture is a Server with no socket. Every user's password is its name.
type fixture struct {
	*Server
	tb       testing.TB
	registry *vhost.Registry
	outgoing *commit.Pool
}

func newFixture(tb testing.TB, config Config, changes ...func(*vhost.Config)) *fixture {
	j := commit.New(persistence.NewMemory(), nil)
	core := vhost.Config{
		Committer: j, Clock: clock.Frozen(1e15), Tuning: blocklog.DefaultTuning(), MaxMessageSize: 1 << 20,
		Seed: vhost.Seed{VHost: "/", User: "guest", Password: "guest"},
	}
	for _, change := range changes {
		change(&core)
	}
	registry, err := vhost.Open(core)
	if err != nil {
		tb.Fatal(err)
	}
	outgoing := commit.NewPool(2000)
	config.Broker = session.NewBroker(session.Config{Registry: registry, Incoming: commit.NewPool(1000), Outgoing: outgoing})
	config.Commits, config.Links = metrics.NewCommits(), shovel.New(shovel.Config{Broker: config.Broker})
	if config.Resources == nil {
		config.Resources = func() Resources { return Resources{} }
	}
	f := &fixture{New(config), tb, registry, outgoing}
	tb.Cleanup(func() {
		config.Links.Close()
		f.Close()
		if err := j.Close(); err != nil {
			tb.Error(err)
		}
	})
	return f
}

// send takes "METHOD PATH", and headers as pairs. An empty user is nobody.
func (f *fixture) send(user, line, body string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:1"
	if user != "" {
		r.SetBasicAuth(user, user)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	f.ServeHTTP(w, r)
	return w
}

func (f *fixture) expect(status int, user, line, body string, headers ...string) *httptest.ResponseRecorder {
	f.tb.Helper()
	w := f.send(user, line, body, headers...)
	if w.Code != status {
		f.tb.Fatalf("%s as %q: got %d %s, want %d", line, user, w.Code, w.Body, status)
	}
	return w
}

// declare adds n queues, each with a binding.
func (f *fixture) declare(n int) {
	var queues, bindings []string
	for i := range n {
		queues = append(queues, fmt.Sprintf(`{"name":"queue-%d"}`, i))
		bindings = append(bindings, fmt.Sprintf(`{"source":"amq.fanout","destination":"queue-%d","destination_type":"queue"}`, i))
	}
	f.expect(204, "guest", "POST /api/definitions/%2F", `{"queues":[`+strings.Join(queues, ",")+`],"bindings":[`+strings.Join(bindings, ",")+`]}`)
}

func TestConsoleLogin(t *testing.T) {
	f := newFixture(t, Config{})
	f.expect(201, "guest", "PUT /api/users/ann", `{"password":"ann","tags":"management"}`)
	f.expect(201, "guest", "PUT /api/users/app", `{"password":"app","tags":""}`)
	f.expect(401, "", "POST /api/login", `{"username":"ann","password":"wrong"}`)
	f.expect(401, "", "POST /api/login", `{"username":"app","password":"app"}`)
	login := func() []string {
		c := f.expect(200, "", "POST /api/login", `{"username":"ann","password":"ann"}`).Result().Cookies()[0]
		if !c.HttpOnly || c.SameSite != http.SameSiteStrictMode {
			t.Fatalf("cookie %v", c)
		}
		headers := []string{"Cookie", c.Name + "=" + c.Value, "X-Settmq-Console", "1"}
		f.expect(200, "", "GET /api/whoami", "", headers...)
		return headers
	}

	session := login()
	if w := f.expect(401, "", "GET /api/whoami", "", session[:2]...); w.Header().Get("WWW-Authenticate") == "" || w.Body.Len() > 0 {
		t.Errorf("a cookie alone: got %v %s", w.Header(), w.Body)
	}
	f.expect(204, "", "POST /api/logout", "", session...)
	if w := f.expect(401, "", "GET /api/whoami", "", session...); w.Header().Get("WWW-Authenticate") != "" {
		t.Error("the console was asked for Basic credentials")
	}

	for range loginsPerUser + 1 {
		login()
	}
	if n := len(f.logins.byToken); n != loginsPerUser {
		t.Errorf("%d logins are kept", n)
	}
	session = login()
	f.expect(204, "guest", "PUT /api/users/ann", `{"password":"new","tags":"management"}`)
	f.expect(401, "", "GET /api/whoami", "", session...)
}

func TestGuestOnlyFromLoopback(t *testing.T) {
	f := newFixture(t, Config{})
	for _, c := range []struct {
		peer, forwardedFor string
		want               int
	}{{"192.0.2.1:1", "127.0.0.1", 401}, {"127.0.0.1:1", "192.0.2.1", 401}, {"127.0.0.1:1", "127.0.0.1", 200}} {
		r, w := httptest.NewRequest("GET", "/api/whoami", nil), httptest.NewRecorder()
		r.SetBasicAuth("guest", "guest")
		r.RemoteAddr = c.peer
		r.Header.Set("X-Forwarded-For", c.forwardedFor)
		f.ServeHTTP(w, r)
		if w.Code != c.want {
			t.Errorf("%+v: got %d", c, w.Code)
		}
	}
}

func TestLimitsAndAlarms(t *testing.T) {
	f := newFixture(t, Config{})
	const publish = "POST /api/exchanges/%2F/amq.default/publish"
	message := func(key, properties, payload string) string {
		return fmt.Sprintf(`{"routing_key":%q,"properties":%s,"payload":%q,"payload_encoding":"string"}`, key, properties, payload)
	}
	long := func(n int) string { return strings.Repeat("a", n) }
	f.expect(413, "guest", "PUT /api/queues/%2F/q", long(maxBodyBytes+1))
	f.expect(400, "guest", "PUT /api/queues/%2F/q", `{"arguments":{"a":"`+long(600<<10)+`"}}`)
	f.expect(400, "guest", "PUT /api/queues/%2F/q", `{"arguments":{"a":`+strings.Repeat("[", 100)+strings.Repeat("]", 100)+`}}`)
	f.expect(400, "guest", "PUT /api/queues/%2F/"+long(256), "")
	f.expect(400, "guest", "PUT /api/queues/%2F/%FF", "")
	f.expect(400, "guest", "PUT /api/vhosts/v", `{"description":"`+long(600<<10)+`"}`)
	f.expect(400, "guest", "PUT /api/users/u", `{"tags":"`+long(600<<10)+`"}`)
	f.expect(400, "guest", "PUT /api/users/"+long(256), `{"tags":""}`)
	f.expect(400, "guest", "PUT /api/global-parameters/p", `{"value":"`+long(600<<10)+`"}`)
	f.expect(400, "guest", "PUT /api/policies/%2F//", `{"pattern":"","definition":{"expires":1}}`)
	f.expect(400, "guest", publish, message(long(256), "{}", ""))
	f.expect(400, "guest", publish, message("q", `{"priority":256}`, ""))
	f.expect(400, "guest", publish, message("q", `{"headers":{"a":"`+long(200<<10)+`"}}`, ""))
	f.expect(400, "guest", publish, message("q", "{}", long(1<<20+1)))
	f.expect(200, "guest", publish, message("q", "{}", long(1<<20)))
	f.expect(201, "guest", "PUT /api/queues/%2F/..", "")
	f.expect(404, "guest", "GET /debug/pprof/heap", "")

	f.registry.SetAlarm("disk", "low on disk space")
	f.expect(503, "guest", publish, message("q", "{}", ""))
	f.expect(503, "guest", "GET /api/health/checks/alarms", "")
	if body := f.expect(200, "guest", "GET /api/overview?columns=alarms", "").Body.String(); !strings.Contains(body, "low on disk space") {
		t.Errorf("overview: %s", body)
	}
}

func TestAnAlarmRefusesAPublishThatWasWaitingForTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const wholeBatch = 8 << 20
		f := newFixture(t, Config{})
		f.expect(201, "guest", "PUT /api/queues/%2F/q", "")
		full, err := f.registry.Env.Committer.Reserve(commit.Publish, wholeBatch)
		if err != nil {
			t.Fatal(err)
		}
		status := make(chan int)
		go func() {
			// A small one would not wait.
			message := `{"routing_key":"q","properties":{},"payload":"` + strings.Repeat("a", 100_000) + `","payload_encoding":"string"}`
			status <- f.send("guest", "POST /api/exchanges/%2F/amq.default/publish", message).Code
		}()
		synctest.Wait()
		f.registry.SetAlarm("disk", "low on disk space")
		full.Release()
		if code, ready := <-status, f.registry.VHost("/").Queue("q").Stats().Ready; code != 503 || ready != 0 {
			t.Fatalf("got %d, and %d messages got in", code, ready)
		}
	})
}

func TestCloseEndsAStalledRequest(t *testing.T) {
	f := newFixture(t, Config{})
	server := httptest.NewServer(f)
	defer server.Close()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	// The server asks for the body once the handler reads it, and never gets it.
	_, _ = io.WriteString(conn, "POST /api/login HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n")
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	closed := make(chan struct{})
	go func() {
		f.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(bodyTimeout / 2):
		t.Fatal("Close waits for the client")
	}
	f.expect(503, "guest", "GET /api/whoami", "")
}

func TestRatesComeFromEarlierSamples(t *testing.T) {
	s := newSampler()
	for _, step := range []struct {
		at    time.Duration
		value int64
		want  rate
		first bool
	}{
		{0, 10, 0, true},
		{time.Second, 20, 10, false},
		{3 * time.Second, 70, 20, false},
		{4 * time.Second, 130, 30, false},
		{13 * time.Second, 50, -2, false},
		{time.Minute, 60, 0, true},
	} {
		counts := []count{{"n", step.value}}
		base, first := s.observe(subject{"key", counts}, step.at)
		if got := s.changesSince(base, counts, step.at)[0].rate; got != step.want || first != step.first {
			t.Errorf("at %v: the rate is %v, first %v", step.at, got, first)
		}
	}
	s.observe(subject{"idle", []count{{"n", 0}}}, 2*time.Hour)
	if len(s.series) != 1 {
		t.Errorf("%d series are kept, some for what is gone", len(s.series))
	}
	burst, now := []count{{"n", 50}}, 2*time.Hour+time.Second
	if base, _ := s.observe(subject{"idle", burst}, now); s.changesSince(base, burst, now)[0].rate != 50 {
		t.Error("a first burst has no rate")
	}
}

// FuzzEncoder puts its text where a long one is cut into pieces.
func FuzzEncoder(f *testing.F) {
	for _, text := range []string{"", "plain", "\"\\<\n\x00\u2028", "ä€😀", "\xff\x80\x80\x80\x80a", "😀\x80\x80"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for lead := pieceBytes - 8; lead <= pieceBytes; lead++ {
			long := strings.Repeat("a", lead) + text
			w := httptest.NewRecorder()
			writeJSON(w, 200, object{
				"a" + text: -1, "base64": base64Bytes(long), "bytes": textBytes(long), "list": slices.Values([]object{{}, {"n": nil}}),
				"text": lazy(func() value { return long }), "rate": rate(0.5),
			})
			want, _ := json.Marshal(object{
				"a" + text: -1, "base64": []byte(long), "bytes": long, "list": []object{{}, {"n": nil}}, "text": long, "rate": object{"rate": 0.5},
			})
			if w.Body.String() != string(want)+"\n" {
				t.Fatalf("after %d bytes, %q is not written as encoding/json writes it", lead, text)
			}
		}
	})
}

func TestQueuesSortByDepth(t *testing.T) {
	f := newFixture(t, Config{})
	for _, name := range []string{"a", "b", "c", "b", "c", "b"} {
		f.send("guest", "PUT /api/queues/%2F/"+name, "")
		f.expect(200, "guest", "POST /api/exchanges/%2F//publish", `{"routing_key":"`+name+`","payload":"","payload_encoding":"string"}`)
	}
	for _, by := range []string{"messages", "message_stats.publish"} {
		got := f.expect(200, "guest", "GET /api/queues?columns=name&sort_reverse=true&sort="+by, "").Body.String()
		if got != `[{"name":"b"},{"name":"c"},{"name":"a"}]`+"\n" {
			t.Errorf("by %s: got %s", by, got)
		}
	}
}

func TestEveryCounterIsSummed(t *testing.T) {
	var one, sum queue.Counters
	for _, f := range reflect.ValueOf(&one).Elem().Fields() {
		f.SetUint(1)
	}
	sum.Add(&one)
	if sum != one {
		t.Errorf("got %+v", sum)
	}
}

func BenchmarkTenThousandQueues(b *testing.B) {
	f := newFixture(b, Config{})
	f.declare(10_000)
	for _, path := range []string{"api/overview", "api/queues?page=1", "api/queues?page=1&sort=messages", "api/queues", "metrics", "metrics/totals"} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				f.expect(200, "guest", "GET /"+path, "")
			}
		})
	}
}
