package mqtt_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/vhost"
)

func TestABadPacketEndsItsConnectionWithTheReason(t *testing.T) {
	s := start(t, func(c *node.Config) { c.MaxMessageSize = 1 << 20 })
	publish := func(topic string, ps packet.Properties) string {
		return string((&packet.Publish{Topic: topic, Properties: ps}).Append(nil, packet.V5))
	}
	for name, c := range map[string]struct {
		bytes string
		code  packet.Code
	}{
		"an announced size past the limit": {"\x30\xff\xff\xff\x7f", packet.TooLarge},
		"a length of five bytes":           {"\x30\xff\xff\xff\xff\x01", packet.Malformed},
		"QoS 3":                            {"\x36\x06\x00\x01t\x00\x01\x00", packet.Malformed},
		"packet identifier 0":              {"\x32\x06\x00\x01t\x00\x00\x00", packet.ProtocolError},
		"a topic past the packet's end":    {"\x30\x03\x00\x09t", packet.Malformed},
		"a topic that is not UTF-8":        {publish("\xff", nil), packet.Malformed},
		"a topic with a NUL":               {publish("a\x00", nil), packet.Malformed},
		"a wildcard in a topic":            {publish("a/+", nil), packet.BadTopic},
		"no topic":                         {publish("", nil), packet.BadTopic},
		"alias 0":                          {publish("t", number(packet.TopicAlias, 0)), packet.BadAlias},
		"alias 17":                         {publish("t", number(packet.TopicAlias, 17)), packet.BadAlias},
		"an alias that was never set":      {publish("", number(packet.TopicAlias, 1)), packet.ProtocolError},
		"a property given twice":           {publish("t", number(packet.MessageExpiry, 1).WithNumber(packet.MessageExpiry, 1)), packet.ProtocolError},
		"a subscription identifier":        {publish("t", number(packet.SubscriptionID, 1)), packet.ProtocolError},
		"a wildcard in the response topic": {publish("t", packet.Properties{}.WithValue(packet.ResponseTopic, "#")), packet.ProtocolError},
		"SUBSCRIBE without its flag":       {"\x80\x07\x00\x01\x00\x00\x01t\x00", packet.Malformed},
		"SUBSCRIBE without a filter":       {"\x82\x03\x00\x01\x00", packet.ProtocolError},
		"No Local on a share":              {"\x82\x10\x00\x01\x00\x00\x0a$share/g/t\x04", packet.ProtocolError},
		"a second CONNECT":                 {string((&packet.Connect{Version: packet.V5}).Append(nil)), packet.ProtocolError},
		"AUTH":                             {"\xf0\x00", packet.ProtocolError},
		"a session expiry raised from 0":   {"\xe0\x07\x00\x05\x11\x00\x00\x00\x01", packet.ProtocolError},
	} {
		t.Log(name)
		client := s.clean()
		client.Write([]byte(c.bytes))
		s.closedWith(client, c.code)
	}
	bad := []packet.Subscription{to("a/#/b", 0), to("a+", 0), to("", 0), to("$share/g", 0), to("$share/+/t", 0), to(strings.Repeat("/", 200), 0)}
	equal(t, "the SUBACK", s.clean().Subscribe(append(bad, to("t", 1))...), append(bytes.Repeat([]byte{byte(packet.BadFilter)}, len(bad)), 1))
}

func TestRefusedConnections(t *testing.T) {
	s := start(t)
	s.addVHost("v")
	for name, c := range map[string]struct {
		connect packet.Connect
		code    packet.Code
	}{
		"a wrong password":           {packet.Connect{User: "guest", Password: "x"}, packet.BadCredentials},
		"the same in 3.1.1":          {packet.Connect{Version: packet.V311, ClientID: "c", User: "guest", Password: "x"}, 4},
		"a name with no password":    {packet.Connect{User: "guest"}, packet.BadCredentials},
		"another's vhost":            {packet.Connect{User: "v:guest", Password: "guest"}, packet.NotAuthorized},
		"a kept session with no id":  {packet.Connect{Version: packet.V311}, 2},
		"a later version":            {packet.Connect{Version: 6}, 1},
		"an authentication method":   {packet.Connect{Properties: packet.Properties{}.WithValue(packet.AuthMethod, "SCRAM-SHA-1")}, packet.BadAuthMethod},
		"a will with a wildcard":     {packet.Connect{Will: new(msg("#", 0, ""))}, packet.BadTopic},
		"a Receive Maximum of 0":     {packet.Connect{Properties: number(packet.ReceiveMaximum, 0)}, packet.ProtocolError},
		"a CONNECT of more than 64K": {packet.Connect{ClientID: strings.Repeat("x", packet.MaxString)}, packet.TooLarge},
	} {
		client := s.try(c.connect)
		equal(t, name, client.Code, c.code)
		equal(t, "what follows "+name, client.Rest(), nil)
	}
	for _, first := range []string{"\xc0\x00", "GET / HTTP/1.1\r\n\r\n", "AMQP\x00\x00\x09\x01", "\x10\x08\x00\x02hj\x04\x02\x00\x00"} {
		c := s.dial()
		c.Write([]byte(first))
		equal(t, "the answer to "+first, c.Rest(), nil)
	}
}

