package shovel

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestShovelKeepsMessagesAndTheirOrderBothWays(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		rich := amqp.Publishing{
			ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 3, CorrelationId: "c", ReplyTo: "r",
			Expiration: "3600000", MessageId: "m", Timestamp: time.Unix(1700000000, 0), Type: "t", UserId: "guest", AppId: "a",
			Body: []byte(strings.Repeat("long ", 100_000)),
			Headers: amqp.Table{
				"bool": true, "int8": int8(-1), "byte": byte(200), "int16": int16(-2), "uint16": uint16(60000), "int32": int32(-3), "uint32": uint32(4e9),
				"int64": int64(-4), "float": float32(1.5), "double": 2.5, "decimal": amqp.Decimal{Scale: 2, Value: 314}, "text": "ü", "bytes": []byte{0xff},
				"time": time.Unix(1, 0), "void": nil, "table": amqp.Table{"empty": amqp.Table{}, "list": []any{"x", int32(1)}},
			},
		}
		far.queue("there", nil)
		far.publish("", "there", append([]amqp.Publishing{rich}, numbered(0, 300)...)...)
		near.shovel("in", object{"src-uri": far.uri(), "src-queue": "there", "dest-uri": near.local(), "dest-queue": "a", "src-prefetch-count": 40})
		near.shovel("across", object{"src-uri": near.local(), "src-queue": "a", "dest-uri": near.local(), "dest-queue": "b"})
		near.shovel("out", object{"src-uri": near.local(), "src-queue": "b", "dest-uri": far.uri(), "dest-queue": "back", "ack-mode": "on-publish"})
		near.shovel("afar", object{"src-uri": far.uri(), "src-queue": "back", "dest-uri": far.uri(), "dest-queue": "end", "ack-mode": "no-ack"})

		d := far.take("end", 1)[0]
		got := amqp.Publishing{
			Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
			CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
			Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
		}
		if !reflect.DeepEqual(got, rich) || d.Exchange != "" || d.RoutingKey != "end" {
			got.Body = nil
			t.Errorf("the message came through %q with the key %q as %+v", d.Exchange, d.RoutingKey, got)
		}
		far.expect("end", 0, 300)
		status := near.awaitShovel("in", "running", "")
		for member, want := range (object{
			"type": "dynamic", "vhost": near.vhost, "src_uri": "amqp://" + far.addr + "/" + far.vhost, "dest_uri": near.local(), "src_queue": "there",
			"dest_queue": "a", "src_protocol": "amqp091", "remaining": "unlimited", "blocked_status": "running",
		}) {
			if status[member] != want {
				t.Errorf("%s is %v, not %v", member, status[member], want)
			}
		}
	})
}

func TestShovelFromAnExchangeWithHeadersAndProperties(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		near.bind("amq.direct", "q", "a.b")
		near.shovel("s", object{
			"src-uri": far.uri(), "src-exchange": "amq.topic", "src-exchange-key": "a.*", "dest-uri": near.local(), "dest-exchange": "amq.direct",
			"add-forward-headers": true, "dest-add-timestamp-header": true, "publish-properties": object{"app_id": "shovel", "delivery_mode": 2},
		})
		near.awaitShovel("s", "running", "")
		far.publish("amq.topic", "b.b", amqp.Publishing{})
		far.publish("amq.topic", "a.b", amqp.Publishing{AppId: "mine", Type: "kept", Headers: amqp.Table{"x-shovelled": []any{amqp.Table{"earlier": true}}}})
		d := near.take("q", 1)[0]
		want := []any{amqp.Table{
			"shovelled-by": near.clusterName(), "shovel-type": "dynamic", "shovel-name": "s", "shovel-vhost": near.vhost,
			"src-uri": "amqp://" + far.addr + "/" + far.vhost, "dest-uri": near.local(),
			"src-exchange": "amq.topic", "src-exchange-key": "a.*", "dest-exchange": "amq.direct",
		}, amqp.Table{"earlier": true}}
		at, _ := d.Headers["x-shovelled-timestamp"].(int64)
		if !reflect.DeepEqual(d.Headers["x-shovelled"], want) || time.Since(time.Unix(at, 0)).Abs() > time.Hour {
			t.Errorf("the headers are %v", d.Headers)
		}
		if d.AppId != "shovel" || d.Type != "kept" || d.DeliveryMode != 2 || d.RoutingKey != "a.b" {
			t.Errorf("the message is %+v", d)
		}
	})
}

func (s *site) clusterName() string {
	var cluster struct{ Name string }
	check(s, s.api.Get(s.Context(), "cluster-name", &cluster))
	return cluster.Name
}

