package management

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestBindingKeysInPaths(t *testing.T) {
	e := newEnv(t)
	e.declare("q", nil)
	e.expect(201, "PUT", "exchanges/{v}/x", `{"type":"topic"}`)
	for _, ends := range []string{"bindings/{v}/e/amq.topic/q/q", "bindings/{v}/e/amq.topic/e/x"} {
		for _, c := range []struct {
			key       string
			spellings []string // beside its properties key, escaped
		}{
			{"a.#", []string{"a.%23"}}, {"*.b", []string{"*.b", "%2A.b"}}, {"a b", []string{"a%20b", "a+b"}}, {"a+b", nil},
			{"a/b", []string{"a%2Fb"}}, {"ä", []string{"%C3%A4"}}, {"100%", []string{"100%25"}}, {"%41", nil}, {"a~b", nil}, {"", []string{"%7E"}},
		} {
			for _, spelling := range append(c.spellings, "") {
				e.expect(201, "POST", ends, object{"routing_key": c.key})
				if spelling == "" {
					spelling = url.PathEscape(decode[[]object](e.expect(200, "GET", ends, nil))[0]["properties_key"].(string))
				}
				e.equal(decode[object](e.expect(200, "GET", ends+"/"+spelling, nil))["routing_key"], c.key)
				e.expect(204, "DELETE", ends+"/"+spelling, nil)
				e.expect(404, "GET", ends+"/"+spelling, nil)
				e.sameJSON(e.expect(200, "GET", ends, nil), `[]`)
			}
		}

		e.expect(201, "POST", ends, `{"routing_key":"a.#","arguments":{"a":1}}`)
		key := decode[[]object](e.expect(200, "GET", ends, nil))[0]["properties_key"].(string)
		e.expect(404, "DELETE", ends+"/a.%23", nil)
		e.expect(204, "DELETE", ends+"/"+key, nil)
	}
}

// field returns how to read one dotted path of an answer.
func (e *env) field(path, name string) func() any {
	return func() any {
		v := decode[any](e.expect(200, "GET", path, nil))
		for step := range strings.SplitSeq(name, ".") {
			o, _ := v.(object)
			v = o[step]
		}
		return v
	}
}

func TestQueueFieldsFollowTheQueue(t *testing.T) {
	e := newEnv(t)
	e.declare("backlog", object{"x-max-priority": 2})
	e.declare("single", object{"x-single-active-consumer": true})
	e.declare("own", nil)
	ch := e.channel()
	stamped := func(seconds int64, priority uint8) {
		e.equal(send(ch, "", "backlog", amqp.Publishing{Timestamp: time.Unix(seconds, 0), Priority: priority, DeliveryMode: amqp.Persistent}), true)
	}
	head := e.field("queues/{v}/backlog", "head_message_timestamp")
	stamped(1000, 0)
	stamped(2000, 0)
	must(ch.Consume("single", "first", false, false, false, false, nil))
	must(ch.Consume("single", "second", false, false, false, false, nil))
	must(ch.Consume("own", "owner", false, true, false, false, nil))
	e.eventually(1000.0, head)
	e.eventually(2.0, e.field("queues/{v}/backlog", "messages_persistent"))
	e.eventually("first", e.field("queues/{v}/single", "single_active_consumer_tag"))
	e.eventually("owner", e.field("queues/{v}/own", "exclusive_consumer_tag"))

	_, _, err := ch.Get("backlog", true)
	e.ok(err)
	e.ok(ch.Cancel("first", false))
	e.eventually(2000.0, head)
	e.eventually("second", e.field("queues/{v}/single", "single_active_consumer_tag"))

	used := time.Now()
	stamped(500, 2)
	e.eventually(500.0, head)
	e.eventually(true, func() any {
		text, _ := e.field("queues/{v}/backlog", "idle_since")().(string)
		since, err := time.Parse(time.RFC3339, text)
		return err == nil && since.After(used.Add(-time.Second)) && since.Before(time.Now())
	})
}

func TestChannelCountsAndRates(t *testing.T) {
	e := newEnv(t)
	e.declare("q", nil)
	connection := must(e.tryDial(""))
	ch := must(connection.Channel())
	e.ok(ch.Confirm(false))
	path := "channels/" + url.PathEscape(connection.LocalAddr().String()+" -> "+connection.RemoteAddr().String()+" (1)")
	published := 0.0
	e.eventually(true, func() any {
		e.equal(send(ch, "", "q", text("a")), true)
		published++
		status, _ := e.call("GET", path, nil)
		if status != 200 {
			return false
		}
		rate, _ := e.field(path, "message_stats.publish_details.rate")().(float64)
		return rate > 0
	})
	_, _, err := ch.Get("q", true)
	e.ok(err)
	e.eventually(published, e.field(path, "message_stats.publish"))
	e.eventually(published, e.field(path, "message_stats.confirm"))
	e.eventually(1.0, e.field(path, "message_stats.get_no_ack"))
}

func TestNodeFields(t *testing.T) {
	e := newEnv(t)
	overview := must(e.api.Overview())
	e.equal(fmt.Sprint(overview.Contexts[0].Port), must(url.Parse(e.http)).Port())
	node := decode[object](e.expect(200, "GET", "nodes/"+overview.Node, nil))
	e.equal([]any{node["being_drained"], node["rates_mode"]}, []any{false, "basic"})
	e.equal(node["proc_used"].(float64) > 0 && node["proc_used"].(float64) < node["proc_total"].(float64), true)
	e.sameJSON(e.expect(200, "GET", "healthchecks/node", nil), `{"status":"ok"}`)

	user := e.newUser("management")
	hash := decode[object](e.expect(200, "GET", "auth/hash_password/other", nil))["ok"]
	e.expect(204, "PUT", "users/"+user.user, object{"password_hash": hash, "tags": "management"})
	e.as(user.user, "other").expect(200, "GET", "whoami", nil)
}
