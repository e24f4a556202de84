package oauth

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"
	rmq "github.com/rabbitmq/rabbitmq-amqp-go-client/pkg/rabbitmqamqp"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/oauth"
	"github.com/settmq/settmq/internal/oauth/oauthtest"
)

// startNode returns a broker whose clock can be moved.
func startNode(t *testing.T, tokens node.Tokens) (site, *node.Node, *oauthtest.Issuer) {
	const free = "127.0.0.1:0"
	issuer := oauthtest.New(t)
	verifier := must(oauth.New([]oauth.Config{{Audience: oauthtest.Audience, Issuer: issuer.URL}}))
	t.Cleanup(verifier.Close)
	tokens.OAuth = verifier
	n := must(node.Start(node.Config{InMemory: true, MemoryLimit: -1, AMQPAddr: free, HTTPAddr: free, MQTTAddr: free, STOMPAddr: free, Tokens: tokens}))
	t.Cleanup(func() { check(t, n.Close()) })
	return site{t, n.Addrs()}, n, issuer
}

// client is RabbitMQ's for AMQP 1.0, which renews a token through the management link.
func (s site) client(token string) *rmq.AmqpConnection {
	conn := must(rmq.Dial(s.context(), "amqp://"+s.addrs["amqp"]+"/shop", &rmq.AmqpConnOptions{
		OAuth2Options: &rmq.OAuth2Options{Token: token}, RecoveryConfiguration: &rmq.RecoveryConfiguration{},
	}))
	s.Cleanup(func() { _ = conn.Close(s.context()) }) // the broker may have closed it
	return conn
}

func hasCode(err error, code int) bool {
	e, ok := errors.AsType[*amqp.Error](err)
	return ok && e.Code == code
}

// renew is what both brokers do with a new token.
func (s site) renew(issuer *oauthtest.Issuer) {
	narrow, wide := issuer.Token(claims{"scope": "rabbitmq.read:shop/none"}), issuer.Token(claims{"scope": all})
	conn := must(s.amqp(narrow, "shop"))
	if err := get(conn, "orders-al"); !hasCode(err, amqp.AccessRefused) {
		s.Errorf("before the renewal: %v", err)
	}
	check(s.T, conn.UpdateSecret(wide, "more"))
	check(s.T, get(conn, "orders-al"))

	for _, bad := range []string{issuer.Token(claims{"sub": "other", "scope": all}), issuer.Token(claims{"aud": "other", "scope": all}), wide[:len(wide)-8] + "AAAAAAAA"} {
		conn := must(s.amqp(narrow, "shop"))
		if conn.UpdateSecret(bad, "more") == nil {
			s.Error("a bad token is taken")
		}
	}

	client := s.client(narrow)
	check(s.T, client.RefreshToken(s.context(), wide))
	must(client.Management().DeclareQueue(s.context(), &rmq.ClassicQueueSpecification{Name: "renewed"}))
}

func TestExpiryEndsEveryProtocol(t *testing.T) {
	s, n, issuer := startNode(t, node.Tokens{})
	token := issuer.Token(claims{"scope": all + " rabbitmq.tag:administrator"})
	later := issuer.Token(claims{"scope": all, "exp": time.Now().Add(3 * time.Hour).Unix()})
	s.setUp(token)

	conn := must(s.amqp(token, "shop"))
	closed, ch := conn.NotifyClose(make(chan *amqp.Error, 1)), must(conn.Channel())
	deliveries := must(ch.Consume("orders-al", "", false, false, false, false, nil))
	check(t, ch.Publish("", "orders-al", false, false, amqp.Publishing{Body: []byte("unacknowledged")}))
	await(t, deliveries)

	receiver := must(must(must(s.amqp10(token, "shop")).NewSession(s.context(), nil)).NewReceiver(s.context(), "/queues/a.log.log", nil))
	disconnected := make(chan *paho.Disconnect, 1)
	must(s.mqtt(token, "shop", func(d *paho.Disconnect) { disconnected <- d }))
	stomp := must(s.stomp(token, "shop"))
	check(t, stomp.call("SUBSCRIBE\nid:1\ndestination:/topic/a\nreceipt:1", "RECEIPT"))

	renewed, renewed10 := must(s.amqp(token, "shop")), s.client(token)
	check(t, renewed.UpdateSecret(later, "in time"))
	check(t, renewed10.RefreshToken(s.context(), later))

	n.Advance(time.Hour)
	if e := await(t, closed); e.Code != amqp.ConnectionForced || !strings.Contains(e.Reason, "credential expired") {
		t.Errorf("AMQP 0-9-1: %v", e)
	}
	_, err := receiver.Receive(s.context(), nil)
	if e, ok := errors.AsType[*amqp10.ConnError](err); !ok || e.RemoteErr == nil || e.RemoteErr.Condition != amqp10.ErrCondUnauthorizedAccess {
		t.Errorf("AMQP 1.0: %v", err)
	}
	if d := await(t, disconnected); d.ReasonCode != 0xA0 {
		t.Errorf("MQTT: %#x", d.ReasonCode)
	}
	check(t, stomp.call("", "ERROR"))
	if got := s.rights(token); got != "" {
		t.Errorf("the expired token still allows %s", got)
	}

	if d, _, err := must(renewed.Channel()).Get("orders-al", true); string(d.Body) != "unacknowledged" {
		t.Errorf("the consumer's message has not come back: %v", err)
	}
	must(renewed10.Management().DeclareQueue(s.context(), &rmq.ClassicQueueSpecification{Name: "renewed"}))
	closed = renewed.NotifyClose(make(chan *amqp.Error, 1))
	n.Advance(2 * time.Hour)
	if e := await(t, closed); e.Code != amqp.ConnectionForced {
		t.Errorf("after the renewal: %v", e)
	}
}

