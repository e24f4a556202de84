package management

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPreviewSaysWhatAPolicyThenDoes(t *testing.T) {
	for definition, left := range map[string]int{
		`{"max-length":3}`: 3, `{"max-length-bytes":17}`: 4, `{"max-length":0,"overflow":"reject-publish"}`: 10, `{"message-ttl":0}`: 10, `{"max-length":50}`: 10,
	} {
		f := newFixture(t, Config{})
		f.declare(2)
		f.publish("amq.fanout", "", 10)
		f.expect(201, "guest", "PUT /api/policies/%2F/first", `{"pattern":"1$","priority":1,"definition":{"max-length":99}}`)
		policy := `{"pattern":"^queue","definition":` + definition + `}`
		got := f.expect(200, "guest", "POST /api/policies/%2F/p/preview", policy).Body.String()
		if !strings.HasPrefix(got, fmt.Sprintf(`{"excess":%d,`, 10-left)) || !strings.Contains(got, `"overruled_count":1,"queue_count":1`) {
			t.Errorf("%s: got %s", definition, got)
		}
		f.shows("/api/queues?columns=messages", `[{"messages":10},{"messages":10}]`)
		f.expect(201, "guest", "PUT /api/policies/%2F/p", policy)
		f.shows("/api/queues?columns=messages", fmt.Sprintf(`[{"messages":%d},{"messages":10}]`, left))
	}
}

func TestUnroutableMessagesAreGrouped(t *testing.T) {
	f := newFixture(t, Config{})
	f.publish("amq.direct", "rare", 1)
	f.publish("amq.direct", "flood", 300)
	f.shows("/api/unroutable?columns=routing_key,count", `[{"count":300,"routing_key":"flood"},{"count":1,"routing_key":"rare"}]`)
	for i := range 99 {
		f.publish("amq.direct", fmt.Sprint(i), 1)
	}
	f.shows("/api/unroutable?columns=routing_key&page=100&page_size=1", `"total_count":100,"items":[{"routing_key":"flood"}]`)
}

func TestAPublishTellsOfDuplicates(t *testing.T) {
	f := newFixture(t, Config{})
	f.declare(1)
	f.expect(201, "guest", "PUT /api/queues/%2F/once", `{"arguments":{"x-message-deduplication":true}}`)
	f.expect(201, "guest", "POST /api/bindings/%2F/e/amq.fanout/q/once", `{}`)
	for _, step := range [][2]string{
		{"amq.default", `{"routed":true}`},
		{"amq.default", `{"duplicate":true,"routed":true,"taken":false}`},
		{"amq.fanout", `{"duplicate":true,"routed":true,"taken":true}`},
	} {
		const message = `{"routing_key":"once","payload":"","payload_encoding":"string","properties":{"headers":{"x-deduplication-header":"k"}}}`
		f.refuses(200, "POST /api/exchanges/%2F/"+step[0]+"/publish", message, step[1])
	}
}