func TestShovelDeletesItself(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		for i, c := range []struct {
			from        *site
			after       any
			held, moved int
		}{{far, 7, 20, 7}, {near, 7, 20, 7}, {far, "queue-length", 20, 20}, {near, "queue-length", 0, 0}, {near, 0, 3, 0}} {
			source, destination, uri := fmt.Sprint("from", i), fmt.Sprint("to", i), map[*site]string{near: near.local(), far: far.uri()}[c.from]
			c.from.queue(source, nil)
			near.queue(destination, nil)
			c.from.publish("", source, numbered(0, c.held)...)
			near.shovel("s", object{
				"src-uri": uri, "src-queue": source, "src-delete-after": c.after, "prefetch-count": 5, "dest-uri": near.local(), "dest-queue": destination,
			})
			eventually(t, "the shovel's end", func() bool { return len(near.list("parameters", "shovel", near.vhost)) == 0 })
			near.expect(destination, 0, c.moved)
			c.from.awaitDepth(source, c.held-c.moved)
			c.from.expect(source, c.moved, c.held)
		}
		if !near.rabbit {
			near.shovel("s", object{"src-uri": near.local(), "src-queue": "q", "src-delete-after-duration": 0.05, "dest-uri": near.local(), "dest-queue": "r"})
			eventually(t, "the shovel's end", func() bool { return len(near.list("shovels", near.vhost)) == 0 })
		}
	})
}

func TestShovelsThatAreRefused(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		for want, change := range map[string]object{
			`no key "src-url"`:                         {"src-url": "amqp://u:hunter2@" + far.addr},
			"dest-uri is missing":                      {"dest-uri": nil},
			"src-uri must be a URI":                    {"src-uri": "http://u:hunter2@" + far.addr},
			"dest-uri must be a URI":                   {"dest-uri": []any{far.uri(), "amqp://u:hunter2@" + far.addr + "/a/b"}},
			"src-queue and src-exchange cannot":        {"src-exchange": "x"},
			"dest-queue and dest-exchange cannot":      {"dest-exchange": "x", "dest-queue": "q"},
			"one of src-queue and src-exchange":        {"src-queue": nil},
			"ack-mode must be one of":                  {"ack-mode": "never"},
			"no-ack cannot go with a number":           {"ack-mode": "no-ack", "src-delete-after": 1},
			"src-delete-after must be never":           {"src-delete-after": -1},
			"src-prefetch-count must be a whole":       {"src-prefetch-count": "ten"},
			"dest-add-forward-headers must be true":    {"dest-add-forward-headers": 1},
			`dest-publish-properties: there is no key`: {"dest-publish-properties": object{"colour": "red"}},
			`may not connect to vhost "nowhere"`:       {"src-uri": "amqp:///nowhere"},
		} {
			value := object{"src-uri": far.uri(), "src-queue": "q", "dest-uri": near.local()}
			for key, v := range change {
				value[key] = v
				if v == nil {
					delete(value, key)
				}
			}
			err := near.tryParameter("shovel", "s", value)
			if err == nil || (!near.rabbit && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2"))) {
				t.Errorf("%v: got %v, want %q", change, err, want)
			}
		}
	})
}