func TestALargeTokenLogsIn(t *testing.T) {
	s, _, issuer := startNode(t, node.Tokens{})
	s.setUp(issuer.Token(claims{"scope": all + " rabbitmq.tag:administrator"}))
	token := issuer.Token(claims{"scope": "rabbitmq.read:shop/none rabbitmq.tag:management", "groups": strings.Repeat("g", 20<<10)})
	if got := s.rights(token); got != "shop 1.0 mqtt stomp api:app[management]" {
		t.Errorf("it allows only %s", got)
	}
}

func TestANarrowerTokenEndsConsumers(t *testing.T) {
	s, _, issuer := startNode(t, node.Tokens{})
	token := issuer.Token(claims{"scope": all + " rabbitmq.tag:administrator"})
	s.setUp(token)
	conn := must(s.amqp(token, "shop"))
	ch := must(conn.Channel())
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	must(ch.Consume("orders-al", "", false, false, false, false, nil))
	check(t, conn.UpdateSecret(issuer.Token(claims{"scope": "rabbitmq.read:shop/a.*"}), "less"))
	if e := await(t, closed); e.Code != amqp.AccessRefused {
		t.Errorf("closed with %v", e)
	}
	check(t, get(conn, "a.log.log"))

	if s.client(token).RefreshToken(s.context(), issuer.Token(claims{"sub": "other", "scope": all})) == nil {
		t.Error("AMQP 1.0 takes another user's token")
	}
}

func TestAnMQTTSessionIsHeldToEachToken(t *testing.T) {
	s, _, issuer := startNode(t, node.Tokens{})
	resume := func(scope string) (*paho.Client, error) {
		c := paho.NewClient(paho.ClientConfig{Conn: s.socket("mqtt"), PacketTimeout: patience})
		return c, errorOf(c.Connect(s.context(), &paho.Connect{
			ClientID: "c", PasswordFlag: true, Password: []byte(issuer.Token(claims{"scope": scope})),
			Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))},
		}))
	}
	c := must(resume(all))
	must(c.Subscribe(s.context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "secret", QoS: 1}}}))
	check(t, c.Disconnect(&paho.Disconnect{}))
	if errorOf(resume("rabbitmq.configure:*/* rabbitmq.write:*/* rabbitmq.read:*/*/public")) == nil {
		t.Error("a token inherits a subscription that it could not make")
	}
	must(resume(all))
}

func TestAnAdministratorsTokenGivesItsNamesakeNothing(t *testing.T) {
	s, _, issuer := startNode(t, node.Tokens{})
	bearer := "Bearer " + issuer.Token(claims{"sub": "guest", "scope": "rabbitmq.tag:administrator"})
	if status, answer := s.http(bearer, http.MethodPut, "vhosts/new", "{}"); status != http.StatusCreated {
		t.Fatal(status, answer)
	}
	if _, answer := s.http(bearer, http.MethodGet, "vhosts/new/permissions", ""); strings.TrimSpace(answer) != "[]" {
		t.Errorf("the permissions are %s", answer)
	}
}

func TestPasswordsCanBeTurnedOff(t *testing.T) {
	for _, tokens := range []node.Tokens{{HTTPTokensOnly: true}, {AuthBackends: []string{"oauth2"}}} {
		s, _, issuer := startNode(t, tokens)
		basic := func(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }
		token := issuer.Token(claims{"scope": "rabbitmq.tag:management"})
		for authorization, want := range map[string]int{basic("guest:guest"): 401, "Bearer guest": 401, "bearer " + token: 200, basic("any:" + token): 200} {
			if status, _ := s.http(authorization, http.MethodGet, "whoami", ""); status != want {
				t.Errorf("%.20s gets %d", authorization, status)
			}
		}
		if status, _ := s.http("", http.MethodPost, "login", `{"username":"guest","password":"guest"}`); status != 401 {
			t.Errorf("the console's login gets %d", status)
		}
		conn, err := amqp.Dial("amqp://guest:guest@" + s.addrs["amqp"])
		if (err == nil) != tokens.HTTPTokensOnly {
			t.Errorf("with %v, AMQP gets %v", tokens.AuthBackends, err)
		}
		if err == nil {
			check(t, conn.Close())
		}
	}
}

func TestAKeyServerThatIsDownKeepsOutOnlyNewKeys(t *testing.T) {
	t.Parallel()
	s, _, issuer := startNode(t, node.Tokens{})
	known := issuer.Token(claims{"scope": all})
	must(s.amqp(known, "/"))
	issuer.SetDown(true)
	issuer.Rotate()
	fresh := issuer.Token(claims{"scope": all})
	if errorOf(s.amqp(fresh, "/")) == nil {
		t.Error("a token is taken whose key could not be fetched")
	}
	must(s.amqp(known, "/"))
	issuer.SetDown(false)
	must(s.amqp(fresh, "/"))
}
