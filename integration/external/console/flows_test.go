package console

import (
	"fmt"
	"net/http"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// testLogin uses only the keyboard.
func testLogin(p *page) {
	p.do(chromedp.Navigate(p.url))
	p.until(`document.activeElement.name === 'username'`)
	p.do(chromedp.KeyEvent("guest" + kb.Tab + "guess" + kb.Enter))
	p.sees("[role=alert]", "Wrong user or password")
	p.look("login")
	p.do(chromedp.KeyEvent(kb.Backspace + "t" + kb.Enter))
	p.sees("main", "No queues yet", "Per second")
	p.look("overview-empty")

	p.do(chromedp.KeyEvent("gq"))
	p.sees("h1", "Queues")
	p.do(chromedp.KeyEvent(kb.Tab + kb.Enter))
	p.until(`document.activeElement.name === 'name'`)
	p.do(chromedp.KeyEvent("typed" + kb.Enter))
	p.sees("h1", "typed")
	p.do(chromedp.KeyEvent("ge"))
	p.sees("tbody", "amq.fanout")
	p.do(chromedp.KeyEvent("/" + kb.Backspace + "topic")) // chromedp types the slash even though the page has taken it
	p.count("tbody tr", 1)

	p.do(chromedp.Reload())
	p.sees("tbody", "amq.topic")
	p.count("tbody tr", 1)
	p.click("aside", "Log out")
	p.count("[name=password]", 1)
	p.logIn("guest", "guest")
	p.put("users/guest", apiclient.Object{"password": "new", "tags": "administrator"})
	p.sees("[role=alert]", "Your login has ended")
}

func testTopology(p *page) {
	p.logIn("guest", "guest")
	p.click("nav", "Exchanges")
	p.click("main", "Declare exchange")
	p.submit("Declare", "name", "events", "type", "topic")
	p.sees("main", "No bindings")

	p.click("nav", "Queues")
	p.click("main", "Declare queue")
	p.fill("dialog", "name", "jobs", "arguments", "x-message-ttl=soon")
	p.click("dialog", "Declare")
	p.sees("dialog [role=alert]", "x-message-ttl")
	p.look("declare-error")
	p.submit("Declare", "arguments", "x-message-ttl = 600000")
	p.sees("main", "x-message-ttl=600000", "No ready messages")

	p.click("main", "Bind")
	p.submit("Bind", "source", "events", "key", "job.#")
	p.click("tbody", "events")
	p.sees("h1", "events")
	p.click("main", "Publish")
	p.submit("Publish", "key", "job.new", "body", "héllo", "headers", "id=9007199254740993", "properties", "message_id=17")
	p.holds("jobs", 1)

	p.click("tbody", "jobs")
	p.sees(".message", "héllo", "9007199254740993", `message_id"17"`)
	p.click("main", "Unbind")
	p.submit("Unbind")
	p.count("tbody tr", 1)
	p.click("main", "Purge")
	p.submit("Cancel")
	p.holds("jobs", 1)
	p.click("main", "Purge")
	p.submit("Purge")
	p.holds("jobs", 0)
	p.click("main", "Delete")
	p.submit("Delete")
	p.sees("main", "No queues yet")
	p.visit("#/queues/%2F/jobs", "Not found")
	p.look("not-found")
}

func testReplay(p *page) {
	ch := p.shop()
	p.fail(ch, 23)
	p.logIn("guest", "guest")
	p.visit("#/queues/%2F/dead-letters", "dead-letters")
	p.count(".message", 20)
	p.click(".pager", "Next")
	p.count(".message", 3)
	p.sees(".message summary", "rejected in billing")
	p.press(".message:nth-child(2) input")
	p.press(".message:nth-child(2) summary")
	p.look("dead-letters")
	p.click("main", "Replay 1 selected")
	p.submit("Replay")
	p.sees(".toasts", "1 to billing")
	if d, _, err := ch.Get("billing", true); err != nil || d.MessageId != "order-22" {
		p.Fatalf("billing got %q, %v", d.MessageId, err)
	}
	p.click("main", "Replay all")
	p.submit("Replay")
	p.sees("main", "No ready messages")
	p.holds("billing", 22)
}

func testExplain(p *page) {
	ch := p.shop()
	p.order(ch, "us.payed", 1)
	p.logIn("guest", "guest")
	p.click("main", "Why?")
	p.sees(".answer", "It reaches no queue", "us.payed")
	p.sees(".node.stuck", "orders")
	p.count(".edge.missed", 3)
	p.look("routes-unrouted")

	lit := func(key, want string) {
		p.Helper()
		p.fill(".explain", "key", key, "headers", "")
		p.click(".explain", "Explain")
		p.until(`[...document.querySelectorAll('.node.lit')].map(n => n.dataset.key).sort().join(' ') === %s`, want)
	}
	lit("eu.returned", "exchange:notify exchange:orders exchange:unmatched queue:leftovers")
	lit("eu.paid", "exchange:notify exchange:orders queue:billing queue:email")
	p.sees(".answer", "It reaches 2 queues")
	p.count(".edge.lit", 3)
	p.look("routes")
	p.holds("billing", 0)

	// A retry loop, a binding that skips a column, and a missing exchange.
	for name, arguments := range map[string]amqp.Table{
		"retry": {"x-dead-letter-exchange": "orders"},
		"audit": {"x-dead-letter-exchange": "gone"},
	} {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		must(p.T, err)
	}
	for _, b := range [][3]string{{"retry", "", "failed"}, {"audit", "#", "orders"}, {"audit", "eu.paid", "notify"}} {
		must(p.T, ch.QueueBind(b[0], b[1], b[2], false, nil))
	}
	lit("us.other", "exchange:orders queue:audit")
	p.sees(".node.missing", "gone")
	p.until(`new Set([...document.querySelectorAll('.node rect')].map(r => r.getAttribute('x') + ' ' + r.getAttribute('y'))).size === 13`)
	p.look("routes-cycle")
}

func testAdmin(p *page) {
	p.logIn("guest", "guest")
	p.click("nav", "Vhosts")
	p.click("main", "Add vhost")
	p.submit("Add", "name", "staging")
	p.click("tr[data-key^=staging]", "Limits")
	p.submit("Save", "max-queues", "0")
	p.sees("tbody", "max-queues=0")
	p.look("vhosts")
	if err := p.api.Do(p.Context(), http.MethodPut, "queues/staging/q", apiclient.Object{}, nil); err == nil {
		p.Error("the limit does not hold")
	}
	p.click("nav", "Users")
	p.click("main", "Add user")
	p.submit("Save", "name", "ada", "password", "secret")
	p.sees("tbody", "no access")
	p.click("main", "Grant")
	p.submit("Save", "user", "ada", "vhost", "staging")
	p.click("tbody", "Edit")
	p.submit("Save", "tags", "management")
	var vhosts []struct{ Name string }
	if err := p.api.As("ada", "secret").Get(p.Context(), "vhosts", &vhosts); err != nil || fmt.Sprint(vhosts) != "[{staging}]" {
		p.Errorf("ada sees %v, %v", vhosts, err)
	}
	p.click("tbody", "Limits")
	p.submit("Save", "max-channels", "7")
	p.sees("tbody", "max-channels=7")
	p.look("users")
	p.click("tbody", "Limits")
	p.submit("Save", "max-channels", "")
	p.until(`!document.body.textContent.includes('max-channels')`)

	p.put("queues/%2F/capped", apiclient.Object{})
	p.click("nav", "Policies")
	p.click("main", "Add policy")
	p.fill("dialog", "name", "cap", "pattern", "^cap", "definition", "max-length=5\noverflow=reject-publish")
	p.click("dialog", "Preview")
	p.submit("Save")
	p.sees("tbody", "max-length=5")
	p.look("policies")
	p.visit("#/queues/%2F/capped", "capped")
	p.sees("main", "policy cap", "max-length=5")
}

func testPlainUser(p *page) {
	p.shop()
	p.put("users/ada", apiclient.Object{"password": "secret", "tags": "management"})
	p.put("permissions/%2F/ada", apiclient.Object{"configure": "", "write": "", "read": ""})
	p.logIn("ada", "secret")
	p.sees("main", "No queue has a backlog")
	p.count("nav a", 9)
	p.visit("#/queues/%2F/billing", "billing")
	p.sees("main", "The messages cannot be shown")
	p.click("main", "Delete")
	p.click("dialog", "Delete")
	p.sees("dialog [role=alert]", "refused")
	p.visit("#/users", "Not allowed")
}

func testManyQueues(p *page) {
	var queues, bindings []apiclient.Object
	for i := range 10_000 {
		name := fmt.Sprintf("q%04d", i)
		queues = append(queues, apiclient.Object{"vhost": "/", "name": name, "durable": true})
		bindings = append(bindings, apiclient.Object{"vhost": "/", "source": "amq.direct", "destination": name, "destination_type": "queue", "routing_key": name})
	}
	must(p.T, p.api.Do(p.Context(), http.MethodPost, "definitions", apiclient.Object{"queues": queues, "bindings": bindings}, nil))
	must(p.T, p.channel("one").Publish("", "q7777", false, false, amqp.Publishing{}))
	p.logIn("guest", "guest")
	p.click("nav", "Queues")
	p.sees(".pager", "1–50 of 10,000")
	p.click(".pager", "Last")
	p.sees("tbody", "q9999")
	p.count("tbody tr", 50)
	p.click("thead", "Ready")
	p.sees("tbody tr:first-child", "q7777")
	p.do(chromedp.SendKeys(chromedp.CSS("[type=search]"), "Q432"))
	p.sees(".pager", "1–10 of 10")

	p.visit("#/routes?exchange=amq.direct&key=q9876", "Routes")
	p.sees(".node.lit", "q9876")
	p.until(`[...document.querySelectorAll('.node.lit')].every(n => n.getBoundingClientRect().bottom < innerHeight)`)
	p.sees(".pager", "9,921 more are not drawn")
	p.look("routes-many")
}

func testEveryPage(p *page) {
	ch := p.shop()
	p.fail(ch, 3)
	p.order(ch, "us.payed", 4)
	p.order(ch, "us.cancelled", 5)
	p.trade()
	p.logIn("guest", "guest")
	charted := func() {
		p.until(`document.querySelector('.chart .stroke')?.getAttribute('d').includes('L')`)
		if screenshotDir() != "" {
			p.choose("Span of the charts", "Last minute")
			time.Sleep(40 * time.Second) // for a line worth looking at
		}
	}
	charted()
	p.sees("main", "us.payed", "running", "shipping")
	p.look("overview")
	for _, visit := range [][4]string{
		{"queues", "#/queues", "Queues", "dead-letters"},
		{"queue", "#/queues/%2F/billing", "billing", "billing-1"},
		{"exchanges", "#/exchanges", "Exchanges", "alternate-exchange=unmatched"},
		{"exchange", "#/exchanges/%2F/notify", "notify", "eu.#"},
		{"default-exchange", "#/exchanges/%2F/amq.default", "(default)", "direct"},
		{"unroutable", "#/unroutable", "Unroutable", "us.cancelled"},
		{"connections", "#/connections", "Connections", "billing-worker"},
	} {
		p.visit(visit[1], visit[2])
		p.sees("main", visit[3])
		p.look(visit[0])
	}
	p.until(`(a => a && (a.click(), true))([...document.querySelectorAll('tr')].find(r => r.textContent.includes('billing-worker'))?.querySelector('a'))`)
	p.sees("main", "billing-1")
	p.until(`parseFloat(document.querySelector('tbody td:last-child').textContent) > 0`) // the channel's rate
	p.look("connection")
}