func TestShovelHasTheRightsOfWhoeverMadeIt(t *testing.T) {
	t.Parallel()
	s := settmq(t)
	other := s.sibling()
	local := func(from, to string) object {
		return object{"src-uri": s.local(), "src-queue": from, "dest-uri": s.local(), "dest-queue": to}
	}
	for _, tags := range []string{"management", "monitoring"} {
		if user, _ := s.as(tags, ".*"); user.tryParameter("shovel", "s", local("a", "b")) == nil {
			t.Errorf("a %s user has made a shovel", tags)
		}
	}
	maker, name := s.as("policymaker", "^(mine.*|amq.default)$")
	for _, uri := range []string{other.local(), "amqp://guest@/" + s.vhost, "amqp://guest:wrong@/" + s.vhost} {
		if maker.tryParameter("shovel", "s", object{"src-uri": uri, "src-queue": "q", "dest-uri": s.local()}) == nil {
			t.Errorf("a policymaker got into %s", uri)
		}
	}
	if maker.tryParameter("settmq-move", "m", object{"uri": s.uri()}) == nil {
		t.Error("a policymaker has started a live move")
	}

	for _, queue := range []string{"theirs", "mine"} {
		s.queue(queue, nil)
		s.publish("", queue, amqp.Publishing{UserId: "guest", Body: []byte("0")})
	}
	maker.shovel("steal", local("theirs", "mine-too"))
	s.awaitShovel("steal", "terminated", "read access to queue 'theirs'")
	maker.shovel("own", local("mine", "mine-too"))
	if d := s.expect("mine-too", 0, 1)[0]; d.UserId != "guest" {
		t.Errorf("the user_id is %q", d.UserId)
	}
	forging := local("mine-forged", "mine-too")
	forging["dest-publish-properties"] = object{"user_id": "guest"}
	s.queue("mine-forged", nil)
	s.publish("", "mine-forged", amqp.Publishing{})
	maker.shovel("forge", forging)
	s.awaitShovel("forge", "blocked", "user_id property set to 'guest'")

	// An export keeps the owner, so a copy of the broker gives no more rights.
	copied := settmq(t)
	_, err := copied.api.Import(t.Context(), "", []byte(s.text("/api/definitions")))
	check(t, err)
	copied.vhost = s.vhost
	copied.awaitShovel("steal", "terminated", "refused for user '"+name+"'")

	s.put(object{"configure": "", "write": "", "read": ""}, "permissions", s.vhost, name)
	s.awaitShovel("own", "terminated", "refused for user '"+name+"'")
	s.delete("users", name)
	s.awaitShovel("own", "terminated", "who made it, has been deleted")
	s.expect("theirs", 0, 1)
}

func TestShovelOutlastsARestartAndCanBeChangedAndRemoved(t *testing.T) {
	t.Parallel()
	s := settmq(t)
	other := s.sibling()
	value := object{"src-uri": s.local(), "src-queue": "from", "dest-uri": other.local(), "dest-queue": "to", "dest-queue-args": object{"x-queue-type": "quorum"}}
	s.shovel("s", value)
	s.awaitShovel("s", "running", "")
	s.server.Restart()
	s.ch, other.ch = nil, nil
	s.publish("", "from", numbered(0, 5)...)
	other.expect("to", 0, 5)
	other.queue("to", amqp.Table{"x-queue-type": "quorum"})
	metrics := s.text("/metrics")
	for _, want := range []string{`rabbitmq_shovel_dynamic{status="running"} 1`, `kind="shovel",name="s",upstream="",vhost="` + s.vhost + `"} 5`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}

	s.delete("shovels", "vhost", s.vhost, "s", "restart")
	s.awaitStatus("shovels", map[string]string{"state": "running", "forwarded": "0"})
	value["dest-queue"] = "next"
	s.shovel("s", value)
	s.awaitShovel("s", "running", "")
	s.publish("", "from", numbered(5, 6)...)
	other.expect("next", 5, 6)

	// RabbitMQ's shovel would drop these.
	other.delete("queues", other.vhost, "next")
	s.publish("", "from", numbered(6, 9)...)
	other.expect("next", 6, 9)

	s.delete("shovels", "vhost", s.vhost, "s")
	if n := len(s.list("shovels")) + s.inspect("from").Consumers; n != 0 || s.do(http.MethodDelete, nil, "shovels", "vhost", s.vhost, "s") == nil {
		t.Error("the shovel is still there")
	}
	other.shovel("s", value)
	other.awaitShovel("s", "running", "")
	other.delete("vhosts", other.vhost)
	eventually(t, "the shovel's end", func() bool { return s.inspect("from").Consumers == 0 })
	s.server.Restart()
	if all := s.list("parameters"); len(all) > 0 {
		t.Errorf("left over: %v", all)
	}
}

func TestAShovelDoesNotFeedItself(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		if near.rabbit {
			t.Skip("RabbitMQ's shovel goes round for ever")
		}
		near.bind("amq.fanout", "q", "")
		near.bind("amq.fanout", "other", "")
		near.publish("amq.fanout", "", numbered(0, 3)...)
		here := func(keys object) object {
			keys["src-uri"], keys["dest-uri"] = near.local(), near.local()
			return keys
		}
		for _, keys := range []object{{"src-queue": "q", "dest-queue": "q"}, {"src-queue": "q"}, {"src-queue": "q", "dest-exchange": "amq.fanout"}} {
			near.shovel("s", here(keys))
			near.awaitShovel("s", "blocked", "go round for ever")
			near.delete("shovels", "vhost", near.vhost, "s")
		}
		near.expect("other", 0, 3)

		// With a count it ends.
		near.shovel("once", here(object{"src-queue": "q", "dest-queue": "q", "src-delete-after": "queue-length"}))
		eventually(t, "the shovel's end", func() bool { return len(near.list("parameters", "shovel", near.vhost)) == 0 })
		near.expect("q", 0, 3)

		near.shovel("s", here(object{"src-exchange": "amq.fanout"}))
		near.awaitShovel("s", "running", "")
		near.publish("amq.fanout", "", numbered(3, 4)...)
		near.awaitShovel("s", "blocked", "go round for ever")
		near.expect("other", 3, 4)

		for name, keys := range map[string]object{"queue": {"src-queue": "q", "dest-queue": "q"}, "exchange": {"src-exchange": "amq.topic", "src-exchange-key": "#"}} {
			keys["src-uri"], keys["dest-uri"] = far.uri(), far.uri()
			near.shovel(name, keys)
			near.awaitShovel(name, "terminated", "go round for ever")
		}
	})
}

