package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"time"

	"github.com/settmq/settmq/broker/brokertest"
)

type object = map[string]any

// api calls the HTTP API of the test's broker, which must answer with the
// given status, and decodes the answer into answer unless that is nil.
func (c *client) api(method, path string, body any, status int, answer any) {
	c.t.Helper()
	var sent bytes.Buffer
	if body != nil {
		c.must(json.NewEncoder(&sent).Encode(body))
	}
	request, err := http.NewRequest(method, c.httpURL()+"/api/"+path, &sent)
	c.must(err)
	request.SetBasicAuth(c.uri().Username, c.uri().Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer func() { _ = response.Body.Close() }()
	got, err := io.ReadAll(response.Body)
	c.must(err)
	if response.StatusCode != status {
		c.t.Fatalf("%s %s: %d %s, want %d", method, path, response.StatusCode, got, status)
	}
	if answer != nil {
		c.must(json.Unmarshal(got, answer))
	}
}

func (e *env) httpURL() string {
	if own, ok := e.server.(*brokertest.Server); ok {
		return own.HTTPURL()
	}
	address := os.Getenv("MANAGEMENT_URL")
	if address == "" {
		e.t.Skip("needs the HTTP API: set MANAGEMENT_URL")
	}
	return address
}

func queuePath(q string) string    { return "queues/%2F/" + q }
func exchangePath(x string) string { return "exchanges/%2F/" + x }

// shows waits until the object at path has the given fields. A field that is
// itself an object may have more.
func (c *client) shows(path string, want object) {
	c.t.Helper()
	c.eventually(func() error {
		var got object
		c.api("GET", path, nil, 200, &got)
		return contains(got, want)
	})
}

func contains(got, want object) error {
	for name, value := range want {
		switch v := value.(type) {
		case object:
			inner, _ := got[name].(object)
			if err := contains(inner, v); err != nil {
				return err
			}
			continue
		case int:
			value = float64(v)
		}
		if !reflect.DeepEqual(got[name], value) {
			return fmt.Errorf("%s is %v, want %v", name, got[name], value)
		}
	}
	return nil
}

// setPolicy gives one queue a policy, which must be its first.
func (c *client) setPolicy(q string, definition object) {
	c.t.Helper()
	c.putPolicy("policies", q, definition)
}

// putPolicy adds one of the kind "policies" or "operator-policies", named as its queue.
func (c *client) putPolicy(kind, q string, definition object) {
	c.t.Helper()
	path := kind + "/" + url.PathEscape(c.vhost()) + "/" + q
	c.api("PUT", path, object{"pattern": "^" + q + "$", "apply-to": "queues", "definition": definition}, 201, nil)
	if external() {
		c.t.Cleanup(func() { c.api("DELETE", path, nil, 204, nil) })
		time.Sleep(tick()) // RabbitMQ answers before the queue has heard, and gives no sign when it has
	}
}

func (c *client) clearPolicy(q string) {
	c.t.Helper()
	c.api("DELETE", "policies/%2F/"+q, nil, 204, nil)
}
