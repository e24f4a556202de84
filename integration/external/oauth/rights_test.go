package oauth

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/go-jose/go-jose/v4"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker"
	"github.com/settmq/settmq/internal/oauth/oauthtest"
)

type claims = oauthtest.Claims

const all = "rabbitmq.configure:*/* rabbitmq.write:*/*/* rabbitmq.read:*/*/*"

// settings is the same as the OAuth in TestRights.
const settings = `
auth_backends.1 = rabbit_auth_backend_oauth2
auth_backends.2 = internal
auth_oauth2.resource_server_id = rabbitmq
auth_oauth2.resource_server_type = broker
auth_oauth2.issuer = %s
auth_oauth2.https.cacertfile = %s
auth_oauth2.additional_scopes_key = realm_access.roles extra
auth_oauth2.preferred_username_claims.1 = user_name
auth_oauth2.preferred_username_claims.2 = sub
auth_oauth2.scope_aliases.packer = rabbitmq.read:shop/orders-* rabbitmq.tag:monitoring
auth_oauth2.resource_servers.1.id = second
auth_oauth2.resource_servers.1.scope_prefix = api://
`

func TestRights(t *testing.T) {
	issuer := oauthtest.NewTLS(t)
	issuer.UseKey(jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 2048)), KeyID: "k", Algorithm: "RS256"})
	brokers := map[string]map[string]string{}
	if *withRabbitMQ {
		conf := fmt.Sprintf(settings, issuer.URL, issuer.CAFile)
		brokers["settmq"], brokers["RabbitMQ"] = startCommand(t, conf), startRabbitMQ(t, conf)
	} else {
		const free = "127.0.0.1:0"
		b := must(broker.Start(broker.Config{InMemory: true, AMQPAddr: free, HTTPAddr: free, MQTTAddr: free, STOMPAddr: free, OAuth: []broker.OAuth{
			{
				Audience: "rabbitmq", ResourceType: "broker", Issuer: issuer.URL, CAFile: issuer.CAFile,
				ScopeClaims: []string{"realm_access.roles", "extra"}, UserClaims: []string{"user_name"},
				ScopeAliases: map[string][]string{"packer": {"rabbitmq.read:shop/orders-*", "rabbitmq.tag:monitoring"}},
			},
			{Audience: "second", Issuer: issuer.URL, CAFile: issuer.CAFile, ScopePrefix: "api://"},
		}}))
		t.Cleanup(func() { check(t, b.Close()) })
		brokers["settmq"] = b.Addrs()
	}
	cases := rightsCases(issuer)
	for name, addrs := range brokers {
		t.Run(name, func(t *testing.T) {
			site{t, addrs}.setUp(issuer.Token(claims{"sub": "root", "scope": all + " rabbitmq.tag:administrator"}))
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) {
					t.Parallel()
					if got := (site{t, addrs}).rights(c.token); got != c.want {
						t.Errorf("\n got %s\nwant %s", got, c.want)
					}
				})
			}
			t.Run("renewal", func(t *testing.T) { site{t, addrs}.renew(issuer) })
		})
	}
}

type rightsCase struct{ name, token, want string }