// Were the messages given back at each refusal, the source would drop them at its delivery limit.
func TestShovelKeepsWhatIsRefusedUntilItIsTaken(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		if near.rabbit {
			t.Skip("RabbitMQ's shovel gives them back")
		}
		for name, to := range map[string]*site{"local": near, "remote": far} {
			uri := map[*site]string{near: near.local(), far: far.uri()}[to]
			near.queue(name, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
			near.publish("", name, numbered(0, 10)...)
			to.queue("full", nil)
			to.put(object{"pattern": "full", "definition": object{"max-length": 3, "overflow": "reject-publish"}}, "policies", to.vhost, "p")
			near.shovel(name, object{"src-uri": near.local(), "src-queue": name, "dest-uri": uri, "dest-queue": "full"})
			near.awaitShovel(name, "blocked", "full")
			to.delete("policies", to.vhost, "p")
			to.expect("full", 0, 10)
			near.awaitShovel(name, "running", "")
		}

		// With no dest-exchange a message goes to the one that it came from, and that is missing there.
		near.exchange("only-here", "fanout")
		near.bind("only-here", "mixed", "")
		near.bind("amq.fanout", "mixed", "")
		far.bind("amq.fanout", "mixed", "")
		near.publish("only-here", "", numbered(0, 1)...)
		near.publish("amq.fanout", "", numbered(1, 3)...)
		near.shovel("mixed", object{"src-uri": near.local(), "src-queue": "mixed", "dest-uri": far.uri(), "reconnect-delay": 0.2})
		near.awaitShovel("mixed", "blocked", "no exchange 'only-here'")
		far.exchange("only-here", "fanout")
		eventually(t, "the rest", func() bool { return far.inspect("mixed").Messages == 2 })

		near.shovel("gone", object{"src-uri": near.local(), "src-queue": "again", "dest-uri": far.uri(), "dest-queue": "gone"})
		near.awaitShovel("gone", "running", "")
		far.delete("queues", far.vhost, "gone")
		near.publish("", "again", numbered(0, 3)...)
		far.expect("gone", 0, 3)
	})
}

// RabbitMQ hangs up on a link that waits for its destination, and counts each time against the delivery limit.
func TestABlockedShovelThatIsCutOffAgainAndAgainLosesNothing(t *testing.T) {
	pairs(t, func(t *testing.T, near, far *site) {
		if near.rabbit {
			t.Skip("RabbitMQ's shovel uses up the limit")
		}
		p := newProxy(t, far.addr)
		near.queue("full", nil)
		near.put(object{"pattern": "full", "definition": object{"max-length": 0, "overflow": "reject-publish"}}, "policies", near.vhost, "p")
		far.queue("there", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 2})
		far.publish("", "there", numbered(0, 10)...)
		near.queue("here", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
		near.publish("", "here", numbered(10, 20)...)
		near.shovel("there", object{"src-uri": far.uriAt(p.addr), "src-queue": "there", "dest-uri": near.local(), "dest-queue": "full"})
		near.shovel("here", object{"src-uri": near.local(), "src-queue": "here", "dest-uri": near.local(), "dest-queue": "full"})
		for range 4 {
			near.awaitShovel("there", "blocked", "full")
			near.awaitShovel("here", "blocked", "full")
			near.delete("shovels", "vhost", near.vhost, "here", "restart")
			before := p.accepted.Load()
			p.cut()
			eventually(t, "the next connection", func() bool { return p.accepted.Load() > before })
		}
		near.delete("policies", near.vhost, "p")
		seen := map[string]bool{}
		for _, d := range near.take("full", 21) { // one of them twice
			seen[string(d.Body)] = true
		}
		if len(seen) != 20 {
			t.Errorf("got %v", seen)
		}
	})
}
