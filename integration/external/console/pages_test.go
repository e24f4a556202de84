package console

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	paho "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func testDefinitions(p *page) {
	p.put("queues/%2F/kept", apiclient.Object{"durable": true, "arguments": apiclient.Object{"x-max-length": int64(9007199254740993)}})
	dir := p.TempDir()
	_, err := chromedp.Call(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: dir, BrowserContextID: chromedp.FromContext(p.ctx).BrowserContextID,
	})
	must(p.T, err)
	p.logIn("guest", "guest")
	p.click("nav", "Definitions")
	p.click("main", "Export")
	var exported []byte
	for deadline := time.Now().Add(patience); !strings.HasSuffix(string(exported), "}\n") && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if files, _ := filepath.Glob(filepath.Join(dir, "*.json")); len(files) > 0 {
			exported, _ = os.ReadFile(files[0])
		}
	}
	if !strings.Contains(string(exported), "9007199254740993") {
		p.Errorf("the export is %s", exported)
	}

	const file = "\ufeff" + `{"queues":[{"vhost":"/","name":"new","durable":true},{"vhost":"/","name":"kept","durable":true}],` + "\r\n" +
		`"parameters":[{"component":"unheard-of","vhost":"/","name":"x","value":{}}]}`
	p.click("main", "Import")
	p.until(`(files => (files.items.add(new File([%s], 'd.json')), document.querySelector('dialog [type=file]').files = files.files))(new DataTransfer())`, file)
	p.click("dialog", "Preview")
	p.sees("dialog", "queues2parameters1")
	p.submit("Import")
	p.sees("tbody", "queues[1]", "unheard-of")
	p.holds("new", 0)
	p.look("definitions")
}

func testFinding(p *page) {
	ch, doomed := p.channel("steady"), p.channel("Billing-worker")
	closed := doomed.NotifyClose(make(chan *amqp.Error, 1))
	for _, name := range []string{"empty", "served", "stuck"} {
		p.queue(ch, name, nil)
	}
	p.fillQueue(ch, "stuck", 1)
	p.broker.Advance(10 * time.Minute)
	p.fillQueue(ch, "served", 2)
	must(p.T, ch.Qos(1, 0, false))
	_, err := ch.Consume("served", "", false, false, false, false, nil)
	must(p.T, err)
	for n := range 45 {
		must(p.T, ch.QueueBind("empty", fmt.Sprintf("key-%02d", n), "amq.direct", false, nil))
	}
	p.logIn("guest", "guest")

	p.click("nav", "Queues")
	for _, filter := range [][2]string{{"no_consumer", "stuck"}, {"growing", "served stuck"}, {"old", "stuck"}, {"held_keys", ""}} {
		p.choose("Filter by trouble", filter[0])
		p.until(`[...document.querySelectorAll('tbody a')].map(a => a.textContent).join(' ') === %s`, filter[1])
	}

	p.visit("#/exchanges/%2F/amq.direct", "amq.direct")
	p.click(".pager", "Last")
	p.sees("main", "41–45 of 45", "key-44")
	p.search("Search bindings", "KEY-1")
	p.sees("main", "1–10 of 10", "key-19")
	p.look("long-table")

	p.click("nav", "Connections")
	p.count("tbody tr", 2)
	p.search("Search connections", "billing")
	p.count("tbody tr", 1)
	p.click("tbody", "Close")
	p.submit("Close", "reason", "wird verschoben → eu")
	if err := <-closed; !strings.Contains(err.Reason, "wird verschoben → eu") || ch.IsClosed() {
		p.Errorf("the client was told %v", err)
	}
}

// testHistory follows an order that fails, holds its key, and is sent again.
func testHistory(p *page) {
	p.put("policies/%2F/history", apiclient.Object{"pattern": "^orders", "definition": apiclient.Object{"history-age": "1D", "history-bodies": true}})
	ch := p.channel("billing")
	p.queue(ch, "orders.dead", nil)
	p.queue(ch, "orders", amqp.Table{
		"x-message-group-header": "order", "x-message-group-hold": true, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders.dead",
	})
	for _, order := range []string{"4711", "4712"} {
		must(p.T, ch.Publish("", "orders", false, false, amqp.Publishing{MessageId: "paid-" + order, Headers: amqp.Table{"order": order}, Body: []byte(`{"total":120}`)}))
		d, _, err := ch.Get("orders", false)
		must(p.T, err)
		must(p.T, d.Reject(false))
	}
	must(p.T, ch.ExchangeDeclare("payments", "x-half-message", true, false, false, false, amqp.Table{"x-half-type": "fanout"}))
	must(p.T, ch.Publish("payments", "", false, false, amqp.Publishing{MessageId: "p-1"}))
	p.holds("orders.dead", 2)
	p.put("queues/%2F/synced", apiclient.Object{"durable": true}) // history shows what is committed

	p.logIn("guest", "guest")
	p.click("nav", "Waiting")
	p.sees("tbody tr", "payments10", "orders2")
	p.look("waiting")
	p.click("tbody", "orders")
	p.sees("tbody", "paid-4711")
	p.look("held-keys")
	p.click("tbody tr:last-child", "Release")
	p.submit("Release")
	p.sees(".stat", "Held keys1")

	p.do(chromedp.SendKeys(chromedp.CSS("[role=search] input"), "paid-4711"+kb.Enter))
	p.count(".story", 2)
	p.until(`[...document.querySelectorAll('.timeline .badge')].map(b => b.textContent).join() === 'enqueued,delivered,rejected,dead lettered,enqueued'`)
	p.look("history")
	p.click(".story", "Send again")
	p.submit("Send again")
	p.sees(".timeline", "resent")
}

