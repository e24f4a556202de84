package console

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/chromedp/chromedp"

	"github.com/settmq/settmq/broker"
)

func badGateway(w http.ResponseWriter, _ *http.Request, _ error) {
	w.WriteHeader(http.StatusBadGateway)
}

// standBefore puts a proxy between the console and the broker. intercept says
// whether it has answered a request itself.
func (p *page) standBefore(intercept func(http.ResponseWriter, *http.Request) bool) {
	proxy := httputil.NewSingleHostReverseProxy(p.api.URL())
	proxy.ErrorHandler = badGateway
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
	p.sees(".banners", "The broker does not answer")
	p.sees("main", "Per second")
	p.visit("#/exchanges", "This page cannot be shown")
	down.Store(false)
	p.sees("tbody", "amq.fanout")
	p.count(".banners *", 0)
}

// testHungBroker leaves every request open, as a frozen process does.
func testHungBroker(p *page) {
	var frozen sync.RWMutex
	p.standBefore(func(http.ResponseWriter, *http.Request) bool {
		frozen.RLock()
		defer frozen.RUnlock()
		return false
	})
	p.logIn("guest", "guest")
	p.sees("main", "running")
	p.sees(".chart text", "now")
	frozen.Lock()
	thaw := sync.OnceFunc(frozen.Unlock)
	defer thaw()
	p.sees(".banners", "No figures since", "does not answer")
	p.sees(".stale", "unknown")
	p.until(`!/running|now\b/.test(document.querySelector('main').innerText.replace('unknown', ''))`)
	p.look("hung")
	thaw()
	p.sees("main", "running")
	p.count(".stale, .banners *", 0)
}

// testTLSBehindProxy has TLS on both sides of a proxy that passes on only one path.
func testTLSBehindProxy(p *page) {
	certFile, keyFile := writeCertificate(p.T)
	b, err := broker.Start(broker.Config{
		InMemory: true, MemoryLimit: -1, AMQPAddr: "127.0.0.1:0", HTTPSAddr: "127.0.0.1:0", TLSCert: certFile, TLSKey: keyFile, HTTPPathPrefix: "/ops/mq",
	})
	must(p.T, err)
	p.Cleanup(func() { must(p.T, b.Close()) })
	target := &url.URL{Scheme: "https", Host: b.Addrs()["https"]}

	mux := http.NewServeMux()
	front := httptest.NewUnstartedServer(mux)
	front.TLS = &tls.Config{Certificates: []tls.Certificate{certificate()}}
	front.StartTLS()
	p.Cleanup(front.Close)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorHandler = front.Client().Transport, badGateway
	mux.Handle("/ops/mq/", proxy)

	p.url = front.URL + "/ops/mq"
	p.logIn("guest", "guest")
	p.click("nav", "Queues")
	p.click("main", "Declare queue")
	p.submit("Declare", "name", "a/b")
	p.click("main", "Publish")
	p.submit("Publish", "body", "through")
	p.do(chromedp.Reload())
	p.sees(".message", "through")
	p.count(".chart", 2)

	p.do(chromedp.Navigate(target.String() + "/ops/mq/"))
	p.fill("form", "username", "guest", "password", "guest")
	p.click("form", "Log in")
	p.sees("tbody", "a/b")
}
