package footprint

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Together these take all of the quota, and more once the queues are used.
const manyQueues, manyBindings = 50_000, 6_000

// crowded is a broker with the memory limit of a 512 MiB container, and many queues,
// each with a message whose age a scrape has to find out.
type crowded struct {
	*broker
	publisher *amqp.Channel
	blocks    atomic.Int64 // how often the publisher was blocked
}

func newCrowded(tb testing.TB) *crowded {
	c := &crowded{broker: newBroker(tb)}
	c.flags = []string{"--memory-limit", "307MiB"}
	conn, _ := c.start()
	c.publisher = must(conn.Channel())
	for i := range manyQueues {
		must(c.publisher.QueueDeclare(fmt.Sprint("queue-", i), true, false, false, true, nil))
		if i < manyBindings {
			check(c.publisher.QueueBind(fmt.Sprint("queue-", i), fmt.Sprint(i), "amq.direct", true, nil))
		}
	}
	must(c.publisher.QueueDeclare("busy", true, false, false, false, amqp.Table{"x-max-length": 10}))
	for i := range manyQueues {
		check(c.publisher.Publish("", fmt.Sprint("queue-", i), false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, 100)}))
	}
	check(c.publisher.Confirm(false))
	// The first confirm waits for the commits of all the above, which no later load is to be blamed for.
	must(c.publisher.PublishWithDeferredConfirm("", "busy", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent})).Wait()
	notices := conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	go func() {
		for notice := range notices {
			if notice.Active {
				c.blocks.Add(1)
			}
		}
	}()
	return c
}

// call returns the status of an answer, which is 0 unless it is whole, and its size.
func (c *crowded) call(method, path, body string) (status int, size int64) {
	r := must(http.NewRequest(method, c.http+path, strings.NewReader(body)))
	r.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, 0
	}
	defer func() { _ = response.Body.Close() }()
	if size, err = io.Copy(io.Discard, response.Body); err != nil {
		return 0, size
	}
	return response.StatusCode, size
}

// atOnce makes n calls, and returns how many succeeded.
func (c *crowded) atOnce(n int, method, path, body string) int {
	var succeeded atomic.Int64
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			if status, _ := c.call(method, path, body); status/100 == 2 {
				succeeded.Add(1)
			}
		})
	}
	calls.Wait()
	return int(succeeded.Load())
}

// neverRead has n clients ask for path and read nothing, for a while.
func (c *crowded) neverRead(n int, path string, stay time.Duration) {
	for range n {
		conn := must(net.Dial("tcp", strings.TrimPrefix(c.http, "http://")))
		defer func() { _ = conn.Close() }()
		must(fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: h\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n\r\n", path))
	}
	time.Sleep(stay)
}

// beside runs load while a publisher waits for one confirm at a time, and returns
// the longest wait and the most memory.
func (c *crowded) beside(load func()) (wait time.Duration, memory float64) {
	done := make(chan struct{})
	var watchers sync.WaitGroup
	repeat := func(step func()) {
		watchers.Go(func() {
			for {
				step()
				select {
				case <-done:
					step()
					return
				case <-time.After(5 * time.Millisecond):
				}
			}
		})
	}
	repeat(func() { memory = max(memory, c.memory()) })
	repeat(func() {
		began := time.Now()
		if !must(c.publisher.PublishWithDeferredConfirm("", "busy", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent})).Wait() {
			c.b.Error("a publish was refused")
		}
		wait = max(wait, time.Since(began))
	})
	load()
	close(done)
	watchers.Wait()
	return wait, memory
}

func TestLargeAnswersBlockNoPublisher(t *testing.T) {
	t.Parallel()
	c := newCrowded(t)
	_, memory := c.beside(func() {
		for _, path := range []string{"/metrics", "/api/queues", "/api/bindings", "/api/definitions"} {
			if status, size := c.call("GET", path, ""); status != 200 || size < 100*manyQueues {
				t.Errorf("%s: got %d, and %d bytes", path, status, size)
			}
		}
		c.neverRead(100, "/metrics", time.Second)
	})
	if blocks := c.blocks.Load(); blocks > 0 || memory > 512*mebibyte {
		t.Errorf("the publisher was blocked %d times, and memory reached %.0f MiB", blocks, memory/mebibyte)
	}
	t.Logf("memory reached %.0f MiB", memory/mebibyte)
}

// BenchmarkHTTP reports what requests cost a crowded broker and its publisher.
func BenchmarkHTTP(b *testing.B) {
	publish := `{"routing_key":"busy","properties":{},"payload_encoding":"string","payload":"` + strings.Repeat("a", 8*mebibyte) + `"}`
	for _, load := range []struct {
		name string
		run  func(*crowded) (succeeded int)
	}{
		{"none", func(*crowded) int { time.Sleep(2 * time.Second); return 0 }},
		{"scrape", func(c *crowded) int { return c.atOnce(1, "GET", "/metrics", "") }},
		{"queues", func(c *crowded) int { return c.atOnce(1, "GET", "/api/queues", "") }},
		{"export", func(c *crowded) int { return c.atOnce(1, "GET", "/api/definitions", "") }},
		{"20-scrapes", func(c *crowded) int { return c.atOnce(20, "GET", "/metrics", "") }},
		{"50-publishes-of-8MiB", func(c *crowded) int { return c.atOnce(50, "POST", "/api/exchanges/%2F/amq.topic/publish", publish) }},
		{"1000-never-reading", func(c *crowded) int { c.neverRead(1000, "/api/queues", 10*time.Second); return 0 }},
	} {
		b.Run(load.name, func(b *testing.B) {
			c := newCrowded(b)
			var succeeded int
			var took time.Duration
			wait, memory := c.beside(func() {
				began := time.Now()
				succeeded = load.run(c)
				took = time.Since(began)
			})
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took.Seconds(), "s")
			b.ReportMetric(float64(succeeded), "answered")
			b.ReportMetric(memory/mebibyte, "peak-MiB")
			b.ReportMetric(wait.Seconds()*1000, "ms/longest-confirm")
			b.ReportMetric(float64(c.blocks.Load()), "blocks")
		})
	}
}
