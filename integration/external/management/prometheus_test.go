package management

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	amqp "github.com/rabbitmq/amqp091-go"
)

// scraped has the value of each series, under its name and its sorted labels.
type scraped map[string]float64

// scrape asks the port for Prometheus, which PROMETHEUS_URL names for an outside broker.
func (e *env) scrape(path string) scraped {
	e.t.Helper()
	base := os.Getenv("PROMETHEUS_URL")
	if e.server != nil {
		base = e.server.MetricsURL()
	} else if base == "" {
		e.t.Skip("set PROMETHEUS_URL to the broker's /metrics")
	}
	response := must(http.Get(base + path))
	defer func() { _ = response.Body.Close() }()
	e.equal(response.StatusCode, 200)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(response.Body)
	e.ok(err)
	all := scraped{}
	for _, family := range families {
		for _, sample := range must(expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)) {
			series := sample.Metric.String()
			if _, twice := all[series]; twice && e.server != nil {
				e.t.Fatalf("%s is there twice", series)
			}
			all[series] = float64(sample.Value)
		}
	}
	return all
}

// shows waits until a scrape has the series of want. In those, {v} is the vhost.
func (e *env) shows(path string, want scraped) {
	e.t.Helper()
	e.eventually(want, func() any {
		all, got := e.scrape(path), scraped{}
		for series := range want {
			if value, found := all[strings.ReplaceAll(series, "{v}", e.vhost)]; found {
				got[series] = value
			}
		}
		return got
	})
}

// work leaves queue q with three messages ready and one unacknowledged.
func (e *env) work() {
	e.declare("q", nil)
	ch := e.channel()
	e.ok(ch.QueueBind("q", "k", "amq.direct", false, nil))
	for _, size := range []int{1, 100, 101, 1000, 5000, 10} {
		e.equal(send(ch, "amq.direct", "k", text(strings.Repeat("x", size))), true)
	}
	e.equal(send(ch, "amq.direct", "nowhere", text("")), true)
	_, _, err := ch.Get("q", true)
	e.ok(err)
	e.ok(ch.Qos(1, 0, false))
	deliveries := must(ch.Consume("q", "", false, false, false, false, nil))
	e.ok((<-deliveries).Ack(false))
	<-deliveries
}

func TestMetricsOfEachObject(t *testing.T) {
	e := newEnv(t)
	e.work()
	const q, x = `{queue="q", vhost="{v}"}`, `{exchange="amq.direct", vhost="{v}"}`
	want := scraped{
		"queue_messages" + q: 4, "queue_messages_ready" + q: 3, "queue_messages_unacked" + q: 1, "queue_consumers" + q: 1,
		"queue_messages_ready_bytes" + q: 6010, "queue_messages_unacked_bytes" + q: 101, "queue_messages_bytes" + q: 6111,
		"queue_get_total" + q: 1, "queue_messages_delivered_ack_total" + q: 2, "queue_messages_acked_total" + q: 1, "queue_messages_delivered_total" + q: 0,
		"exchange_messages_published_total" + x:                                                      7,
		`queue_info{membership="leader", queue="q", queue_type="rabbit_classic_queue", vhost="{v}"}`: 1,
	}
	under := func(prefix string) scraped {
		named := scraped{}
		for series, value := range want {
			named[prefix+series] = value
		}
		return named
	}
	e.shows("/per-object", under("rabbitmq_"))
	const families = "/detailed?family=queue_coarse_metrics&family=queue_metrics&family=queue_consumer_count&family=queue_delivery_metrics&family=exchange_metrics"
	e.shows(families+"&vhost="+url.QueryEscape(e.vhost), under("rabbitmq_detailed_"))
	e.shows("/detailed?family=vhost_status&family=exchange_bindings&family=exchange_names", scraped{
		`rabbitmq_cluster_vhost_status{vhost="{v}"}`:                                            1,
		`rabbitmq_cluster_exchange_bindings{exchange="amq.direct", type="direct", vhost="{v}"}`: 1,
		`rabbitmq_cluster_exchange_name{exchange="amq.match", type="headers", vhost="{v}"}`:     1,
	})

	for _, path := range []string{"", "/detailed", "/detailed?family=queue_coarse_metrics&vhost=%2F"} {
		for series := range e.scrape(path) {
			if strings.Contains(series, e.vhost) && !strings.HasPrefix(series, "rabbitmq_raft") {
				t.Errorf("%q has %s", path, series)
			}
		}
	}
}

