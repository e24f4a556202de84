package console

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync/atomic"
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

// testCluster gives the console a canned list of members.
func testCluster(p *page) {
	p.standBefore(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/api/nodes" {
			return false
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `[
			{"name":"a","running":true,"mem_used":52000000,"uptime":90000000,"cluster":{"id":1,"address":"10.0.0.1:5674","role":"leader","lag":0}},
			{"name":"b","running":false,"cluster":{"id":2,"address":"10.0.0.2:5674","role":"follower","lag":1042}}]`)
		return true
	})
	p.logIn("guest", "guest")
	p.sees("main", "Cluster", "leader", "down", "1,042")
	p.look("cluster")
}
