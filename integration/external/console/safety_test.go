package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func testHostileText(p *page) {
	const text = `<img src=x id=hit onerror="alert(1)">'/../?#%41&amp;`
	ch := p.channel(text)
	must(p.T, ch.ExchangeDeclare(text, "direct", true, false, false, false, amqp.Table{text: text}))
	for _, name := range []string{text, "..", "a\x1b\u202eb", strings.Repeat("w", 255)} {
		_, err := ch.QueueDeclare(name, true, false, false, false, nil)
		must(p.T, err)
	}
	must(p.T, ch.QueueBind(text, text, text, false, nil))
	for _, m := range []amqp.Publishing{
		{Body: []byte(text), Type: text, Headers: amqp.Table{text: text, "x-death": []any{amqp.Table{"queue": text, "reason": "__proto__"}, nil, 7}}},
		{Body: []byte{0xff, 0}, Headers: amqp.Table{"x-death": text}},
	} {
		must(p.T, ch.Publish(text, text, false, false, m))
		must(p.T, ch.Publish(text, "lost "+text, false, false, m))
	}
	p.holds(text, 2)
	p.put(apiclient.Path("users", text), apiclient.Object{"password": "x", "tags": []string{text}})
	p.put(apiclient.Path("policies", "/", text), apiclient.Object{"pattern": "^<", "definition": apiclient.Object{"dead-letter-exchange": text}})

	p.logIn("guest", "guest")
	shown := func() {
		p.Helper()
		p.sees("main", text)
		p.count("#hit", 0)
		p.until(`document.documentElement.scrollWidth <= innerWidth`)
	}
	for _, section := range []string{"Overview", "Routes", "Unroutable", "Connections", "Policies", "Users", "Exchanges", "Queues"} {
		p.click("nav", section)
		p.sees("h1", section)
		shown()
	}
	p.sees("tbody", `a\u001b\u202eb`)
	p.look("hostile-queues")
	p.click("tbody", text)
	p.sees(".message pre", text, "/wA=")
	p.press(".message summary")
	p.sees("main", "Settings")
	shown()
	p.look("hostile-queue")
	p.click(".message", "explain its route")
	p.sees(".answer", "It reaches 1 queue")
	shown()
	p.visit("#/exchanges/%2F/"+url.PathEscape(text), text)
	p.click("main", "Unbind")
	p.submit("Unbind")
	p.sees("main", "No bindings")
	p.visit("#/queues/%2F/..", "This page cannot be shown")

	// Should the console ever try, the browser refuses to take a string as markup.
	p.until(`(() => { try { document.body.innerHTML = '<b>' } catch (e) { return e instanceof TypeError } })()`)
}

// testOtherSite serves its page from another port of the same host, the case in
// which the browser does send the cookie.
func testOtherSite(p *page) {
	p.put("queues/%2F/jobs", apiclient.Object{})
	p.logIn("guest", "guest")
	publish := p.url + "/api/exchanges/%2F/amq.default/publish"
	const body = `{"routing_key":"jobs","properties":{},"payload_encoding":"string","payload":"="}`
	send := func(options string) string {
		return script(`fetch(%s, {method: 'POST', body: %s, credentials: 'include', `+options+`})`, publish, body)
	}
	const asConsole = `headers: {'X-Settmq-Console': '1'}`
	settle := func(promise, want string) {
		p.Helper()
		got, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](promise+`.then(r => r.type + ' ' + r.status, () => 'blocked')`, chromedp.EvalAwaitPromise))
		if err != nil || got != want {
			p.Errorf("%s: got %q, %v; want %q", promise, got, err, want)
		}
	}
	settle(send(asConsole), "basic 200")
	p.holds("jobs", 1)

	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		name, value, _ := strings.Cut(body, "=")
		_, _ = fmt.Fprintf(w, `<!doctype html><iframe name="sink" onload="this.dataset.loads++" data-loads="0"></iframe>
			<form method="post" enctype="text/plain" target="sink" action="%s"><input name='%s' value='%s'></form>`, publish, name, value)
	}))
	defer site.Close()
	p.do(chromedp.Navigate(site.URL))
	settle(send(asConsole), "blocked")
	settle(send(`mode: 'no-cors', `+asConsole), "opaque 0")
	p.until(`(document.querySelector('iframe').dataset.loads = 0, document.forms[0].submit(), true)`)
	p.until(`document.querySelector('iframe').dataset.loads > 0`)
	p.holds("jobs", 1)
}