func TestLongPacketsAmongShortOnes(t *testing.T) {
	s := start(t)
	sub, pub := s.clean(to("t", 0)), s.clean()
	sizes := []int{1, 32<<10 - 8, 32 << 10, 2, 300 << 10, 3 << 20, 0, 256 << 10}
	var packets []byte
	for i, size := range sizes {
		packets = new(msg("t", 0, strings.Repeat(string(rune('a'+i)), size))).Append(packets, packet.V5)
	}
	for piece := range slices.Chunk(packets, 10_007) {
		pub.Write(piece)
	}
	for i, size := range sizes {
		equal(t, "the payload is whole", string(sub.Receive().Payload) == strings.Repeat(string(rune('a'+i)), size), true)
	}
}

func TestAnAlarmHoldsPublishesBackAndLosesNothing(t *testing.T) {
	s := start(t)
	s.clean().Publish(retained("r", 1, "retained"))
	sub := s.clean(to("t", 1))
	pub := s.connect(packet.Connect{ClientID: "pub", Will: new(msg("t", 1, "withdrawn"))})
	lost := s.connect(packet.Connect{ClientID: "lost", Will: new(retained("will", 1, "late"))})
	s.Registry().SetAlarm("disk", "low on disk space")

	pub.Send(packet.Publish{Topic: "t", QoS: 1, ID: 1, Payload: []byte("1")})
	pub.Ping()
	sub.Ping()
	large := strings.Repeat("x", 40<<10)
	pub.Send(msg("t", 0, large))
	pub.Write(packet.AppendEmpty(nil, packet.TypeDisconnect))
	lost.Cut()
	late := s.clean(to("r", 1), to("will", 1))
	late.Ping()

	s.Registry().SetAlarm("disk", "")
	pub.ExpectAck(packet.TypePuback, 1)
	s.expect(sub, "t=1 q1", "t="+large+" q0")
	got := []string{string(late.Receive().Payload), string(late.Receive().Payload)}
	slices.Sort(got)
	equal(t, "what waited for room", got, []string{"late", "retained"})
	pub.Rest()
	sub.Ping()
}

