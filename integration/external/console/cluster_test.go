package console

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"

	"github.com/settmq/settmq/broker"
)

// startCluster returns three members by name.
func (p *page) startCluster() map[string]*broker.Broker {
	secret := filepath.Join(p.TempDir(), "secret")
	must(p.T, os.WriteFile(secret, []byte("a secret that is long enough for a cluster"), 0o600))
	peers, members := map[string]string{}, map[string]*broker.Broker{}
	for _, name := range []string{"a", "b", "c"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(p.T, err)
		peers[name] = l.Addr().String()
		must(p.T, l.Close())
	}
	for name := range peers {
		b, err := broker.Start(broker.Config{
			DataDir: p.TempDir(), MemoryLimit: -1, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", NodeID: name, Peers: peers, ClusterSecretFile: secret,
		})
		must(p.T, err)
		p.Cleanup(func() { must(p.T, b.Close()) })
		members[name] = b
	}
	return members
}

// testCluster stays logged in to one member's console while that hands over the lead, and while the leader stops.
func testCluster(p *page) {
	members := p.startCluster()
	p.url = "http://" + members["a"].Addrs()["http"]
	p.do(chromedp.Navigate(p.url + "/api/health/checks/live"))
	p.until(`(fetch(location).then(r => window.serves = r.ok), window.serves)`)
	p.logIn("guest", "guest")
	p.click("nav", "Cluster")
	row := func(name string) string { return fmt.Sprintf("tr[data-key^='%s,']", name) }
	p.count("tbody tr", 3)
	p.count("tbody button", 2)
	p.look("cluster")

	leader, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](`document.querySelector('tbody tr:not(:has(button)) td').textContent`))
	must(p.T, err)
	next := map[bool]string{true: "c", false: "b"}[leader == "b"]
	p.click(row(next), "Make leader")
	p.click("dialog", "Hand over")
	p.sees(row(next), "runningleader")

	must(p.T, members[next].Close())
	p.sees(row(next), "down")
	p.sees("main", "2 of 3 voting members are running", "runningleader")
	p.count(".stale, .banners *", 0)
	p.look("cluster-short")
}
