package management

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

func TestPrometheusReadsTheMetrics(t *testing.T) {
	const odd = "a\"b\\c{ä}\t,"
	e := settmqOnly(t)
	e.declare("plain", nil)
	e.expect(201, "PUT", "queues/{v}/"+url.PathEscape(odd), object{"durable": true})
	e.equal(send(e.channel(), "", "plain", text("four")), true)

	request := must(http.NewRequest("GET", e.http+"/metrics", nil))
	request.SetBasicAuth(e.user, e.password)
	response := must(http.DefaultClient.Do(request))
	defer func() { _ = response.Body.Close() }()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(response.Body)
	e.ok(err)

	bytes := map[string]float64{}
	for _, m := range families["rabbitmq_queue_messages_bytes"].GetMetric() {
		bytes[m.GetLabel()[0].GetValue()] = m.GetGauge().GetValue()
	}
	e.equal(bytes, map[string]float64{odd: 0, "plain": 4})
	commits := families["settmq_commit_duration_seconds"].GetMetric()[0].GetHistogram()
	buckets := commits.GetBucket()
	e.equal(commits.GetSampleCount() > 0, true)
	e.equal(buckets[len(buckets)-1].GetCumulativeCount(), commits.GetSampleCount())
	e.equal(families["go_goroutines"] != nil, true)
}
