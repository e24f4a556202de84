package management

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/management/timeseries"
)

func (f *fixture) publish(exchange, key string, n int) {
	for range n {
		f.expect(200, "guest", "POST /api/exchanges/%2F/"+exchange+"/publish", `{"routing_key":"`+key+`","payload":"body","payload_encoding":"string"}`)
	}
}

type details struct {
	Rate    float64
	AvgRate float64 `json:"avg_rate"`
	Samples []struct{ Sample, Timestamp int64 }
}

func (d details) values() (all []int64) {
	for _, s := range d.Samples {
		all = append(all, s.Sample)
	}
	return all
}

// details returns what the answer at path has under the names, each inside the last.
func (f *fixture) details(user, path string, names ...string) (d details) {
	f.tb.Helper()
	raw := json.RawMessage(f.expect(200, user, "GET /api/"+path, "").Body.Bytes())
	for _, name := range names {
		var o map[string]json.RawMessage
		_ = json.Unmarshal(raw, &o)
		raw = o[name]
	}
	if err := json.Unmarshal(raw, &d); err != nil {
		f.tb.Fatalf("%s has no %v: %v", path, names, err)
	}
	return d
}

func TestARateIsThatOfThePresent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		f.declare(1)
		expect := func(want float64) {
			t.Helper()
			for path, name := range map[string]string{
				"queues/%2F/queue-0": "publish", "exchanges/%2F/amq.fanout": "publish_in", "vhosts/%2F": "publish", "overview": "publish",
			} {
				if got := f.details("guest", path+"?disable_stats=true", "message_stats", name+"_details").Rate; got != want {
					t.Errorf("%s: the rate is %v, want %v", path, got, want)
				}
			}
		}
		time.Sleep(time.Hour + 4*time.Second)
		f.publish("amq.fanout", "", 45)
		expect(5) // though nobody has asked before
		time.Sleep(5 * time.Second)
		expect(5) // for a client that asks as seldom as RabbitMQ's own console
		time.Sleep(2 * time.Second)
		expect(0)
	})
}

func TestSamplesGoBackADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		f.declare(2)
		f.expect(201, "guest", "PUT /api/vhosts/other", "")
		f.expect(201, "guest", "PUT /api/users/ada", `{"password":"ada","tags":"management"}`)
		f.expect(201, "guest", "PUT /api/permissions/other/ada", `{"configure":"","write":"","read":""}`)
		time.Sleep(time.Second)
		for range 30 {
			f.publish("amq.default", "queue-0", 2)
			time.Sleep(time.Hour)
		}
		f.expect(204, "guest", "DELETE /api/queues/%2F/queue-0/contents", "")
		time.Sleep(10 * time.Second)

		const day, recent = "lengths_age=86400&lengths_incr=21600", "lengths_age=15&lengths_incr=5"
		for _, c := range []struct {
			user, path string
			names      []string
			want       []int64
		}{
			{"guest", "queues/%2F/queue-0?" + recent, []string{"messages_details"}, []int64{0, 0, 60, 60}},
			{"guest", "queues/%2F/queue-0?lengths_age=64800&lengths_incr=21600", []string{"messages_details"}, []int64{60, 48, 36, 24}},
			{"guest", "queues/%2F/queue-1?" + recent, []string{"messages_details"}, []int64{0, 0, 0, 0}},
			{"guest", "queues/%2F/queue-0?" + day, []string{"message_stats", "publish_details"}, nil},
			{"guest", "exchanges/%2F/amq.default?msg_rates_age=7200&msg_rates_incr=3600", []string{"message_stats", "publish_in_details"}, []int64{60, 58, 56}},
			{"guest", "overview?" + recent, []string{"queue_totals", "messages_ready_details"}, []int64{0, 0, 60, 60}},
			{"guest", "overview?vhost=other&" + recent, []string{"queue_totals", "messages_ready_details"}, []int64{0, 0, 0, 0}},
			{"ada", "overview?" + recent, []string{"queue_totals", "messages_ready_details"}, []int64{0, 0, 0, 0}},
		} {
			if got := f.details(c.user, c.path, c.names...).values(); !slices.Equal(got, c.want) {
				t.Errorf("%s as %s: got %v, want %v", c.path, c.user, got, c.want)
			}
		}
		d := f.details("guest", "vhosts/%2F?msg_rates_age=3600&msg_rates_incr=3600", "message_stats", "publish_details")
		if d.AvgRate != 2.0/3600 || d.Samples[0].Timestamp-d.Samples[1].Timestamp != 3_600_000 || d.Samples[0].Timestamp%3_600_000 != 0 {
			t.Errorf("got %+v", d)
		}
		f.expect(401, "ada", "GET /api/overview?vhost=%2F", "")
		f.refuses(400, "GET /api/overview?lengths_age=100000&lengths_incr=1", "", "Invalid range")

		f.expect(204, "guest", "DELETE /api/queues/%2F/queue-0", "")
		time.Sleep(10 * time.Second)
		f.recorder.stop()
		if keys := f.recorder.recording.Load().queues.Keys(); len(keys) != 0 {
			t.Errorf("the series %v are left", keys)
		}
	})
}

func TestAResetKeepsRatesRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		f.declare(1)
		f.publish("amq.fanout", "", 3)
		time.Sleep(time.Minute)
		f.expect(204, "guest", "DELETE /api/reset", "")
		if d := f.details("guest", "queues/%2F/queue-0?lengths_age=60&lengths_incr=5", "messages_details"); d.Rate != 0 || !slices.Equal(d.values(), []int64{3}) {
			t.Errorf("got %+v", d)
		}
	})
}

// BenchmarkRecorder times one tick, of which there are 12 a minute, and gives the memory of the history.
func BenchmarkRecorder(b *testing.B) {
	for _, queues := range []int{10_000, 100_000} {
		f := newFixture(b, Config{})
		f.recorder.stop()
		f.declare(queues)
		now := time.Now()
		tick := func() {
			now = now.Add(timeseries.Interval)
			f.recorder.record(now)
		}
		tick()
		for _, load := range []struct {
			name    string
			publish func()
		}{
			{"idle", nil},
			{"one-busy", func() { f.publish("amq.default", "queue-0", 1) }},
			{"all-busy", func() { f.publish("amq.fanout", "", 1) }},
		} {
			b.Run(fmt.Sprintf("%d/%s", queues, load.name), func(b *testing.B) {
				for b.Loop() {
					if load.publish != nil {
						b.StopTimer()
						load.publish()
						b.StartTimer()
					}
					tick()
				}
			})
		}
		heap := func() float64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC() // pools outlast one
			runtime.ReadMemStats(&stats)
			return float64(stats.HeapAlloc) / (1 << 20)
		}
		with := heap()
		f.recorder.recording.Store(nil)
		b.Logf("%d queues: the history takes %.1f of the heap's %.1f MiB", queues, with-heap(), with)
	}
}
