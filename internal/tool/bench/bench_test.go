package bench

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func configFor(url string, workloads ...Workload) Config {
	return Config{Broker: Broker{URL: url}, Workloads: workloads, Runs: 1, Duration: time.Second, Timeout: time.Minute}
}

func simple(size, unconfirmed, count int) Workload {
	return Workload{Name: "test", BodySize: size, Publishers: 1, Unconfirmed: unconfirmed, Count: count, Route: RouteDefault, Queues: 1}
}

func TestEveryMessageIsCountedAndAcknowledged(t *testing.T) {
	several, paced := simple(100, 1, 101), simple(16, 10, 50)
	several.Publishers, paced.Rate = 3, 10_000
	for name, w := range map[string]Workload{
		"past the window": simple(16, 0, 120_000), "confirms": simple(1024, 100, 1000), "wide confirms": simple(16, 5000, 20_000),
		"many frames": simple(3*frameMax, 2, 5), "several publishers": several, "paced": paced,
	} {
		t.Run(name, func(t *testing.T) {
			r := startRelay(t, noFault)
			report, err := Run(t.Context(), configFor(r.url, w))
			if err != nil {
				t.Fatal(err)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			got := report[0].Broker.Median
			if int(got.Messages) != w.Count || int(r.messages) != w.Count || r.acks != w.Count || r.queues != 0 || got.Latency == nil {
				t.Errorf("reported %+v; the broker saw %d messages and %d acks, and keeps %d queues", got, r.messages, r.acks, r.queues)
			}
		})
	}
}

func TestFaultsFailTheRun(t *testing.T) {
	for _, c := range []struct {
		fault fault
		count int
		want  string
	}{
		{lose, 20, "lost or reordered: got number 10 of publisher 0, want 9"},
		{lose, faultyMessage, "stalled"},
		{repeat, 20, "repeated: got number 9"},
		{repeat, faultyMessage, "repeated: got number 9"},
		{damage, 20, "message 9 of publisher 0 has a damaged body"},
		{refuse, 20, "refused publish 10"},
		{withholdConfirm, 20, "20 published, 19 confirmed"},
		{closeChannel, 20, `closed the channel: 406 "PRECONDITION_FAILED"`},
		{hangUp, 20, "lost the connection"},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			r := startRelay(t, c.fault)
			config := configFor(r.url, simple(64, 5, c.count))
			if c.want == "stalled" || c.fault == withholdConfirm {
				config.Timeout = time.Second
			}
			if _, err := Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v", err)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.queues != 0 {
				t.Errorf("%d queues remain", r.queues)
			}
		})
	}
}

type writerFunc func(line string)

func (f writerFunc) Write(b []byte) (int, error) { f(string(b)); return len(b), nil }

func TestInterruptCleansUp(t *testing.T) {
	r := startRelay(t, noFault)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w := simple(16, 0, 0)
	w.Rate = 100
	config := configFor(r.url, w)
	config.Duration = time.Hour
	config.Progress = writerFunc(func(line string) {
		if strings.Contains(line, "delivered") {
			cancel()
		}
	})
	_, err := Run(ctx, config)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !errors.Is(err, context.Canceled) || r.queues != 0 {
		t.Errorf("got %v, and %d queues remain", err, r.queues)
	}
}

func TestPeersTakeTurns(t *testing.T) {
	own, peer := startRelay(t, noFault), startRelay(t, noFault)
	config := configFor(own.url, simple(16, 0, 100))
	config.Peer.URL, config.Runs = peer.url, 3
	order := ""
	config.Progress = writerFunc(func(line string) {
		if strings.Contains(line, ": run ") {
			order += map[bool]string{true: "a", false: "b"}[strings.Contains(line, strings.TrimPrefix(own.url, "amqp://")+":")]
		}
	})
	report, err := Run(t.Context(), config)
	if err != nil || order != "ababab" || len(report[0].Peer.Runs) != 3 {
		t.Errorf("order %q, report %+v, %v", order, report, err)
	}
}