func testHistoryInAnyVHost(p *page) {
	p.put("vhosts/shop", apiclient.Object{})
	p.put("queues/shop/orders", apiclient.Object{"durable": true, "arguments": apiclient.Object{"x-history-age": "1D"}})
	must(p.T, p.api.Do(p.Context(), http.MethodPost, "exchanges/shop/amq.default/publish", apiclient.Object{
		"routing_key": "orders", "payload": "", "payload_encoding": "string", "properties": apiclient.Object{"message_id": "o-1", "delivery_mode": 2},
	}, nil))
	p.logIn("guest", "guest")
	p.do(chromedp.SendKeys(chromedp.CSS("[role=search] input"), "o-1"+kb.Enter))
	p.sees("main .card", "Vhost shoporders #1")
	p.choose("Vhost", "/")
	p.sees("main", "No queue in vhost / keeps a history")

	p.put("vhosts/new", apiclient.Object{})
	p.delete("vhosts/shop")
	p.until(`document.querySelector('main [name=vhost]').textContent === '/new'`)
}

func testMQTT(p *page) {
	wait := func(token paho.Token) {
		token.Wait()
		must(p.T, token.Error())
	}
	sensor := paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + p.broker.MQTTAddr()).SetClientID("kitchen").SetCleanSession(false))
	wait(sensor.Connect())
	wait(sensor.Subscribe("commands/v1.2/+", 1, nil))
	for _, topic := range []string{"sensors/kitchen", "sensors/hall", "doors/<b>"} {
		wait(sensor.Publish(topic, 1, true, "21.5"))
	}
	p.logIn("guest", "guest")
	p.click("nav", "MQTT")
	p.sees("tbody", "kitchen", "connected", "commands/v1.2/+")
	p.sees(".message", "doors/<b>")
	sensor.Disconnect(1000)
	p.sees("tbody", "away", "until")
	p.search("Topic filter", "sensors/#")
	p.count(".message", 2)
	p.press(".message summary")
	p.look("mqtt")
	p.click(".message", "Delete")
	p.submit("Delete")
	p.count(".message", 1)
	p.sees(".message", "sensors/kitchen")
}

func testShovels(p *page) {
	ch := p.channel("setup")
	p.queue(ch, "inbox", nil)
	p.queue(ch, "archive", nil)
	p.fillQueue(ch, "inbox", 3)
	p.put("vhosts/eu", apiclient.Object{})
	p.logIn("guest", "guest")
	p.click("nav", "Shovels")
	p.click("main", "Add shovel")
	p.refused("Add", "ends with a space", "name", "mover", "source", "inbox", "destination", "archive ")
	p.refused("Add", "same queue", "destination", "inbox")
	p.submit("Add", "destination", "archive")
	p.holds("archive", 3)
	p.click("main", "Add upstream")
	p.submit("Add", "name", "europe", "uri", strings.TrimSuffix(p.broker.URL(), "/")+"/eu", "more", "max-hops=2")
	must(p.T, p.api.Do(p.Context(), http.MethodPut, "policies/%2F/federate",
		apiclient.Object{"pattern": "^amq.topic$", "apply-to": "exchanges", "definition": apiclient.Object{"federation-upstream": "europe"}}, nil))
	p.sees("tbody tr", "mover/running", "this broker, vhost /", "amq.topic", "max-hops=2")
	p.until(`!document.body.textContent.includes('guest:guest')`)
	p.look("shovels")
	p.click("tbody", "Delete")
	p.submit("Delete")
	p.sees("main", "No shovels")
}

func testPhone(p *page) {
	p.fail(p.shop(), 3)
	p.width = phoneWidth
	p.do(chromedp.EmulateViewport(p.width, 820))
	p.logIn("guest", "guest")
	const folded = `document.querySelector('aside').offsetHeight < 64 && document.documentElement.scrollWidth <= innerWidth`
	p.until(folded)
	p.press(".bar button")
	p.look("menu")
	p.press("nav [href='#/queues']")
	p.sees("tbody", "billing")
	p.until(folded)
	p.click("tbody", "dead-letters")
	p.sees("main", "rejected in billing", "Settings")
	p.until(folded)
}