// This test is not parallel, so that nothing else counts on an outside broker.
func TestMetricsOfTheWholeBroker(t *testing.T) {
	var e *env
	if external() {
		e = connect(t, nil, os.Getenv("AMQP_URL"), os.Getenv("MANAGEMENT_URL"))
	} else {
		e = newOwn(t)
	}
	const of, classic = `{protocol="amqp091"}`, `{protocol="amqp091", queue_type="rabbit_classic_queue"}`
	const global, size = "rabbitmq_global_messages_", "rabbitmq_message_size_bytes_"
	want := scraped{
		global + "received_total" + of: 8, global + "received_confirm_total" + of: 8, global + "confirmed_total" + of: 8,
		global + "routed_total" + of: 7, global + "delivered_total" + classic: 3, global + "acknowledged_total" + classic: 1,
		global + "delivered_consume_manual_ack_total" + classic: 2, global + "delivered_get_auto_ack_total" + classic: 1,
		global + `delivered_get_manual_ack_total{protocol="amqp091", queue_type="rabbit_quorum_queue"}`: 1,
		global + `get_empty_total{protocol="amqp091", queue_type="rabbit_quorum_queue"}`:                1,
		size + `bucket{le="100", protocol="amqp091"}`:                                                   5,
		size + `bucket{le="1000", protocol="amqp091"}`:                                                  7,
		size + "count" + of: 8, size + "sum" + of: 6212,
		"rabbitmq_global_publishers" + of: 1, "rabbitmq_global_consumers" + of: 1, "rabbitmq_queues_created_total": 2,
	}
	before := e.scrape("")
	for series := range want {
		want[series] += before[series]
	}
	e.work()
	// What a connection has done stays counted after it.
	e.declare("quorum", object{"x-queue-type": "quorum"})
	conn := must(e.tryDial(""))
	ch := must(conn.Channel())
	e.ok(ch.Confirm(false))
	e.equal(send(ch, "", "quorum", text("")), true)
	for _, wanted := range []bool{true, false} {
		_, found, err := ch.Get("quorum", false)
		e.ok(err)
		e.equal(found, wanted)
	}
	e.ok(conn.Close())
	e.shows("", want)
}

func TestMetricsOfWhatWaits(t *testing.T) {
	e := settmqOnly(t)
	ch := e.channel()
	e.ok(ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	e.equal(send(ch, "later", "", amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}}), true)

	e.declare("retried", object{"x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000})
	e.equal(send(ch, "", "retried", text("")), true)
	d, _, err := ch.Get("retried", false)
	e.ok(err)
	e.ok(d.Reject(true))

	e.declare("log", object{"x-queue-type": "stream"})
	e.ok(ch.Qos(1, 0, false))
	deliveries := must(ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-group": "g"}))
	for range 3 {
		e.equal(send(ch, "", "log", text("")), true)
	}
	<-deliveries

	e.shows("", scraped{"settmq_exchange_messages_delayed": 1, "settmq_queue_messages_retrying": 1, "settmq_group_lag_messages": 3, "settmq_exchange_messages_undecided": 0})
	e.shows("/per-object", scraped{
		`settmq_exchange_messages_delayed{exchange="later", vhost="{v}"}`: 1, `settmq_queue_messages_retrying{queue="retried", vhost="{v}"}`: 1,
		`settmq_group_lag_messages{group="g", queue="log", vhost="{v}"}`: 3, `settmq_group_messages_unacked{group="g", queue="log", vhost="{v}"}`: 1,
	})
	e.shows("/detailed?family=settmq_group_metrics", scraped{`settmq_detailed_group_consumers{group="g", queue="log", vhost="{v}"}`: 1})
	e.shows("", scraped{`rabbitmq_global_messages_delivered_total{protocol="amqp091", queue_type="rabbit_stream_queue"}`: 1})
}

func TestThePortForPrometheusServesNothingElse(t *testing.T) {
	e := settmqOnly(t)
	root := strings.TrimSuffix(e.server.MetricsURL(), "/metrics")
	for call, want := range map[string]int{"GET /": 404, "GET /api/overview": 404, "GET /metrics/../api/users": 404, "GET /debug/pprof/": 404, "POST /metrics": 405, "HEAD /metrics/": 200} {
		method, path, _ := strings.Cut(call, " ")
		request := must(http.NewRequest(method, root+path, nil))
		request.SetBasicAuth(e.user, e.password)
		response := must(http.DefaultClient.Do(request))
		e.ok(response.Body.Close())
		e.equal(fmt.Sprint(call, response.StatusCode), fmt.Sprint(call, want))
	}
}

func TestTheDashboardAndTheAlertsNameMetricsThatExist(t *testing.T) {
	e := settmqOnly(t)
	e.work()
	names := regexp.MustCompile(`\b(rabbitmq|settmq)_\w+`)
	var text string
	for _, path := range []string{"", "/per-object"} {
		text += strings.Join(slices.Collect(maps.Keys(e.scrape(path))), " ") + " "
	}
	known := names.FindAllString(text, -1)
	// A broker in memory lacks these, and the cluster's tests have them.
	elsewhere := regexp.MustCompile(`_cluster_|_disk_space_|_memory_limit_`)
	for _, file := range []string{"alerts.yml", "dashboard.json"} {
		used := names.FindAllString(string(must(os.ReadFile("../../../packaging/monitoring/"+file))), -1)
		e.equal(len(used) > 10, true)
		for _, name := range used {
			if !slices.Contains(known, name) && !elsewhere.MatchString(name) {
				t.Errorf("%s uses %s, which no scrape has", file, name)
			}
		}
	}
}
