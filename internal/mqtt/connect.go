package mqtt

import (
	"bytes"
	"cmp"
	"errors"
	"hash/fnv"
	"math"
	"net"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/session"
)

const (
	// maxConnectBytes is the size of the largest CONNECT, as in RabbitMQ.
	maxConnectBytes = 64 << 10
	// maxAliases is how many topic aliases there are in each direction, as in RabbitMQ.
	maxAliases = 16
	// receiveMaximum is how many unacknowledged messages a client of MQTT 5 is told it may send.
	receiveMaximum = 1024
	// maxInFlight is how many a client is sent, unless it asks for fewer.
	maxInFlight = 512
)

// The global parameters that choose a vhost, as in RabbitMQ.
const (
	vhostByPort        = "mqtt_port_to_vhost_mapping"
	vhostByCertificate = "mqtt_default_vhosts"
)

// login is what the CONNECT has settled.
type login struct {
	version   packet.Version
	publisher uint64 // see topic.Header
	mechanism string
	keepAlive time.Duration
	queues    [2]string
	// maxIn is the largest packet that the broker takes, and maxOut the largest that the client does.
	maxIn, maxOut int
	window        int
	aliasesOut    int
	accepted      bool // the CONNACK has said so
}

var protocolNames = map[packet.Version]string{packet.V31: "MQTT 3-1", packet.V311: "MQTT 3-1-1", packet.V5: "MQTT 5-0"}

func (c *client) DescribeLogin(d *session.Description) {
	d.Protocol, d.Mechanism, d.Heartbeat, d.FrameMax = protocolNames[c.version], c.mechanism, c.keepAlive, c.maxIn
	d.Properties = field.Table{{Name: "client_id", Value: field.String(c.ClientID)}}
}

func (c *client) Handshake() error {
	connect, err := c.readConnect()
	if err == nil {
		err = c.negotiate(&connect)
	}
	if err == nil {
		err = c.logIn(&connect)
	}
	if err != nil {
		return err
	}
	present, err := c.attach(&connect)
	if err != nil {
		return err
	}
	c.accept(&connect, present)
	c.StartHeartbeat(0, c.keepAlive*3/2)
	return nil
}

// readConnect returns a packet that is valid until the next read.
func (c *client) readConnect() (packet.Connect, error) {
	for {
		unread := c.In.Unread()
		h, err := packet.ParseHeader(unread)
		if err == nil && h.Size > 0 {
			c.version = packet.PeekVersion(unread[h.Start:min(h.Size, len(unread))])
			err = h.CheckFlags(c.version)
		}
		switch {
		case err != nil:
			return packet.Connect{}, err
		case len(unread) > 0 && packet.Type(unread[0]>>4) != packet.TypeConnect:
			return packet.Connect{}, packet.ProtocolError.Errorf("the client begins with %.8q, which is no CONNECT", unread)
		case h.Size == 0:
		case h.Size > maxConnectBytes:
			return packet.Connect{}, packet.TooLarge.Errorf("CONNECT has %d bytes, and the limit is %d", h.Size, maxConnectBytes)
		case h.Size <= len(unread):
			c.In.Consume(h.Size)
			return packet.ParseConnect(unread[h.Start:h.Size])
		}
		if err := c.Fill(); err != nil {
			return packet.Connect{}, err
		}
	}
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

func (c *client) negotiate(connect *packet.Connect) error {
	ps := connect.Properties
	c.maxIn = int(min(max(c.Broker.MaxMessageSize(), maxConnectBytes), packet.MaxLength))
	c.maxOut = int(min(ps.Number(packet.MaximumPacketSize, math.MaxUint32), packet.MaxLength))
	c.window = int(min(ps.Number(packet.ReceiveMaximum, maxInFlight), maxInFlight))
	c.aliasesOut = int(min(ps.Number(packet.TopicAliasMaximum, 0), maxAliases))
	c.keepAlive = seconds(uint32(connect.KeepAlive))
	c.expiry = min(seconds(ps.Number(packet.SessionExpiry, 0)), c.config.MaxSessionExpiry)
	if c.version != packet.V5 && !connect.CleanStart {
		c.expiry = c.config.MaxSessionExpiry
	}

	if method, ok := ps.Get(packet.AuthMethod); ok {
		return packet.BadAuthMethod.Errorf("the authentication method %.100q is not supported; give a user name and a password", method.Value)
	}
	if connect.ClientID == "" && c.version != packet.V5 && !connect.CleanStart {
		return packet.BadClientID.Errorf("a session that is kept needs a client identifier")
	}
	c.ClientID = strings.Clone(connect.ClientID)
	if c.ClientID == "" {
		c.ClientID = session.NewClientID()
	}
	c.queues = session.MQTTQueues(c.ClientID)
	if c.version == packet.V5 {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(c.ClientID)) // it never fails
		c.publisher = hash.Sum64()
	}
	if connect.Will != nil {
		return checkPublish(connect.Will)
	}
	return nil
}

