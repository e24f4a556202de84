package console

import (
	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

func testFigures(p *page) {
	ch := p.channel("indexer")
	p.queue(ch, "log", amqp.Table{"x-queue-type": "stream"})
	p.queue(ch, "idle", nil)
	p.fillQueue(ch, "log", 7)
	must(p.T, ch.Qos(2, 0, false))
	_, err := ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	must(p.T, err)

	p.logIn("guest", "guest")
	p.sees(".stat", "Ready0", "Kept in streams7", "Unacknowledged2", "Queues2")
	p.sees("main", "No queue has a backlog")
	p.put("vhosts/new", apiclient.Object{})
	p.choose("Vhost", "new")
	p.sees(".stat", "Queues0", "Unacknowledged0", "Connections0")
	p.delete("vhosts/new")
	p.sees(".stat", "Queues2")
	p.count("aside [aria-label=Vhost] option", 2)

	p.visit("#/queues/%2F/idle", "idle")
	p.sees("main", "No ready messages", "Per second")
	p.fillQueue(ch, "idle", 100)
	// The legend has the burst only for some seconds, which a starved browser can miss. The line keeps it.
	p.until(`new Set(document.querySelector('.chart .series-0 .stroke').getAttribute('d').match(/,[\d.]+/g)).size > 1`)
	p.count(".message", 20)

	// The chart is the broker's, so a page that has just opened has a line with a past.
	p.until(`document.querySelector('.chart .stroke').getAttribute('d').split('L').length > 2`)
	p.do(chromedp.Reload())
	p.until(`(line => line && (window.firstLine ??= line.getAttribute('d')))(document.querySelector('.chart .stroke'))`)
	p.until(`firstLine.split('L').length > 2`)
}

func testAlarm(p *page) {
	b, err := broker.Start(broker.Config{DataDir: p.TempDir(), MemoryLimit: -1, DiskFreeLimit: 1 << 60, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0"})
	must(p.T, err)
	p.Cleanup(func() { must(p.T, b.Close()) })
	p.url = "http://" + b.Addrs()["http"]
	p.logIn("guest", "guest")
	p.visit("#/queues", "Queues")
	p.sees(".banners", "Publishers are blocked by the disk alarm")
	p.look("alarm")
}

func testUnroutable(p *page) {
	ch := p.shop()
	p.order(ch, "us.cancelled", 0)
	for n := range 300 {
		p.order(ch, "us.payed", n)
	}
	p.put("users/ada", apiclient.Object{"password": "secret", "tags": "management"})
	p.put("permissions/%2F/ada", apiclient.Object{"configure": "", "write": "", "read": "^billing$"})
	p.logIn("guest", "guest")
	p.click("nav", "Unroutable")
	p.sees("tbody td", "300", "us.cancelled")
	p.count("tbody tr", 2)

	p.click("aside", "Log out")
	p.count("[name=password]", 1)
	p.fill("form", "username", "ada", "password", "secret")
	p.click("form", "Log in")
	p.sees("main", "301 messages reached no queue, but cannot be shown")
}

func testDeadEnds(p *page) {
	ch := p.channel("setup")
	must(p.T, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	p.queue(ch, "due", amqp.Table{"x-dead-letter-exchange": "gone"})
	must(p.T, ch.QueueBind("due", "k", "later", false, nil))
	p.put("policies/%2F/spare", apiclient.Object{"pattern": "^later", "apply-to": "exchanges", "definition": apiclient.Object{"alternate-exchange": "spare"}})
	p.logIn("guest", "guest")

	p.visit("#/routes?exchange=later&key=k&headers=x-delay%3D5000", "Routes")
	p.sees(".answer", "It is delayed")
	p.sees(".node.lit", "later")
	p.count(".stuck, .missed", 0)
	p.visit("#/exchanges/%2F/later", "later")
	p.sees("main", "If nothing matchesspare no such exchange")
	p.visit("#/queues/%2F/due", "due")
	p.sees("main", "go to gone no such exchange")

	p.click("main", "Bind")
	p.submit("Bind", "source", "later", "key", "k")
	p.sees(".toasts .warn", "there already")
	p.count(".toasts .good", 0)

	p.visit("#/routes?exchange=later", "Routes")
	p.click("main", "Publish")
	p.delete("exchanges/%2F/later")
	p.refused("Publish", "The exchange does not exist.")
}

func testPlainWords(p *page) {
	p.logIn("guest", "guest")
	p.click("nav", "Queues")
	p.click("main", "Declare queue")
	for _, c := range [][2]string{
		{"x-message-ttl=soon", "it must be a whole number, not text"},
		{"x-message-ttl=-1", "-1 is negative"},
		{"x-expires=0", "it must be more than 0"},
		{"x-max-priority=256", "256 is too large"},
		{`x-overflow=["a"]`, "it cannot be a list"},
		{"x-overflow=drop", "write drop-head"},
		{"x-dead-letter-routing-key=k", "it needs x-dead-letter-exchange"},
		{"x-max-age=1D", "A queue of type classic does not take 'x-max-age'."},
		{"max_length=5", "Write it as x-max-length."},
		{"x-mesage-ttl=5", `There is no queue argument "x-mesage-ttl"`},
	} {
		p.refused("Declare", c[1], "name", "q", "arguments", c[0])
	}
	p.click("nav", "Exchanges")
	p.click("main", "Declare exchange")
	p.refused("Declare", "Write it as alternate-exchange.", "name", "x", "arguments", "x-alternate-exchange=spare")
	p.visit("#/exchanges/%2F/amq.headers", "amq.headers")
	p.click("main", "Publish")
	p.refused("Publish", "the header CC must be a list, not text", "headers", "CC=other")
	p.submit("Cancel")
	p.put("queues/%2F/q", apiclient.Object{})
	p.click("main", "Bind")
	p.refused("Bind", "it must be text, not a whole number", "destination", "q", "arguments", "x-match=1")
}
