package console

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"
)

// standBefore puts a proxy between the console and the broker. intercept says
// whether it has answered a request itself.
func (p *page) standBefore(intercept func(http.ResponseWriter, *http.Request) bool) {
	proxy := httputil.NewSingleHostReverseProxy(p.api.URL())
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	p.Cleanup(server.Close)
	p.url = server.URL
}

func testLostContact(p *page) {
	var down atomic.Bool
	p.standBefore(func(http.ResponseWriter, *http.Request) bool {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		return false
	})
	p.logIn("guest", "guest")
	p.sees("main", "Per second")
	down.Store(true)
	p.sees("[role=alert]", "The broker does not answer")
	p.sees("main", "Per second")
	down.Store(false)
	p.until(`document.querySelector('[role=alert]').textContent === ''`)
}

// testOptionalParts gives the console canned answers with the fields that only
// some brokers, queues and exchanges have, and checks what it sends back.
func testOptionalParts(p *page) {
	const counts = `"vhost":"/","durable":true,"messages_ready":1200,"messages_unacknowledged":4,"consumers":0,"message_bytes":96000,"oldest_message_age_ms":5400000`
	answers := map[string]string{
		"nodes": `[{"name":"a","running":true,"mem_used":52000000,"uptime":90000000,"cluster":{"id":1,"address":"10.0.0.1:5674","role":"leader","lag":0}},
			{"name":"b","running":false,"cluster":{"id":2,"address":"10.0.0.2:5674","role":"follower","lag":1042}}]`,
		"queues/%2F/work": `{"name":"work","type":"classic","arguments":{},` + counts +
			`,"messages_retrying":7,"messages_waiting_for_key":8,"message_stats":{"duplicate":9}}`,
		"queues/%2F/log":        `{"name":"log","type":"stream","arguments":{},` + counts + `,"first_offset":300,"next_offset":1500}`,
		"queues/%2F/log/groups": `[{"name":"search","offset":1100,"lag":400,"consumers":2,"unacked":4},{"name":"audit","offset":1500,"lag":0,"consumers":1,"unacked":0}]`,
		"exchanges/%2F/later":   `{"name":"later","vhost":"/","type":"x-delayed-message","arguments":{"x-delayed-type":"direct"},"messages_delayed":1}`,
		"exchanges/%2F/later/delayed": fmt.Sprintf(`{"next":null,"items":[{"seq":1,"exchange":"later","routing_key":"remind","due_at":%d,
			"properties":{"message_id":"r-1"},"payload":"call back","payload_encoding":"string","payload_bytes":9}]}`, time.Now().Add(90*time.Minute).UnixMilli()),
	}
	sent := make(chan string, 1)
	p.standBefore(func(w http.ResponseWriter, r *http.Request) bool {
		path := strings.TrimPrefix(r.URL.EscapedPath(), "/api/")
		answer, canned := answers[path]
		if r.Method != http.MethodGet && path != "login" {
			body, _ := io.ReadAll(r.Body)
			sent <- fmt.Sprint(r.Method, " ", path, " ", string(body))
			answer, canned = `{"count":1}`, true
		}
		if canned {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, answer)
		}
		return canned
	})
	sends := func(want string) {
		p.Helper()
		if got := <-sent; got != want {
			p.Errorf("the console sent %s, want %s", got, want)
		}
	}
	for _, path := range []string{"queues/%2F/work", "queues/%2F/log", "queues/%2F/plain", "exchanges/%2F/later"} {
		p.put(path, map[string]any{})
	}

	p.logIn("guest", "guest")
	p.sees("main", "Cluster", "leader", "down", "1,042")
	p.look("cluster")
	p.visit("#/queues/%2F/plain", "plain")
	p.count(".stat", 5)
	p.visit("#/queues/%2F/work", "work")
	p.sees(".stat", "Retrying7", "Waiting for key8", "Duplicates9")

	p.visit("#/queues/%2F/log", "log")
	p.sees("main", "400 behind", "Next offset1,500")
	p.look("stream")
	p.click("tbody", "Rewind")
	p.submit("Rewind", "offset", "350")
	sends(`POST queues/%2F/log/groups/search/rewind {"offset":350}`)

	p.visit("#/exchanges/%2F/later", "later")
	p.sees(".message", "due in 1h 29m")
	p.until(`document.querySelector('details').open = true`)
	p.look("delayed")
	p.click(".message", "Release now")
	p.submit("Release now")
	sends(`POST exchanges/%2F/later/delayed/release {"message_id":"r-1"}`)
}