func TestBadConfigIsRefusedBeforeConnecting(t *testing.T) {
	r := startRelay(t, noFault)
	for want, config := range map[string]Config{
		"body size must be from 16": configFor(r.url, simple(15, 0, 1)),
		"count must be from 0":      configFor(r.url, simple(16, 0, -1)),
		"bad broker URL":            configFor("amqp://user:secret@127.0.0.1:port", simple(16, 0, 1)),
	} {
		if _, err := Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := Select([]string{"nope"}, 0); err == nil || !strings.Contains(err.Error(), "safe-1k") {
		t.Errorf("an unknown workload gives %v", err)
	}
}

func TestCheckerTakesBodiesInAnyPieces(t *testing.T) {
	w := simple(40, 0, 0)
	w.Publishers, w.Queues = 2, 3
	n := newNoise(w.BodySize)
	c := newChecker(w, 1, n)
	r := rand.New(rand.NewPCG(1, 0))
	for i := range 200 {
		publisher, sequence := i%2, uint64(1+i/2*3)
		body := append(appendStamp(nil, publisher, sequence, 7), n.after(publisher, sequence)...)
		for len(body) > 0 {
			size := r.IntN(len(body) + 1)
			complete, err := c.add(body[:size])
			body = body[size:]
			if err != nil || complete != (len(body) == 0) {
				t.Fatalf("message %d with %d bytes to go: complete %v, %v", i, len(body), complete, err)
			}
		}
		if c.sent() != 7 {
			t.Fatalf("message %d was sent at %v", i, c.sent())
		}
	}
	if _, err := c.add(appendStamp(nil, 0, 302, 0)); err == nil || !strings.Contains(err.Error(), "misrouted") {
		t.Errorf("another queue's message gives %v", err)
	}
}

func TestConfirmsAgreeWithASet(t *testing.T) {
	const published = 30
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var c confirms
		model := map[uint64]bool{}
		for range 40 {
			tag, multiple := r.Uint64N(published+2), r.IntN(10) == 0
			valid := tag >= 1 && tag <= published && (multiple || !model[tag])
			for i := uint64(1); valid && i <= tag; i++ {
				if multiple || i == tag {
					model[i] = true
				}
			}
			if err := c.add(tag, multiple, published); (err == nil) != valid || c.count() != uint64(len(model)) {
				t.Fatalf("seed %d, tag %d, multiple %v: %v, count %d, want %d", seed, tag, multiple, err, c.count(), len(model))
			}
		}
	}
}

func TestPercentilesAndMedian(t *testing.T) {
	var r reservoir
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(1000) {
		r.add(time.Duration(i+1) * time.Microsecond)
	}
	if got := *percentiles([]*reservoir{&r}); got != (Latency{1000, 500, 950, 990, 999, 1000}) {
		t.Errorf("percentiles are %+v", got)
	}
	runs := []Result{{Rate: 3, Latency: &Latency{P99: 20}}, {Rate: 1, Latency: &Latency{P99: 10}}, {Rate: 2, Latency: &Latency{P99: 30}}}
	unpaced, paced := summarize(Workload{}, subject{}, runs), summarize(Workload{Rate: 1}, subject{}, runs)
	if unpaced.Median.Rate != 2 || paced.Median.Latency.P99 != 20 {
		t.Errorf("medians are %+v and %+v", unpaced.Median, paced.Median)
	}
}

func TestTableLeavesOutWhatWasNotMeasured(t *testing.T) {
	var got strings.Builder
	err := Report{{
		Workload: Workload{Name: "fill"}, Ratio: 20,
		Broker: &Outcome{Median: Result{Rate: 2e6, Cost: &Cost{0.5, 1100}}}, Peer: &Outcome{Median: Result{Rate: 1e5}},
	}}.WriteText(&got)
	const want = "" +
		"| Workload | Messages/s |    Peer |  Ratio | CPU µs/msg | Disk B/msg |\n" +
		"| -------- | ---------: | ------: | -----: | ---------: | ---------: |\n" +
		"| fill     |  2,000,000 | 100,000 | 20.00x |       0.50 |      1,100 |\n"
	if err != nil || got.String() != want {
		t.Errorf("got %v and\n%s", err, got.String())
	}
}

// BenchmarkThroughRelay is the generator's ceiling, with the relay's work included.
func BenchmarkThroughRelay(b *testing.B) {
	b.ReportAllocs()
	w := simple(16, 0, b.N)
	w.AutoAck = true
	if _, err := Run(b.Context(), configFor(startRelay(b, noFault).url, w)); err != nil {
		b.Fatal(err)
	}
}