func rightsCases(issuer *oauthtest.Issuer) []rightsCase {
	const (
		in         = "shop 1.0 mqtt stomp"
		reads      = in + " get:orders-al 1.0:receive"
		everything = "/ " + in + " declare:orders-new declare:shop-al get:orders-al get:a.log.log publish:default publish:jobs publish:eu.al publish:us.al " +
			"bind:eu.* bind:# 1.0:receive 1.0:send mqtt:publish mqtt:subscribe stomp:send"
	)
	scope := func(scopes string) string { return issuer.Token(claims{"sub": "al", "scope": scopes}) }
	good := strings.Split(scope(all), ".")
	forged := func(key jose.JSONWebKey) string { return issuer.TokenBy(key, claims{"scope": all}) }
	return []rightsCase{
		{"everything", scope(all), everything},
		{"no scopes", scope("openid"), ""},
		{"other prefix", scope("other.read:*/* read:*/*"), ""},
		{"malformed scopes", scope("rabbitmq.read:* rabbitmq.read:*/*/*/* rabbitmq.delete:*/*"), ""},
		{"encoded vhost", scope("rabbitmq.read:%2F/*"), "/"},
		{"name pattern", scope("rabbitmq.read:sh*/orders-* rabbitmq.configure:shop/*-new"), in + " declare:orders-new get:orders-al 1.0:receive"},
		{"first match only", scope("rabbitmq.read:shop/*.log"), in},
		{"no key pattern", scope("rabbitmq.write:shop/*"), in + " publish:default publish:jobs 1.0:send stomp:send"},
		{"default exchange", scope("rabbitmq.write:shop/amq.default"), in + " publish:default"},
		{"keys to write", scope("rabbitmq.write:shop/amq.topic/eu.*"), in + " publish:eu.al mqtt:publish"},
		{
			"keys to read", scope("rabbitmq.read:shop/amq.topic/eu.* rabbitmq.write:shop/orders-* rabbitmq.write:shop/mqtt-* rabbitmq.read:shop/mqtt-* rabbitmq.configure:shop/mqtt-*"),
			in + " bind:eu.* mqtt:subscribe",
		},
		{
			"variables", scope("rabbitmq.configure:shop/{vhost}-{sub} rabbitmq.read:shop/orders-{sub} rabbitmq.write:shop/amq.topic/us.{sub}"),
			in + " declare:shop-al get:orders-al publish:us.al 1.0:receive",
		},
		{"missing variable", scope("rabbitmq.read:shop/orders-{team}"), in},
		{"tags", scope("rabbitmq.tag:management rabbitmq.tag:policymaker"), "api:al[management policymaker]"},
		{"administrator", scope("rabbitmq.tag:administrator"), "api:al[administrator] api:users"},
		{"a stored user's name", issuer.Token(claims{"user_name": "guest", "scope": []string{"rabbitmq.tag:management", "rabbitmq.read:shop/x"}}), in + " api:guest[management]"},
		{"role with an alias", issuer.Token(claims{"realm_access": claims{"roles": []string{"other", "packer"}}}), reads + " api:app[monitoring]"},
		{"scopes by server", issuer.Token(claims{"extra": claims{"rabbitmq": []string{"read:shop/orders-*"}, "other": "write:*/*"}}), reads},
		{"requesting party", issuer.Token(claims{"authorization": claims{"permissions": []claims{{"scopes": []string{"rabbitmq.read:shop/orders-*"}}}}}), reads},
		{
			"rich request", issuer.Token(claims{"authorization_details": []claims{
				{"type": "broker", "locations": []string{"cluster:rabbit*/vhost:shop/queue:orders-*", "cluster:other"}, "actions": []string{"read", "management"}},
			}}),
			reads + " api:app[management]",
		},
		{"two audiences", issuer.Token(claims{"aud": []string{"account", "rabbitmq"}, "scope": "rabbitmq.read:shop/orders-*"}), reads},
		{"second server", issuer.Token(claims{"aud": "second", "scope": "api://read:shop/orders-* " + all}), reads},
		{"both servers", issuer.Token(claims{"aud": []string{"second", "rabbitmq"}, "scope": all}), ""},
		{"other audience", issuer.Token(claims{"aud": "other", "scope": all}), ""},
		{"no audience", issuer.Token(claims{"aud": nil, "scope": all}), ""},
		{"expired", issuer.Token(claims{"exp": time.Now().Unix() - 1, "scope": all + " rabbitmq.tag:administrator"}), ""},
		{"unsigned", base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none","kid":"k"}`)) + "." + good[1] + ".", ""},
		{"other signature", good[0] + "." + good[1] + "." + strings.Split(scope("x"), ".")[2], ""},
		{"other algorithm", forged(jose.JSONWebKey{Key: must(json.Marshal(new(issuer.Key()).Public())), KeyID: "k", Algorithm: "HS256"}), ""},
	}
}

// setUp makes what rights looks at, partly as a stored user, who works beside the tokens.
func (s site) setUp(token string) {
	guest := "Basic " + base64.StdEncoding.EncodeToString([]byte("guest:guest"))
	put := func(authorization, path, body string) {
		if status, answer := s.http(authorization, http.MethodPut, path, body); status >= 300 {
			s.Fatalf("%s: %d %s", path, status, answer)
		}
	}
	put(guest, "vhosts/shop", "{}")
	put("Bearer "+token, "queues/shop/orders-al", `{"durable":true}`)
	put("Bearer "+token, "queues/shop/a.log.log", `{"durable":true}`)
	put("Bearer "+token, "exchanges/shop/jobs", `{"type":"direct"}`)
}

// rights tries everything, and names what was allowed.
func (s site) rights(token string) string {
	var allowed []string
	try := func(name string, err error) {
		if err == nil {
			allowed = append(allowed, name)
		}
	}
	// RabbitMQ waits before it refuses, so the logins go side by side.
	logins := map[string]func() error{
		"/":     func() error { return errorOf(s.amqp(token, "/")) },
		"shop":  func() error { return errorOf(s.amqp(token, "shop")) },
		"1.0":   func() error { return s.linkOf(token, "", false) },
		"mqtt":  func() error { return errorOf(s.mqtt(token, "shop", nil)) },
		"stomp": func() error { return errorOf(s.stomp(token, "shop")) },
	}
	outcomes := map[string]chan error{}
	for name, login := range logins {
		outcome := make(chan error, 1)
		outcomes[name] = outcome
		go func() { outcome <- login() }()
	}
	for _, name := range []string{"/", "shop", "1.0", "mqtt", "stomp"} {
		try(name, <-outcomes[name])
	}
	if slices.Contains(allowed, "shop") {
		s.tryChannels(token, try)
		s.tryOtherProtocols(token, try)
	}
	if status, answer := s.http("Bearer "+token, http.MethodGet, "whoami", ""); status == http.StatusOK {
		var me struct {
			Name string
			Tags []string
		}
		check(s.T, json.Unmarshal([]byte(answer), &me))
		slices.Sort(me.Tags)
		try(fmt.Sprint("api:", me.Name, me.Tags), nil)
	}
	if status, _ := s.http("Bearer "+token, http.MethodGet, "users", ""); status == http.StatusOK {
		try("api:users", nil)
	}
	return strings.Join(allowed, " ")
}

func errorOf[T any](_ T, err error) error { return err }

func get(conn *amqp.Connection, queue string) error {
	_, _, err := must(conn.Channel()).Get(queue, true)
	return err
}

func (s site) tryChannels(token string, try func(string, error)) {
	conn := must(s.amqp(token, "shop"))
	for _, name := range []string{"orders-new", "shop-al"} {
		try("declare:"+name, errorOf(must(conn.Channel()).QueueDeclare(name, true, false, false, false, nil)))
	}
	for _, name := range []string{"orders-al", "a.log.log"} {
		try("get:"+name, get(conn, name))
	}
	for _, p := range [][3]string{{"default", "", "none"}, {"jobs", "jobs", ""}, {"eu.al", "amq.topic", "eu.al"}, {"us.al", "amq.topic", "us.al"}} {
		ch := must(conn.Channel())
		check(s.T, ch.Confirm(false))
		if must(ch.PublishWithDeferredConfirm(p[1], p[2], false, false, amqp.Publishing{})).Wait() {
			try("publish:"+p[0], nil)
		}
	}
	for _, key := range []string{"eu.*", "#"} {
		try("bind:"+key, must(conn.Channel()).QueueBind("orders-al", key, "amq.topic", false, nil))
	}
}

// linkOf begins a session of AMQP 1.0, and attaches a link if there is an address.
func (s site) linkOf(token, address string, sends bool) error {
	conn, err := s.amqp10(token, "shop")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	session, err := conn.NewSession(s.context(), nil)
	switch {
	case err != nil || address == "":
	case sends:
		_, err = session.NewSender(s.context(), address, nil)
	default:
		_, err = session.NewReceiver(s.context(), address, nil)
	}
	return err
}

func (s site) tryOtherProtocols(token string, try func(string, error)) {
	try("1.0:receive", s.linkOf(token, "/queues/orders-al", false))
	try("1.0:send", s.linkOf(token, "/exchanges/jobs", true))

	mqtt := func(do func(*paho.Client) error) error {
		c := must(s.mqtt(token, "shop", nil))
		outcome := make(chan error, 1)
		go func() { outcome <- do(c) }()
		select {
		case err := <-outcome:
			return err
		case <-c.Done():
			return paho.ErrConnectionLost
		}
	}
	ctx := s.context()
	try("mqtt:publish", mqtt(func(c *paho.Client) error { return errorOf(c.Publish(ctx, &paho.Publish{Topic: "eu/al", QoS: 1})) }))
	try("mqtt:subscribe", mqtt(func(c *paho.Client) error {
		return errorOf(c.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "eu/+", QoS: 1}}}))
	}))
	try("stomp:send", must(s.stomp(token, "shop")).call("SEND\ndestination:/exchange/jobs/a\nreceipt:1", "RECEIPT"))
}
