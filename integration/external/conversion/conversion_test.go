package conversion

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/settmq/settmq/broker/brokertest"
)

// scene is a broker, and a key on amq.topic that nobody else uses.
type scene struct {
	*testing.T
	ctx                          context.Context
	amqpURL, mqttAddr, stompAddr string
	key                          string
}

// arrived is a message as lines of "name = value".
type arrived []string

func (a *arrived) add(name string, value any) {
	switch v := value.(type) {
	case string:
		value = fmt.Sprintf("%q", v)
	case []byte:
		value = fmt.Sprintf("bytes %q", v)
	case time.Time:
		value = fmt.Sprint("time ", v.UnixMilli())
	default:
		value = fmt.Sprintf("%T %v", v, v)
	}
	*a = append(*a, fmt.Sprintf("%s = %s", name, value))
}

// addSet leaves out a property that has its zero value.
func addSet[T comparable](a *arrived, name string, value T) {
	if value != *new(T) {
		a.add(name, value)
	}
}

var publishers = map[string]func(*scene){
	"0-9-1": publish091, "1.0": publish10, "1.0 with other ids and a value": publishOdd10,
	"MQTT": publishMQTT, "MQTT at QoS 0 with binary data": publishOddMQTT, "STOMP": publishSTOMP,
}

// subscribers return, once they are subscribed, a function that waits for the message.
var subscribers = map[string]func(*scene) func() arrived{
	"0-9-1": subscribe091, "1.0": subscribe10, "MQTT": subscribeMQTT, "STOMP": subscribeSTOMP,
}

func TestEveryPropertyAcrossEveryPair(t *testing.T) {
	own := os.Getenv("AMQP_URL") == ""
	base := scene{amqpURL: os.Getenv("AMQP_URL"), mqttAddr: strings.TrimPrefix(os.Getenv("MQTT_URL"), "tcp://"), stompAddr: os.Getenv("STOMP_ADDR")}
	if own {
		server := brokertest.New(t)
		base = scene{amqpURL: server.URL(), mqttAddr: server.MQTTAddr(), stompAddr: server.STOMPAddr()}
	} else if base.mqttAddr == "" || base.stompAddr == "" {
		t.Skip("an outside broker needs MQTT_URL and STOMP_ADDR too")
	}
	table := readTable(own)
	for from, publish := range publishers {
		t.Run(from, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			s := base
			s.T, s.ctx, s.key = t, ctx, "k"+rand.Text()
			receivers := map[string]func() arrived{}
			for to, subscribe := range subscribers {
				receivers[to] = subscribe(&s)
			}
			publish(&s)
			for to, receive := range receivers {
				got, pair := receive(), from+" -> "+to
				for i := range got {
					got[i] = strings.ReplaceAll(got[i], s.key, "KEY")
					if strings.HasPrefix(got[i], "timestamp = ") && !strings.Contains(got[i], "1700000000") {
						got[i] = "timestamp = of the broker"
					}
				}
				slices.Sort(got)
				if !slices.Equal(got, table[pair]) {
					t.Errorf("%s\ngot\n\t%s\nwant\n\t%s", pair, strings.Join(got, "\n\t"), strings.Join(table[pair], "\n\t"))
				}
			}
		})
	}
}

// readTable returns the lines of each pair that hold for settmq, or else for RabbitMQ.
func readTable(own bool) map[string][]string {
	table := map[string][]string{}
	var pair string
	for line := range strings.Lines(string(must(os.ReadFile("testdata/properties.txt")))) {
		switch line = strings.TrimRight(line, "\r\n"); {
		case line == "" || line[0] == '#':
		case strings.Contains(line, " -> "):
			pair = line
		case line[0] == ' ' || (line[0] == '+') == own:
			table[pair] = append(table[pair], line[2:])
		}
	}
	return table
}

// must is for calls whose failure leaves nothing to test.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (s *scene) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func await[T any](s *scene, c <-chan T) (v T) {
	s.Helper()
	select {
	case v = <-c:
	case <-s.ctx.Done():
		s.Fatal("no message has come")
	}
	return v
}

const uuidURN = "urn:uuid:00112233-4455-6677-8899-aabbccddeeff"

var created = time.UnixMilli(1_700_000_000_123)
