package bench

import (
	"strings"
	"testing"

	"github.com/settmq/settmq/broker/brokertest"
)

func TestWorkloadsRunOverSTOMP(t *testing.T) {
	url := "stomp://" + brokertest.New(t).STOMPAddr()
	auto, spread := simple(16, 0, 20_000), simple(100, 1, 101)
	auto.AutoAck, spread.Publishers, spread.Queues, spread.Persistent = true, 3, 12, true
	for _, w := range []Workload{auto, spread, simple(1024, 100, 1000), simple(1<<20, 2, 5)} {
		report, err := Run(t.Context(), configFor(url, w))
		if err != nil || int(report[0].Broker.Median.Messages) != w.Count {
			t.Fatalf("%+v: got %+v, %v", w, report, err)
		}
	}
	auto.Quorum = true
	for _, c := range []struct {
		url  string
		w    Workload
		want string
	}{{url, auto, "classic queues"}, {url + "/nowhere", spread, "Bad CONNECT"}} {
		if _, err := Run(t.Context(), configFor(c.url, c.w)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