func TestAFullQueueRefuses(t *testing.T) {
	s := start(t)
	ch := s.channel()
	_, err := ch.QueueDeclare("full", true, false, false, false, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	check(t, err)
	check(t, ch.QueueBind("full", "t", "amq.topic", false, nil))
	c := s.clean()
	for _, want := range []packet.Code{packet.Success, packet.Refused} {
		equal(t, "the PUBREC", c.Publish(msg("t", 2, "")), want)
	}
	old := s.connect(packet.Connect{Version: packet.V311, CleanStart: true})
	old.Send(packet.Publish{Topic: "t", QoS: 1, ID: 9})
	old.Publish(msg("other", 1, "")) // the first answer that it gets
	_, err = ch.QueuePurge("full", false)
	check(t, err)
	c.Publish(msg("t", 2, ""))
	equal(t, "the messages after the identifier is used again", s.stats("full").Ready, 1)
}

func TestASlowAcknowledgementClosesNothing(t *testing.T) {
	s := start(t)
	c := s.clean(to("t", 1))
	s.clean().Publish(msg("t", 1, "x"))
	c.Receive()
	s.Advance(time.Hour)
	c.Ping()
}

func TestPermissions(t *testing.T) {
	s := start(t)
	s.addUser("u", "/", "^mqtt-subscription-", `^{client_id}\.[^.]*$`)
	c := s.connect(as("u", packet.Connect{ClientID: "me", Will: new(msg("you/x", 0, ""))}))
	long := "me/" + strings.Repeat("x", 300)
	no := byte(packet.NotAuthorized)
	equal(t, "the SUBACK", c.Subscribe(to("me/+", 0), to("you/+", 0), to("#", 0), to(long+"/x", 0), to("$share/g/you/x", 0)), []byte{0, no, no, no, no})
	equal(t, "the SUBACK for an identifier that is a wildcard", s.connect(as("u", packet.Connect{ClientID: "*"})).Subscribe(to("+/x", 0)), []byte{no})

	watcher := s.clean(to("#", 0))
	c.Send(msg(long, 0, "allowed"))
	c.Send(msg(long+"/x", 0, "allowed only by its first 255 bytes"))
	s.closedWith(c, packet.NotAuthorized)
	s.expect(watcher, long+"=allowed q0")
	watcher.Ping() // nor was the will published
}

func TestASessionIsNotTakenByAUserWhoCouldNotHaveMadeIt(t *testing.T) {
	s := start(t)
	s.addUser("narrow", "/", "^mqtt-subscription-", `^public\.`)
	s.addUser("stranger", "/", "^other$", ".*")
	owner := s.connect(kept("c"))
	owner.Subscribe(to("secret/#", 1))
	equal(t, "resuming without the right to the topic", s.try(as("narrow", kept("c"))).Code, packet.NotAuthorized)
	equal(t, "ending it without the right to its queue", s.try(as("stranger", packet.Connect{ClientID: "c", CleanStart: true})).Code, packet.NotAuthorized)
	owner.Ping()
}

func TestAFilterInABindingDoesNotGetPastItsKey(t *testing.T) {
	s := start(t)
	ch := s.channel()
	_, err := ch.QueueDeclare("spy", false, false, false, false, nil)
	check(t, err)
	check(t, ch.QueueBind("spy", "public", "amq.topic", false, amqp.Table{"x-mqtt-filter": "#"}))
	equal(t, "the PUBACK", s.clean().Publish(msg("secret", 1, "")), packet.NoSubscribers)
}

func TestALostPermissionEndsTheConnection(t *testing.T) {
	s := start(t)
	s.addUser("u", "/", ".*", ".*")
	c := s.connect(as("u", kept("c")))
	c.Subscribe(to("t", 1))
	s.addUser("u", "/", "^other$", ".*")
	s.closedWith(c, packet.NotAuthorized)
}

func TestAPortChoosesTheVHost(t *testing.T) {
	s := start(t)
	_, port, _ := strings.Cut(s.address, ":")
	s.addVHost("v")
	_, err := s.Registry().PutParameter(vhost.Parameter{Name: "mqtt_port_to_vhost_mapping", Value: []byte(`{"` + port + `":"v"}`)})
	check(t, err)
	s.addUser("u", "v", ".*", ".*")
	s.connect(as("u", kept("c")))
	equal(t, "the vhost", s.Registry().Connections()[0].VHost, "v")
}

func TestOperatorsSeeAndCloseAConnection(t *testing.T) {
	s := start(t)
	c := s.connect(packet.Connect{ClientID: "meter-7", KeepAlive: 600})
	u := s.HTTPURL().JoinPath("api/connections")
	request, err := http.NewRequest(http.MethodGet, u.String(), nil)
	check(t, err)
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer func() { _ = response.Body.Close() }()
	type listed struct {
		Protocol, User string
		Timeout        int
		Properties     map[string]string `json:"client_properties"`
	}
	var got []listed
	check(t, json.NewDecoder(response.Body).Decode(&got))
	equal(t, "the list", got, []listed{{"MQTT 5-0", "guest", 600, map[string]string{"client_id": "meter-7"}}})
	equal(t, "the logins", s.Broker().Logins.Read()["mqtt"].Succeeded, 1)
	check(t, s.Restart())
	s.closedWith(c, packet.ShuttingDown)
}

// FuzzConnection has a client send anything after its CONNECT. The broker has to let go of all
// that it held for it.
func FuzzConnection(f *testing.F) {
	subscribe := packet.Subscribe{Type: packet.TypeSubscribe, ID: 1, Subscriptions: []packet.Subscription{to("#", 2), to("$share/g/t", 1), to("t", 0)}}
	unsubscribe := subscribe
	unsubscribe.Type = packet.TypeUnsubscribe
	m := withUser(packet.Publish{Topic: "t", QoS: 2, ID: 1, Retain: true, Properties: number(packet.TopicAlias, 1).WithNumber(packet.MessageExpiry, 1)}, "k", "v")
	for _, v := range []packet.Version{packet.V311, packet.V5} {
		b := m.Append(subscribe.Append(nil, v), v)
		for _, t := range []packet.Type{packet.TypePubrel, packet.TypePubrec, packet.TypePubcomp, packet.TypePuback} {
			b = packet.Ack{Type: t, ID: 2}.Append(b, v)
		}
		f.Add(v == packet.V5, true, packet.AppendEmpty(unsubscribe.Append(b, v), packet.TypeDisconnect))
	}
	s := start(f)
	f.Fuzz(func(t *testing.T, five, resume bool, packets []byte) {
		s := &site{Node: s.Node, t: t, address: s.address}
		connect := kept("c")
		connect.CleanStart, connect.Will = !resume, new(msg("t", 1, "will"))
		if !five {
			connect.Version = packet.V311
		}
		c := s.connect(connect)
		_, _ = c.Socket.Write(packets) // the broker may have hung up
		c.Cut()
		s.connect(packet.Connect{ClientID: "c", CleanStart: true}).Disconnect()
		equal(t, "the queues", s.queues(), nil)
	})
}
