package bench_test

import (
	"testing"
	"time"

	"github.com/settmq/settmq/broker/brokertest"
	"github.com/settmq/settmq/internal/tool/bench"
)

func TestEveryNamedWorkloadRunsOnSettmq(t *testing.T) {
	for _, w := range bench.Workloads() {
		t.Run(w.Name, func(t *testing.T) {
			t.Parallel()
			w.Count = min(1000, 8<<20/w.BodySize)
			report, err := bench.Run(t.Context(), bench.Config{
				Broker: bench.Broker{URL: brokertest.New(t).URL()}, Workloads: []bench.Workload{w},
				Runs: 1, Duration: time.Second, Timeout: time.Minute,
			})
			if err != nil {
				t.Fatal(err)
			}
			want := w.Count
			if w.Route == bench.RouteFanout && w.Phase != bench.PhaseIdle {
				want *= w.Queues
			}
			if got := report[0].Broker.Median.Messages; got != int64(want) {
				t.Errorf("%d messages, want %d", got, want)
			}
		})
	}
}
