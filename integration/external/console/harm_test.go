package console

import (
	"net/http"
	"reflect"
	"sync"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func testPolicyPreview(p *page) {
	ch := p.channel("shop")
	p.queue(ch, "orders", nil)
	p.queue(ch, "mail", amqp.Table{"x-dead-letter-exchange": "amq.fanout"})
	p.fillQueue(ch, "orders", 10)
	p.fillQueue(ch, "mail", 3)
	p.logIn("guest", "guest")
	p.click("nav", "Policies")
	p.click("main", "Add policy")
	p.refused("Preview", "Give a pattern", "name", "cap", "definition", "max-length=1")
	p.fill("dialog", "pattern", ".*")
	p.click("dialog", "Preview")
	p.sees("dialog", "11 messages would be pushed out", "9 dropped", "2 dead-lettered")
	p.look("policy-preview")
	p.holds("orders", 10)

	p.fill("dialog", "pattern", "^mail") // an edit needs a new preview
	p.count("dialog table", 0)
	p.click("dialog", "Preview")
	p.sees("dialog", "2 messages would be pushed out")
	p.click("dialog", "Save") // which is not enough for a loss
	p.count("dialog :user-invalid", 1)
	p.holds("mail", 3)
	p.press("dialog .findings [type=checkbox]")
	p.submit("Save")
	p.holds("mail", 1)
	p.holds("orders", 10)

	// Deleting a policy lets the next one apply.
	p.put("policies/%2F/a-shield", apiclient.Object{"pattern": "^orders", "priority": 9, "definition": apiclient.Object{"max-length": 99}})
	p.put("policies/%2F/tight", apiclient.Object{"pattern": "^orders", "definition": apiclient.Object{"max-length": 4}})
	p.do(chromedp.Reload())
	p.sees("tbody tr:first-child", "a-shield")
	p.click("tbody", "Delete")
	p.sees("dialog", "6 messages would be pushed out", "tight")
}

func testPurge(p *page) {
	var slow sync.Mutex
	p.standBefore(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodDelete {
			slow.Lock()
			defer slow.Unlock()
		}
		return false
	})
	p.put("vhosts/staging", apiclient.Object{})
	ch := p.channel("worker")
	p.queue(ch, "work", amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000})
	p.fillQueue(ch, "work", 5)
	d, _, err := ch.Get("work", false)
	must(p.T, err)
	must(p.T, d.Reject(true))
	must(p.T, ch.Qos(1, 0, false))
	_, err = ch.Consume("work", "", false, false, false, false, nil)
	must(p.T, err)

	p.logIn("guest", "guest")
	p.choose("Vhost", "staging")
	p.visit("#/queues/%2F/work", "work")
	p.until(`document.querySelector('aside select').value === '/'`)
	p.click("main", "Delete")
	p.sees("dialog", "Vhost/Ready3Retrying1Unacknowledged1Consumers1")
	p.submit("Cancel")
	p.click("main", "Purge")
	p.sees("dialog", "drops 4 messages", "Vhost/Ready3Retrying1")
	p.look("purge")

	slow.Lock()
	release := sync.OnceFunc(slow.Unlock)
	defer release()
	p.click("dialog", "Purge")
	p.do(chromedp.KeyEvent(kb.Escape))
	p.count("dialog button:disabled", 2)
	release()
	p.count("dialog", 0)
	p.click("main", "Purge")
	p.sees(".toasts .warn", "nothing to purge")
}

func testNoOverwriting(p *page) {
	p.put("vhosts/shop", apiclient.Object{"description": "live", "default_queue_type": "quorum"})
	p.put("users/ada", apiclient.Object{"password": "secret", "tags": "management"})
	p.put("permissions/shop/ada", apiclient.Object{"configure": "", "write": "", "read": "^mine$"})
	p.put("queues/%2F/orders", apiclient.Object{"durable": true})
	p.put("queues/%2F/mail%20", apiclient.Object{})
	p.logIn("guest", "guest")

	p.click("nav", "Vhosts")
	p.click("main", "Add vhost")
	p.refused("Add", "shop exists already", "name", "shop")
	p.click("nav", "Users")
	p.click("main", "Grant")
	p.refused("Save", "has permissions in shop already", "user", "ada", "vhost", "shop")
	p.submit("Cancel")
	p.click("tbody", "Edit")
	p.refused("Save", `There is no tag "adminstrator"`, "tags", "adminstrator")
	p.click("nav", "Queues")
	p.sees("tbody", "mail␣")
	p.click("main", "Declare queue")
	p.refused("Declare", "ends with a space", "name", "orders ")
	p.refused("Declare", "invisible character", "name", "ord\u200bers")
	p.refused("Declare", "orders exists already", "name", "orders")

	got := []any{p.get("vhosts/shop")["description"], p.get("permissions/shop/ada")["read"], p.get("users/ada")["tags"]}
	if want := []any{"live", "^mine$", []any{"management"}}; !reflect.DeepEqual(got, want) {
		p.Errorf("got %v, want %v", got, want)
	}
}

