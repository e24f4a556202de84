//go:build unix

package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// selfSigned returns the files of a certificate that is its own authority, and
// serves as both the broker's and that of the client guest.
func selfSigned(t *testing.T) (certFile, keyFile string, client *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "guest"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	client = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	client.RootCAs.AppendCertsFromPEM(certPEM)
	return writeSecret(t, string(certPEM)), writeSecret(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))), client
}

func TestClientKeepsItsAddressAndCertificate(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false)
	certFile, keyFile, client := selfSigned(t)
	secure := map[*node]string{}
	for _, n := range c.nodes {
		secure[n] = freeAddress()
		n.flags = append(n.flags, "--amqps-addr", secure[n], "--tls-cert", certFile, "--tls-key", keyFile, "--tls-client-ca", certFile)
	}
	c.start()
	for _, n := range c.nodes {
		conn, err := amqp.DialTLS_ExternalAuth("amqps://"+secure[n], client.Clone())
		check(t, err)
		want := conn.LocalAddr().String() + " -> " + secure[n]
		var listed []struct {
			Name, User string
			SSL        bool
		}
		eventually(t, "it is the only connection", func() bool {
			_, body := n.get("/api/connections")
			return json.Unmarshal([]byte(body), &listed) == nil && len(listed) == 1
		})
		if got := listed[0]; got.Name != want || got.User != "guest" || !got.SSL {
			t.Errorf("through %s the leader sees %+v, want guest over TLS as %s", n.name, got, want)
		}
		check(t, conn.Close())

		status, body := n.get("/metrics")
		if status != http.StatusOK || !strings.Contains(body, "settmq_cluster_serving 1") || strings.Count(body, "settmq_cluster_member_lag_entries{") != 3 {
			t.Errorf("the metrics of %s are %d %s", n.name, status, body)
		}
		for _, login := range []string{"", "guest:wrong@", "nobody:guest@"} {
			response, err := http.Get("http://" + login + n.httpAddr + "/metrics")
			check(t, err)
			check(t, response.Body.Close())
			if response.StatusCode != http.StatusUnauthorized {
				t.Errorf("%s answers %q with %s", n.name, login, response.Status)
			}
		}
	}
}

func TestFollowersDiskAlarmBlocksPublishers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false).start()
	leader := c.leader()
	conn, err := leader.dial(0)
	check(t, err)
	defer func() { _ = conn.CloseDeadline(time.Now()) }()
	blocked := conn.NotifyBlocked(make(chan amqp.Blocking, 4))
	ch, err := conn.Channel()
	check(t, err)

	full := c.others(leader)[0]
	full.stop()
	full.flags = append(full.flags, "--disk-free-limit", "4EiB")
	full.start()
	eventually(t, "the alarm reaches the leader", func() bool {
		_, body := leader.get("/api/health/checks/alarms")
		return strings.Contains(body, full.name+" is low on disk space")
	})
	check(t, ch.Publish("", "nowhere", false, false, persistent(nil)))
	if b := <-blocked; !b.Active {
		t.Fatalf("got %+v, want the publisher blocked", b)
	}
	// A member that is down holds nobody back.
	full.kill()
	if b, open := <-blocked; b.Active || !open {
		t.Fatalf("got %+v, want the publisher unblocked", b)
	}
}

func TestClientsCannotTakeTheMembersDescriptors(t *testing.T) {
	t.Parallel()
	c := newCluster(t, false)
	for _, n := range c.nodes {
		n.descriptors = 256
	}
	leader := c.start().leader()
	ch := leader.channel()
	declare(t, ch, "q", nil)
	crowded, restarted := c.others(leader)[0], c.others(leader)[1]
	for _, n := range []*node{crowded, leader} {
		eventually(t, n.name+" has no room for a client", func() bool {
			for range n.descriptors {
				conn, err := n.dial(0)
				if err != nil {
					return true
				}
				t.Cleanup(func() { _ = conn.CloseDeadline(time.Now()) })
			}
			return false
		})
	}
	// The restarted node must connect to the full leader to make a majority.
	restarted.stop()
	joins := strings.Count(restarted.log(), "the cluster has a leader")
	restarted.start()
	eventually(t, "it is back", func() bool { return strings.Count(restarted.log(), "the cluster has a leader") > joins })
	crowded.kill()
	eventually(t, "a message is confirmed", func() bool {
		confirm, err := restarted.channel().PublishWithDeferredConfirm("", "q", false, false, persistent(nil))
		return err == nil && confirm.Wait()
	})
}
