package console

import (
	"fmt"
	"net/http"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// refused fills in the open dialog, confirms it, and waits for the reason why it stays.
func (p *page) refused(verb, reason string, fields ...string) {
	p.Helper()
	p.fill("dialog", fields...)
	p.click("dialog", verb)
	p.sees("dialog [role=alert]", reason)
}

// choose picks an option of the select with that label.
func (p *page) choose(label, value string) {
	p.Helper()
	p.until(`(e => e && (e.value = %[2]s, e.value === %[2]s) && e.dispatchEvent(new Event('change')))(document.querySelector(%[1]s))`,
		fmt.Sprintf("select[aria-label=%q]", label), value)
}

// search types into the search box with that label.
func (p *page) search(label, text string) {
	p.Helper()
	p.until(`(e => e && (e.value = %s, e.dispatchEvent(new Event('input'))))(document.querySelector(%s))`, text, fmt.Sprintf("input[aria-label^=%q]", label))
}

// press finds an element and clicks it in one step, since a refresh may replace it at any time.
func (p *page) press(selector string) {
	p.Helper()
	p.until(`(e => e?.checkVisibility() && (e.click(), true))(document.querySelector(%s))`, selector)
}

// fillQueue waits until an empty queue has n messages.
func (p *page) fillQueue(ch *amqp.Channel, queue string, n int) {
	for i := range n {
		must(p.T, ch.Publish("", queue, false, false, amqp.Publishing{Body: fmt.Append(nil, "message ", i)}))
	}
	p.holds(queue, n)
}

func (p *page) get(path string) (o apiclient.Object) {
	p.Helper()
	must(p.T, p.api.Get(p.Context(), path, &o))
	return o
}

func (p *page) delete(path string) {
	p.Helper()
	must(p.T, p.api.Do(p.Context(), http.MethodDelete, path, nil, nil))
}
