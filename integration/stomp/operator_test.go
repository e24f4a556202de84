package stomp

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// api makes a request as guest, and returns the answer.
func (e *env) api(method, path, body string) string {
	e.Helper()
	r, err := http.NewRequestWithContext(e.Context(), method, e.server.HTTPURL()+path, strings.NewReader(body))
	e.must(err)
	r.SetBasicAuth("guest", "guest")
	r.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(r)
	e.must(err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		e.Fatalf("%s %s: %s, %s, %v", method, path, response.Status, answer, err)
	}
	return strings.TrimSpace(string(answer))
}

func (e *env) addUser(name, password, names string) {
	e.Helper()
	e.api("PUT", "/api/users/"+name, `{"tags":"","password":`+strconv.Quote(password)+`}`)
	e.permit(name, names)
}

func (e *env) permit(user, names string) {
	e.Helper()
	e.api("PUT", "/api/permissions/%2F/"+user, strings.ReplaceAll(`{"configure":"?","write":"?","read":"?"}`, "?", names))
}

func (e *env) contains(text string, parts ...string) {
	e.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			e.Fatalf("no %s in %.3000s", part, text)
		}
	}
}

func TestPermissionsHoldWhenAClientAsksAndAfterwards(t *testing.T) {
	ours(t, "needs the HTTP API")
	e := start(t)
	e.addUser("ann", "secret", "^(mine|stomp-subscription-.*|amq[.]topic)$")
	e.api("PUT", "/api/topic-permissions/%2F/ann", `{"exchange":"amq.topic","write":"^ann$","read":"^ann$"}`)
	connect := func() *client { return e.connect("login:ann", "passcode:secret") }
	for _, frame := range []string{
		encode("SUBSCRIBE", "", "destination:/queue/theirs"), encode("SEND", "", "destination:/queue/mine"),
		encode("SUBSCRIBE", "", "destination:/topic/bob"), encode("SEND", "", "destination:/topic/bob"),
		encode("SEND", "", "destination:/topic/ann", "reply-to:/temp-queue/x"),
	} {
		c := connect()
		c.raw(frame)
		c.refused("access_refused")
		c.closed()
	}
	e.equal("the queues", e.api("GET", "/api/queues?columns=name", ""), `[{"name":"mine"}]`)
	c := connect()
	c.subscribe("0", "/topic/ann")
	c.send("/topic/ann", "allowed")
	c.receive("allowed")
	e.permit("ann", "^$")
	c.refused("access_refused")
}

func TestOperatorsSeeAndCloseConnections(t *testing.T) {
	ours(t, "needs the HTTP API")
	eachTransport(t, func(e *env) {
		protocol, c := "STOMP 1.1", e.connect("accept-version:1.1")
		if e.web {
			protocol = "Web " + protocol
		}
		c.subscribe("s", "q", "ack:client", "prefetch-count:7")
		e.contains(e.api("GET", "/api/connections", ""), `"protocol":"`+protocol+`"`, `"user":"guest"`, `"channels":1`)
		e.contains(e.api("GET", "/api/consumers", ""), `"consumer_tag":"T_s"`, `"prefetch_count":7`)
		e.contains(e.api("GET", "/api/overview", ""), `"protocol":"stomp"`, `"protocol":"http/web-stomp"`)
		e.contains(e.api("GET", "/metrics", ""), `settmq_connections{protocol="`+protocol+`"} 1`)
		e.api("GET", "/api/health/checks/protocol-listener/stomp,web-stomp", "")
		e.api("DELETE", "/api/connections/username/guest", "")
		c.refused("connection_forced")
		c.closed()
	})
}

func TestTheLimitOnConnectionsHolds(t *testing.T) {
	ours(t, "needs the HTTP API")
	e := start(t)
	e.api("PUT", "/api/vhost-limits/%2F/max-connections", `{"value":1}`)
	e.connect()
	c := e.dial()
	c.write("CONNECT", "")
	e.contains(c.refused("Bad CONNECT").body, "limit")
}
