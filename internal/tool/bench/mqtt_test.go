package bench

import (
	"strings"
	"testing"

	"github.com/settmq/settmq/broker/brokertest"
)

func TestWorkloadsRunOverMQTT(t *testing.T) {
	url := "mqtt://" + brokertest.New(t).MQTTAddr()
	auto, fanout := simple(16, 0, 20_000), simple(100, 1, 101)
	auto.AutoAck, fanout.Publishers, fanout.Queues, fanout.Route, fanout.Persistent = true, 3, 4, RouteFanout, true
	for _, w := range []Workload{auto, fanout, simple(16, 1000, packetIDs+2000), simple(1<<20, 2, 5)} {
		report, err := Run(t.Context(), configFor(url, w))
		if err != nil || int(report[0].Broker.Median.Messages) != w.Count*w.copies() {
			t.Fatalf("%+v: got %+v, %v", w, report, err)
		}
	}
	auto.Quorum = true
	for _, c := range []struct {
		url  string
		w    Workload
		want string
	}{{url, auto, "plain messages"}, {url + "/nowhere", fanout, "return code 4"}} {
		if _, err := Run(t.Context(), configFor(c.url, c.w)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}
