package cluster

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestEveryMemberIsScrapedUnderOneName(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false)
	ports := map[*node]string{}
	for _, n := range c.nodes {
		ports[n] = freeAddress()
		n.flags = append(n.flags, "--prometheus-addr", ports[n])
	}
	leader := c.start().leader()
	shows := func(n *node, lines ...string) {
		t.Helper()
		eventually(t, n.name+" shows "+strings.Join(lines, " and "), func() bool {
			response, err := http.Get("http://" + ports[n] + "/metrics")
			check(t, err)
			defer func() { _ = response.Body.Close() }()
			body, _ := io.ReadAll(response.Body) // a failover may cut it
			for _, line := range lines {
				if !strings.Contains(string(body), "\n"+line) {
					return false
				}
			}
			return true
		})
	}
	identity := func(cluster string, n *node) string {
		return `rabbitmq_identity_info{rabbitmq_cluster="` + cluster + `",rabbitmq_node="` + n.name + `"`
	}
	ch := leader.channel()
	declare(t, ch, "q", nil)
	publish(t, ch, "q", "one")

	name := "settmq@" + c.nodes[0].name
	shows(leader, identity(name, leader), "rabbitmq_queue_messages 1\n", "rabbitmq_queues 1\n")
	followers := c.others(leader)
	for _, n := range followers {
		shows(n, identity(name, n), "rabbitmq_queue_messages 0\n", "rabbitmq_queues 0\n", "rabbitmq_unreachable_cluster_peers_count 0\n",
			"rabbitmq_disk_space_available_bytes ", "rabbitmq_disk_space_available_limit_bytes ", "rabbitmq_resident_memory_limit_bytes ",
			"settmq_cluster_serving 1\n", "settmq_cluster_member_running{", "settmq_cluster_member_lag_entries{")
		if _, body := n.get("/metrics"); !strings.Contains(body, identity(name, n)) {
			t.Errorf("the API's port of %s has %s", n.name, body)
		}
	}

	request, err := http.NewRequest(http.MethodPut, "http://guest:guest@"+leader.httpAddr+"/api/cluster-name", strings.NewReader(`{"name":"shop"}`))
	check(t, err)
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	check(t, response.Body.Close())
	for _, n := range c.nodes {
		shows(n, identity("shop", n))
	}
	leader.kill()
	for _, n := range followers {
		shows(n, identity("shop", n), "rabbitmq_unreachable_cluster_peers_count 1\n", "settmq_cluster_serving 1\n")
	}
}
