package carry

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"net"
	"net/netip"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// This file is the form of each value on a link. A change to it needs a new version, and
// has to keep the old form for links that have agreed on an older one.

func (c *coder) call(v *Call) {
	numbers(c, &v.Stream, &v.Serial, &v.Number, &v.FirstTo)
	number(c, &v.Op)
	number(c, &v.Channel)
	c.flags(&v.Flag)
	list(c, &v.Publications, (*coder).publication)
	list(c, &v.Extras, func(c *coder, x *vhost.MQTTExtra) {
		number(c, &x.PacketID)
		c.flags(&x.Retain)
	})
	list(c, &v.Settlements, (*coder).settlement)
	optional(c, &v.Ask, (*coder).ask)
}

func (c *coder) publication(v *vhost.Publication) {
	c.message(&v.Message)
	c.flags(&v.Mandatory, &v.Unconfirmed)
	number(c, &v.Channel)
	c.text(&v.Destination)
	if c.reads() && v.Message.IsZero() {
		c.refuse("a publication has no message")
	}
}

func (c *coder) settlement(v *Settlement) {
	number(c, &v.Channel)
	number(c, &v.Outcome)
	list(c, &v.Tags, number)
	c.bytes(&v.Amendment)
}

func (c *coder) ask(v *Ask) {
	c.text(&v.Name, &v.Text, &v.From)
	c.exchange(&v.Exchange)
	c.queue(&v.Queue)
	c.binding(&v.Binding)
	c.flags(&v.Condition.IfUnused, &v.Condition.IfEmpty)
	c.table(&v.Table)
	list(c, &v.Consumers, (*coder).consumer)
	optional(c, &v.Credentials, (*coder).credentials)
	optional(c, &v.Session, (*coder).session)
	optional(c, &v.State, (*coder).state)
	optional(c, &v.MQTT, (*coder).mqtt)
}

func (c *coder) exchange(v *exchange.Definition) {
	c.text(&v.Name, &v.Type)
	c.flags(&v.Durable, &v.AutoDelete, &v.Internal)
	c.table(&v.Arguments)
}

func (c *coder) queue(v *vhost.QueueDeclaration) {
	c.text(&v.Name, &v.Prefix)
	c.flags(&v.Durable, &v.Exclusive, &v.AutoDelete)
	c.table(&v.Arguments)
}

func (c *coder) binding(v *vhost.BindingDefinition) {
	c.text(&v.Source, &v.Destination, &v.Key)
	c.flags(&v.ToExchange)
	c.table(&v.Arguments)
}

func (c *coder) consumer(v *Consumer) {
	numbers(c, &v.ID, &v.Grant.Limit)
	c.text(&v.Queue, &v.Tag)
	number(c, &v.Channel)
	number(c, &v.Prefetch)
	c.flags(&v.NoAck, &v.Exclusive, &v.Replies, &v.Discards, &v.Credited, &v.Grant.Drain, &v.Grant.Echo)
	number(c, &v.Served)
	c.table(&v.Arguments)
	c.bytes(&v.Filters)
}

func (c *coder) credentials(v *Credentials) {
	c.text(&v.Protocol, &v.Connection, &v.User, &v.Password)
	as(c, &v.Peer, func(a netip.Addr) []byte { return a.AppendTo(nil) }, func(b []byte) (netip.Addr, error) { return netip.ParseAddr(string(b)) })
	c.certificate(&v.Certificate)
	c.flags(&v.ForeignPage)
}

func (c *coder) certificate(v **x509.Certificate) {
	as(c, v, func(certificate *x509.Certificate) []byte {
		if certificate == nil {
			return nil
		}
		return certificate.Raw
	}, x509.ParseCertificate)
}

// user leaves out the password's hash, which only a login needs.
func (c *coder) user(v **auth.User) {
	as(c, v, func(u *auth.User) []byte {
		if u == nil {
			return nil
		}
		rights := *u
		rights.Password = auth.Password{}
		b, _ := json.Marshal(&rights) // it is stored that way
		return b
	}, func(b []byte) (*auth.User, error) {
		u := new(auth.User)
		return u, json.Unmarshal(b, u)
	})
}

func (c *coder) session(v *Session) {
	number(c, &v.ID)
	c.user(&v.User)
	c.text(&v.VHost, &v.Name)
	c.description(&v.Description)
	c.flags(&v.Holds)
	number(c, &v.Links)
	list(c, &v.Channels, func(c *coder, ch *Channel) {
		number(c, &ch.Number)
		number(c, &ch.SharedPrefetch)
	})
}