func (c *client) logIn(connect *packet.Connect) error {
	credentials := session.Credentials{Protocol: "mqtt", User: connect.User, Password: connect.Password}
	vhost := ""
	c.mechanism = "PLAIN"
	switch colon, certificate := strings.LastIndexByte(connect.User, ':'), c.Certificate(); {
	case colon >= 0:
		vhost, credentials.User = strings.Clone(connect.User[:colon]), connect.User[colon+1:]
	case connect.User != "" || connect.Password != "":
	case certificate != nil && c.Broker.Offers("EXTERNAL"):
		c.mechanism, credentials.Certificate = "EXTERNAL", certificate
		vhost = c.Broker.MappedVHost(vhostByCertificate, auth.DistinguishedName(certificate.RawSubject))
	case !c.Broker.Offers("ANONYMOUS"):
		return packet.BadCredentials.Errorf("a user name and a password are needed")
	default:
		c.mechanism, credentials.User, credentials.Password = "ANONYMOUS", auth.Guest, auth.Guest
	}
	if _, port, err := net.SplitHostPort(c.Socket.LocalAddr().String()); err == nil && vhost == "" {
		vhost = c.Broker.MappedVHost(vhostByPort, port)
	}
	vhost = cmp.Or(vhost, c.config.VHost)

	name, user, err := c.Login(credentials)
	if err != nil {
		c.Log(zerolog.WarnLevel).Str("user", name).Err(err).Msg("login refused")
		code := packet.BadCredentials
		if errors.Is(err, session.ErrRemoteGuest) || errors.Is(err, session.ErrLoopbackUser) || errors.Is(err, session.ErrForeignPage) {
			code = packet.NotAuthorized
		}
		return code.Errorf("the login was refused; for details see the broker's log")
	}
	if !c.Broker.HasVHost(vhost) {
		return packet.BadCredentials.Errorf("vhost %.255s not found", vhost) // RabbitMQ's code
	}
	if err := user.CheckVHost(vhost); err != nil {
		return withCode(packet.NotAuthorized, err)
	}
	return withCode(packet.QuotaExceeded, c.Open(user, vhost))
}

// attach takes the client's session, and starts the consumers that it had.
func (c *client) attach(connect *packet.Connect) (present bool, err error) {
	ch, err := c.Session.OpenChannel(1)
	if err != nil {
		return false, withCode(packet.QuotaExceeded, err)
	}
	ch.SetSharedPrefetch(c.window)
	asked := session.MQTTClient{ID: c.ClientID, CleanStart: connect.CleanStart, Expiry: c.expiry, Bytes: int64(len(c.ClientID)), Yield: c.yield}
	asked.ExactlyOnce = c.exactlyOnce
	if w := connect.Will; w != nil {
		asked.Bytes += int64(w.Size(c.version))
	}
	if c.mqtt, present, err = ch.AttachMQTT(asked); err != nil {
		return false, err
	}
	if !present {
		return false, c.Session.Sync()
	}
	c.resumeFlights()
	if err := c.resumeSubscriptions(); err != nil {
		return false, err
	}
	return true, c.Session.AwaitCommit()
}

var errTakenOver = packet.TakenOver.Errorf("another connection has taken over the client identifier")

// yield lets the connection act on what it has been sent first. A client that reconnects at
// once may well have left messages there, and a DISCONNECT that withdraws its will.
func (c *client) yield() {
	c.CatchUp()
	c.Close(errTakenOver)
}

// accept sends the CONNACK. From then on the will counts, and deliveries go out.
func (c *client) accept(connect *packet.Connect, present bool) {
	if w := connect.Will; w != nil {
		w.Topic, w.Properties, w.Payload = strings.Clone(w.Topic), bytes.Clone(w.Properties), bytes.Clone(w.Payload)
		c.will = w
		c.mqtt.Entrust(func() session.MQTTLeave {
			leave := session.MQTTLeave{Expiry: c.expiry}
			c.prepareWill(&leave)
			return leave
		})
	}
	ps := packet.Properties{}.
		WithNumber(packet.SessionExpiry, uint32(min(c.expiry/time.Second, math.MaxUint32))).
		WithNumber(packet.ReceiveMaximum, receiveMaximum).
		WithNumber(packet.TopicAliasMaximum, maxAliases).
		WithNumber(packet.MaximumPacketSize, uint32(c.maxIn))
	if connect.ClientID == "" {
		ps = ps.WithValue(packet.AssignedClientID, c.ClientID)
	}
	c.Mu.Lock()
	c.Out.Frames = packet.AppendConnack(c.Out.Ready(), c.version, present, packet.Success, ps)
	c.accepted = true
	c.Mu.Unlock()
	c.WakeWriter()
}
