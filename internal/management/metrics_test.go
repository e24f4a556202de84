package management

import (
	"compress/gzip"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/management/metrics"
)

// Prometheus's own parser reads the metrics in integration/external/management.
func TestMetricsAreTheSameCompressedOrNot(t *testing.T) {
	f := newFixture(t, Config{Members: func() []Member { return []Member{{Name: "a", Running: true}, {Name: "b"}} }})
	f.declare(compressFrom)
	f.expect(201, "guest", "PUT /api/queues/%2F/empty", "")
	f.expect(200, "guest", "POST /api/exchanges/%2F/amq.fanout/publish", `{"routing_key":"","payload":"four","payload_encoding":"string"}`)
	for _, took := range []time.Duration{0, metrics.FirstBucket, metrics.FirstBucket + 1, time.Hour} {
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
		all, err := io.ReadAll(text)
		if err != nil {
			t.Fatal(err)
		}
		values := func(prefix string) (found []string) {
			for line := range strings.Lines(string(all)) {
				if strings.HasPrefix(line, prefix) {
					found = append(found, strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]))
				}
			}
			return found
		}
		const bytes = "rabbitmq_queue_messages_bytes{"
		if len(values(bytes)) != compressFrom+1 || !slices.Equal(values(bytes+`queue="queue-7"`), []string{"4"}) {
			t.Errorf("got %v", values(bytes))
		}
		b, count := values("settmq_commit_duration_seconds_bucket{"), values("settmq_commit_duration_seconds_count ")
		if count[0] != "4" || b[0] != "2" || b[1] != "3" || b[metrics.CommitBuckets-1] != "3" {
			t.Errorf("got buckets %v of %v", b, count)
		}
		if len(values("settmq_cluster_member_running{")) != 2 || values("go_goroutines ") == nil {
			t.Error("the members or the runtime are missing")
		}
	}
}
