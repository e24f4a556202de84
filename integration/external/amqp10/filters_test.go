package amqp10

import (
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"
)

func offset(spec any) amqp.LinkFilter {
	return amqp.NewLinkFilter("rabbitmq:stream-offset-spec", 0, spec)
}
func sql(text string) amqp.LinkFilter { return amqp.NewLinkFilter("sql-filter", 0x120, text) }

func properties(m map[amqp.Symbol]any) amqp.LinkFilter {
	return amqp.NewLinkFilter("amqp:properties-filter", 0x173, m)
}

func applicationProperties(m map[string]any) amqp.LinkFilter {
	return amqp.NewLinkFilter("amqp:application-properties-filter", 0x174, m)
}

var created = time.UnixMilli(1_700_000_000_123)

// orders returns messages to choose among, and a last one that every filter takes.
func orders() (all []*amqp.Message) {
	for _, o := range []struct {
		body, subject, region string
		price                 any
	}{{"a", "order.new", "eu", int32(5)}, {"b", "order.paid", "us", uint64(50)}, {"c", "refund", "eu", 7.5}, {"end", "order.new", "eu", int64(100)}} {
		m := text(o.body)
		m.Properties = &amqp.MessageProperties{Subject: &o.subject, CreationTime: &created}
		m.ApplicationProperties = map[string]any{"region": o.region, "price": o.price}
		all = append(all, m)
	}
	return all
}

var filters = []struct {
	filters []amqp.LinkFilter
	want    string
}{
	{[]amqp.LinkFilter{sql("price > 6 AND properties.subject LIKE 'order.%'")}, "b end"},
	{[]amqp.LinkFilter{sql("region IN ('eu') AND header.priority = 4")}, "a c end"},
	{[]amqp.LinkFilter{properties(map[amqp.Symbol]any{"subject": "&s:.new", "creation-time": created})}, "a end"},
	{[]amqp.LinkFilter{properties(map[amqp.Symbol]any{"subject": "&p:order"}), applicationProperties(map[string]any{"region": "eu"})}, "a end"},
}

func TestFiltersOnAStream(t *testing.T) {
	e := newEnv(t)
	stream := e.declare("stream", amqp091.Table{"x-queue-type": "stream"})
	e.send(stream, orders()...)
	for _, f := range filters {
		e.expect(e.receiver(stream, append(f.filters, offset("first"))...), strings.Fields(f.want)...)
	}
	e.equal(e.expect(e.receiver(stream, offset(uint64(2))), "c").Annotations["x-stream-offset"], int64(2))
	e.expect(e.receiver(stream, offset(time.Now().Add(-time.Hour))), "a")
}

func TestFiltersOnAQueueLeaveTheRestInOrder(t *testing.T) {
	e := settmqOnly(t)
	q := e.declare("q", nil)
	e.send(q, orders()...)
	jms := amqp.NewSelectorFilter("JMSType = 'order.new' AND JMSDeliveryMode = 'PERSISTENT' AND price BETWEEN 6 AND 100")
	for _, f := range filters {
		r := e.receiver(q, f.filters...)
		e.expect(r, strings.Fields(f.want)...)
		e.ok(r.Close(e.ctx))
	}
	r := must(e.session.NewReceiver(e.ctx, q, &amqp.ReceiverOptions{Credit: -1, Filters: []amqp.LinkFilter{jms}}))
	e.ok(r.IssueCredit(3))
	e.ok(r.AcceptMessage(e.ctx, e.expect(r, "end")))
	e.ok(r.DrainCredit(e.ctx, nil))
	e.expect(e.receiver(q), "a", "b", "c")
}

func TestAFilterIsNeverIgnored(t *testing.T) {
	e := settmqOnly(t)
	q := e.declare("q", nil)
	for why, filter := range map[string]amqp.LinkFilter{
		"at position 7":           amqp.NewSelectorFilter("a = 1 1"),
		"at position 4":           sql("a ="),
		"there is no property":    properties(map[amqp.Symbol]any{"colour": "red"}),
		"starts with &":           applicationProperties(map[string]any{"a": "&x"}),
		"has no such filter":      amqp.NewLinkFilter("apache.org:no-local-filter:list", 0x468c00000003, "x"),
		"cannot be compared with": applicationProperties(map[string]any{"a": []any{1}}),
	} {
		_, err := e.session.NewReceiver(e.ctx, q, &amqp.ReceiverOptions{Filters: []amqp.LinkFilter{filter}})
		if got := e.refused(err, amqp.ErrCondInvalidField); !strings.Contains(got, why) {
			t.Errorf("got %q, want %q", got, why)
		}
	}
}