// description has what the handshake has settled. The rest is in State.
func (c *coder) description(v *vhost.Description) {
	c.text(&v.Protocol, &v.Mechanism, &v.ContainerID)
	c.address(&v.Local)
	c.address(&v.Peer)
	optional(c, &v.TLS, (*coder).tls)
	c.table(&v.Properties)
	numbers(c, &v.ChannelMax, &v.FrameMax)
	number(c, &v.Heartbeat)
	since := v.Since.UnixMicro()
	number(c, &since)
	if c.reads() {
		v.Since = time.UnixMicro(since)
	}
}

func (c *coder) address(v *net.Addr) {
	as(c, v, func(a net.Addr) []byte {
		tcp, _ := a.(*net.TCPAddr)
		return tcp.AddrPort().AppendTo(nil) // of nil, that is nothing
	}, func(b []byte) (net.Addr, error) {
		a, err := netip.ParseAddrPort(string(b))
		return net.TCPAddrFromAddrPort(a), err
	})
}

// tls has a client's certificate only if its node has verified that.
func (c *coder) tls(v *tls.ConnectionState) {
	numbers(c, &v.Version, &v.CipherSuite)
	var certificate *x509.Certificate
	if len(v.VerifiedChains) > 0 {
		certificate = v.VerifiedChains[0][0]
	}
	c.certificate(&certificate)
	if !c.reads() {
		return
	}
	v.HandshakeComplete = true
	if certificate != nil {
		v.PeerCertificates = []*x509.Certificate{certificate}
		v.VerifiedChains = [][]*x509.Certificate{v.PeerCertificates}
	}
}

func (c *coder) state(v *State) {
	c.flags(&v.Blocked)
	numbers(c, &v.Unsent, &v.Unconfirmed)
	n := &v.Counts
	numbers(c, &n.ReceivedBytes, &n.SentBytes, &n.Reads, &n.Writes, &n.Confirmed)
	list(c, &v.Channels, func(c *coder, ch *ChannelState) {
		number(c, &ch.Number)
		c.flags(&ch.Confirm, &ch.Transactional)
		numbers(c, &ch.Prefetch, &ch.Unconfirmed, &ch.TxMessages, &ch.TxSettles)
		number(c, &ch.Confirmed)
	})
}

func (c *coder) mqtt(v *MQTT) {
	c.text(&v.Client.ID)
	c.flags(&v.Client.CleanStart, &v.Stored)
	number(c, &v.Client.Bytes)
	numbers(c, &v.Client.Expiry, &v.Leave.Expiry, &v.Leave.WillDelay)
	c.message(&v.Leave.Will)
	for _, seqs := range []*[]uint64{&v.Acks.Reserve, &v.Unreceived} {
		list(c, seqs, number)
	}
	for _, ids := range []*[]uint16{&v.Acks.Pubrec, &v.Acks.Pubrel, &v.Acks.Pubcomp, &v.Received, &v.Released} {
		list(c, ids, number)
	}
	c.table(&v.Shares)
}

func (c *coder) notice(v *Notice) {
	numbers(c, &v.Stream, &v.Serial, &v.Number)
	number(c, &v.Kind)
	c.flags(&v.Flag, &v.Stored, &v.Holds, &v.Stale)
	c.bytes((*[]byte)(&v.Outcomes))
	list(c, &v.Deliveries, (*coder).delivery)
	optional(c, &v.Answer, (*coder).answer)
}

func (c *coder) delivery(v *Delivery) {
	number(c, &v.Consumer)
	c.parcel(&v.Parcel)
}

func (c *coder) parcel(v *queue.Parcel) {
	c.message(&v.Message)
	numbers(c, &v.Tag, &v.Seq, &v.StreamSeq)
	number(c, &v.Expires)
	number(c, &v.Returns)
	c.flags(&v.Redelivered, &v.Reports)
}

func (c *coder) answer(v *Answer) {
	optional(c, &v.Fault, (*coder).fault)
	c.user(&v.User)
	c.text(&v.Text, &v.Status.Name, (*string)(&v.Queue.Type), &v.Target.Name)
	numbers(c, &v.Status.Messages, &v.Status.Consumers, &v.Queue.Messages, &v.Queue.Consumers, &v.Progress.Count)
	c.flags(&v.Status.Created, &v.Target.Topic)
	c.queue(&v.Queue.QueueDeclaration)
	list(c, &v.Bindings, (*coder).binding)
	optional(c, &v.Target.Holds, (*coder).exchange)
	number(c, &v.Progress.Serial)
	c.bytes((*[]byte)(&v.Progress.Outcomes))
	list(c, &v.Failures, func(c *coder, f *Failure) {
		number(c, &f.Channel)
		number(c, &f.Consumer)
		c.fault(&f.Fault)
	})
	optional(c, &v.MQTT, (*coder).mqtt)
}

func (c *coder) fault(v *Fault) {
	number(c, &v.Code)
	number(c, &v.Cause)
	c.text(&v.Text)
}