func testExactPublish(p *page) {
	ch := p.channel("reader")
	p.queue(ch, "once", amqp.Table{"x-message-deduplication": true})
	p.logIn("guest", "guest")
	p.visit("#/queues/%2F/once", "once")
	p.click("main", "Publish")
	p.refused("Publish", "Write it as content_type", "properties", "content-type=text/plain")
	p.refused("Publish", "whole number", "properties", "priority=high")
	const headers = "x-deduplication-header=k\nversion=1.10\nid=12e345\nlong=99999999999999999999\nzero=-0\nn=3\nf=2.0\nlist=[1.10]"
	p.submit("Publish", "properties", "message_id=1.10\ncorrelation_id=12e345\ntype=null", "headers", headers)
	p.sees(".toasts .good", "Published")
	p.click("main", "Publish")
	p.submit("Publish", "headers", headers)
	p.sees(".toasts .warn", "It was dropped as a duplicate")

	d, _, err := ch.Get("once", true)
	must(p.T, err)
	want := amqp.Table{
		"x-deduplication-header": "k", "version": "1.10", "id": "12e345", "long": "99999999999999999999", "zero": "-0",
		"n": int64(3), "f": 2.0, "list": "[1.10]",
	}
	if d.MessageId != "1.10" || d.CorrelationId != "12e345" || d.Type != "null" || !reflect.DeepEqual(d.Headers, want) {
		p.Errorf("got %q, %q, %q and %#v", d.MessageId, d.CorrelationId, d.Type, d.Headers)
	}
}

func testStaleTicks(p *page) {
	ch := p.shop()
	p.fail(ch, 22)
	p.logIn("guest", "guest")
	p.visit("#/queues/%2F/dead-letters", "dead-letters")
	p.press(".message input")
	p.click(".pager", "Next")
	p.count(".message", 2)
	p.press(".message input")
	p.click(".pager", "Previous")
	p.count(".message", 20)
	p.count(".message :checked", 1)
	p.click("main", "Replay 2 selected")

	p.delete("queues/%2F/dead-letters")
	p.queue(ch, "dead-letters", nil)
	must(p.T, ch.QueueBind("dead-letters", "", "failed", false, nil))
	p.fail(ch, 1)
	p.refused("Replay", "declared anew")
	p.holds("dead-letters", 1)
	p.submit("Cancel")
	p.click("main", "Refresh")
	p.count(".message", 1)
	p.count(".message :checked", 0)
}

func testExpiredLogin(p *page) {
	p.put("queues/%2F/jobs", apiclient.Object{})
	p.put("users/ada", apiclient.Object{"password": "secret", "tags": "administrator"})
	p.logIn("guest", "guest")
	p.visit("#/queues/%2F/jobs", "jobs")
	p.click("main", "Publish")
	p.fill("dialog", "body", "a long letter")
	expire := func(user, password string) {
		p.Helper()
		p.until(`fetch('api/logout', {method: 'POST', headers: {'X-Settmq-Console': '1'}})`)
		p.sees("[role=alert]", "Your login has ended")
		p.count("dialog", 0)
		p.fill("form", "username", user, "password", password)
		p.click("form", "Log in")
		p.sees("main h1", "jobs")
	}
	expire("guest", "guest")
	p.count("dialog:modal", 1)
	p.submit("Publish")
	p.sees(".message", "a long letter")

	p.click("main", "Publish")
	expire("ada", "secret")
	p.count("dialog", 0) // it was not hers
}
