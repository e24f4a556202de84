package management

import (
	"compress/gzip"
	"io"
	"net/url"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

func TestPrometheusReadsTheMetrics(t *testing.T) {
	const odd = "a\"b\\c{ä}\t,"
	f := newFixture(t, Config{Members: func() []Member { return []Member{{Name: "a", Running: true}, {Name: "b"}} }})
	f.declare(compressFrom)
	f.expect(201, "guest", "PUT /api/queues/%2F/"+url.PathEscape(odd), "")
	f.expect(200, "guest", "POST /api/exchanges/%2F/amq.fanout/publish", `{"routing_key":"","payload":"four","payload_encoding":"string"}`)
	for _, took := range []time.Duration{0, firstBucket, firstBucket + 1, time.Hour} {
		f.config.Commits.Observe(took)
	}
	for encodings, compressed := range map[string]bool{"": false, "gzip;q=0": false, "zstd, GZIP;q=0.5": true} {
		w := f.expect(200, "guest", "GET /metrics", "", "Accept-Encoding", encodings)
		var text io.Reader = w.Body
		if (w.Header().Get("Content-Encoding") == "gzip") != compressed {
			t.Fatalf("%q: got %v", encodings, w.Header())
		} else if compressed {
			text, _ = gzip.NewReader(text)
		}
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(text)
		if err != nil {
			t.Fatal(err)
		}
		bytes := map[string]float64{}
		for _, m := range families["rabbitmq_queue_messages_bytes"].GetMetric() {
			bytes[m.GetLabel()[0].GetValue()] = m.GetGauge().GetValue()
		}
		if n, listed := bytes[odd]; len(bytes) != compressFrom+1 || !listed || n != 0 || bytes["queue-7"] != 4 {
			t.Errorf("got %v", bytes)
		}
		h := families["settmq_commit_duration_seconds"].GetMetric()[0].GetHistogram()
		if b := h.GetBucket(); h.GetSampleCount() != 4 || b[0].GetCumulativeCount() != 2 || b[1].GetCumulativeCount() != 3 || b[commitBuckets-1].GetCumulativeCount() != 3 {
			t.Errorf("got %v", h)
		}
		if len(families["settmq_cluster_member_running"].GetMetric()) != 2 || families["go_goroutines"] == nil {
			t.Error("the members or the runtime are missing")
		}
	}
}
