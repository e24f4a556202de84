package management

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// The users of the walk. Those ending in -in have every right in the vhost
// "secret", and the others only in the vhost "other".
var walkers = strings.Fields(`untagged-in management management-in policymaker policymaker-in
	monitoring monitoring-in administrator administrator-in`)

// mayUse says who may use a route. It is written apart from the routes' own
// table, and a route that it does not know is for administrators.
func mayUse(line, user string) bool {
	tag, inside := strings.CutSuffix(user, "-in")
	admin, monitor := tag == "administrator", tag == "administrator" || tag == "monitoring"
	method, path, _ := strings.Cut(line, " ")
	path = strings.TrimPrefix(path, "api/")
	under := func(families ...string) bool {
		return slices.ContainsFunc(families, func(f string) bool { return path == f || strings.HasPrefix(path, f+"/") })
	}
	reads, reaches := method == "GET", inside || admin || !strings.Contains(path, "{vhost}")
	switch {
	case tag == "untagged":
		return false
	case reads && under("shovels", "federation-links", "move-links"):
		return monitor && reaches
	case under("shovels", "federation-links", "parameters/shovel", "parameters/federation-upstream", "parameters/federation-upstream-set"):
		return (admin || tag == "policymaker") && reaches
	case under("nodes", "metrics", "auth/attempts"):
		return monitor
	case under("connections/username"):
		return admin || (monitor && reads)
	case under("global-parameters"), reads && under("parameters"), under("policies/{vhost}/{name}"):
		return (admin || tag == "policymaker") && reaches
	case under("operator-policies/{vhost}/{name}", "queues/{vhost}/{queue}/actions"), !reads && under("queues/quorum"):
		return admin
	case under("history", "mqtt/retained"):
		return inside
	case under("queues", "exchanges", "bindings") && !strings.HasSuffix(path, "/explain") && (!reads || strings.HasSuffix(path, "/messages") || strings.HasSuffix(path, "/delayed") || strings.HasSuffix(path, "/half") || strings.HasSuffix(path, "/held-keys")):
		return inside // even an administrator needs permissions to change things or see messages
	case under("queues", "exchanges", "bindings", "consumers", "mqtt/sessions", "policies", "operator-policies", "vhosts/{vhost}/connections", "vhosts/{vhost}/channels"),
		under("health/checks/quorum-queues-without-elected-leaders"),
		reads && under("vhost-limits"):
		return reaches || monitor
	case under("whoami", "overview", "status", "health", "healthchecks", "aliveness-test", "unroutable", "connections", "channels", "deprecated-features", "extensions"),
		reads && (path == "vhosts" || under("cluster-name", "feature-flags", "user-limits")):
		return reaches
	}
	return admin
}

// walkBody is valid for every route that a refusal could hide behind a 400.
const walkBody = `{"durable":true,"routing_key":"k","payload":"secret","payload_encoding":"string","count":1,"ackmode":"ack_requeue_true","encoding":"auto",
	"message_id":"m","offset":0,"queue":"thing","seq":1,"key":"k"}`

func newWalk(t *testing.T) *fixture {
	f := newFixture(t, Config{Pprof: true, AdminRoutes: map[string]http.Handler{"POST /api/cluster/members/{id}": http.NotFoundHandler()}})
	var users, permissions []string
	for _, user := range walkers {
		tag, inside := strings.CutSuffix(user, "-in")
		in := "other"
		if inside {
			in = "secret"
		}
		users = append(users, fmt.Sprintf(`{"name":%q,"password":%[1]q,"tags":%q}`, user, tag))
		permissions = append(permissions, fmt.Sprintf(`{"user":%q,"vhost":%q,"configure":".*","write":".*","read":".*"}`, user, in))
	}
	f.expect(204, "guest", "POST /api/definitions", fmt.Sprintf(`{
		"vhosts": [{"name":"secret"},{"name":"other"}], "users": [%s], "permissions": [%s],
		"queues": [{"vhost":"secret","name":"thing"}], "exchanges": [{"vhost":"secret","name":"thing"}],
		"bindings": [{"vhost":"secret","source":"thing","destination":"thing","destination_type":"queue","routing_key":"thing"},
			{"vhost":"secret","source":"thing","destination":"thing","destination_type":"exchange","routing_key":"thing"}],
		"policies": [{"vhost":"secret","name":"thing","pattern":"","definition":{"max-length":9}}],
		"parameters": [{"vhost":"secret","component":"vhost-limits","name":"limits","value":{"max-queues":9}},
			{"vhost":"secret","component":"operator_policy","name":"thing","value":{"pattern":"","definition":{"max-length":9}}}]}`,
		strings.Join(users, ","), strings.Join(permissions, ",")))
	f.expect(200, "guest", "POST /api/exchanges/secret/thing/publish", walkBody) // unroutable
	return f
}

func TestNoRouteIsOpenThatShouldNotBe(t *testing.T) {
	f := newWalk(t)
	for _, rt := range f.routes {
		line := rt.method + " " + strings.Join(rt.segments, "/")
		if slices.Contains([]string{
			"POST api/login", "POST api/login/begin", "POST api/login/finish", "POST api/logout", "GET api/health/checks/live", "GET api/version", "GET api/auth",
		}, line) {
			continue
		}
		request := rt.method + " "
		for _, segment := range rt.segments {
			if segment == "{vhost}" || segment == "{in}" {
				segment = "secret"
			} else if segment[0] == '{' {
				segment = "thing"
			}
			request += "/" + segment
		}
		f.expect(401, "", request, walkBody)
		f.expect(401, "stranger", request, walkBody)
		f.expect(401, "", request, walkBody, "X-Settmq-Console", "1", "Cookie", "settmq_session=guess")
		if rt.method != "GET" {
			f.expect(403, "guest", request, walkBody, "Sec-Fetch-Site", "cross-site")
			f.expect(403, "guest", request, walkBody, "Origin", "http://other.example")
		}

		for _, user := range walkers {
			allowed := mayUse(line, user)
			if allowed && (strings.HasSuffix(line, "pprof/profile") || strings.HasSuffix(line, "pprof/trace")) {
				continue // these run for seconds
			}
			w := f.send(user, request+"?disable_stats=true&key=m&topic=t", walkBody)
			if allowed == (w.Code == 401) || w.Code == 500 {
				t.Errorf("%s as %s: got %d %.100s, and allowed is %v", line, user, w.Code, w.Body, allowed)
			}
			if (user == "management" || user == "policymaker") && strings.Contains(w.Body.String(), "secret") {
				t.Errorf("%s shows %s another vhost: %.200s", line, user, w.Body)
			}
			if rt.method == "DELETE" && w.Code == 204 {
				f = newWalk(t)
			}
		}
	}
}
