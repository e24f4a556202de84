//go:build unix

package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/settmq/settmq/broker/brokertest"
	"github.com/settmq/settmq/internal/tool/bench"
)

func TestBenchReportsAsTextAndAsJSON(t *testing.T) {
	t.Parallel()
	url := brokertest.New(t).URL()
	if text := spawn(t, "bench", "--url", url, "--count=500", "--workload=safe-1k").succeeds(); !strings.Contains(text, "safe-1k") {
		t.Errorf("got:\n%s", text)
	}
	c := spawn(t, "bench", "--url", url, "--count=500", "--exchange=fanout", "--queues=3", "--confirms=10", "--json")
	var report bench.Report
	c.must(json.Unmarshal([]byte(c.succeeds()), &report))
	if len(report) != 1 || report[0].Broker.Median.Messages != 1500 {
		t.Errorf("got:\n%s", &c.stdout)
	}
}

func TestBenchNamesTheMistake(t *testing.T) {
	t.Parallel()
	url := brokertest.New(t).URL()
	spawn(t, "bench", "--url", url, "--workload=fast").failsWith(`unknown workload "fast"`, "transient")
	spawn(t, "bench", "--url", url, "--workload=transient", "--size=99").failsWith("--size", "--workload")
	spawn(t, "bench", "--url", url, "--size=1").failsWith("body size must be from 16")
}
