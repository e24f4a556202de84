//go:build unix

package cluster

import (
	"net/http"
	"strings"
	"testing"
)

func TestAConsoleLoginOutlastsTheLeader(t *testing.T) {
	t.Parallel()
	eachChange(t, func(*node) {}, func(t *testing.T, _ *cluster, on *node, change func(), _ bool) {
		request := func(method, path string, cookies ...*http.Cookie) *http.Response {
			r, err := http.NewRequest(method, "http://"+on.httpAddr+path, strings.NewReader(`{"username":"guest","password":"guest"}`))
			check(t, err)
			r.Header.Set("X-Settmq-Console", "1")
			for _, c := range cookies {
				r.AddCookie(c)
			}
			response, err := http.DefaultClient.Do(r)
			check(t, err)
			check(t, response.Body.Close())
			return response
		}
		kept, ended := request(http.MethodPost, "/api/login").Cookies(), request(http.MethodPost, "/api/login").Cookies()
		request(http.MethodPost, "/api/logout", ended...)
		change()
		var status int
		eventually(t, "the API answers", func() bool {
			status = request(http.MethodGet, "/api/whoami", kept...).StatusCode
			return status != http.StatusServiceUnavailable
		})
		if other := request(http.MethodGet, "/api/whoami", ended...).StatusCode; status != http.StatusOK || other != http.StatusUnauthorized {
			t.Errorf("a login gives %d, and one that had ended %d", status, other)
		}
	})
}

func TestAnHTTPConnectionIsOfUseAfterAHandOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	leader := c.leader()
	for range 12 { // the command waits on the connection over which it has asked
		next := c.others(leader)[0]
		succeeded(t, next.name+" is the leader")(leader.clusterCommand("transfer-leader", next.name))
		leader = next
	}
}
