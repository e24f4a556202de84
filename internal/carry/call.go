// Package carry is what passes between a session on the node that has its client and the
// cluster's leader: calls one way, notices the other, and the link that takes those of all
// a node's sessions. Package session gives them their meaning.
//
// On the leader's own node the same values pass without being encoded.
package carry

import (
	"crypto/x509"
	"net/netip"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// Op says what a call asks for. The values cross the network, so new ones go at the end.
type Op uint8

// The ops. Most stand for the method of that name in package session or vhost.
const (
	// These need no session.
	Login Op = iota + 1
	ClusterName
	MappedVHost
	HasVHost

	// These are signals. They come from any goroutine, never wait, and are not answered.
	Written
	Pause
	Report

	// These keep their place among a session's calls, and are not answered.
	Settle
	RemoveLink
	Tidy
	End

	// These are answered.
	Open
	Close
	Recheck
	Overdue
	Renew
	AwaitCommit
	Target
	Publish
	Republish
	Commit
	OpenChannel
	ReleaseChannel
	SharePrefetch
	Resume
	Subscribe
	Stop
	Cancel
	Grant
	Get
	SettleAndAnswer
	DeclareExchange
	CheckExchange
	DeleteExchange
	DeclareQueue
	CheckQueue
	Purge
	DeleteQueue
	Bind
	Unbind
	DescribeQueue
	HasQueue
	BindingsLike
	DropQueue
	AddLink
	AttachMQTT
	LeaveMQTT
	EntrustMQTT
	Acknowledge
	InFlight
	MQTTBindings
	DeclareOwnQueue
	Join
	Unjoin
	Replay
)

// NeedsSession reports whether the op is one of an open session, or opens one.
func (op Op) NeedsSession() bool { return op > HasVHost }

// IsSignal reports whether the op may overtake the session's other calls.
func (op Op) IsSignal() bool { return op >= Written && op <= Report }

// IsAnswered reports whether a Reply follows.
func (op Op) IsAnswered() bool { return op < Written || op > End }

// Call is one request. A stream has at most one that waits for its reply.
type Call struct {
	// Stream tells the caller from the others on its link.
	Stream  uint64
	Op      Op
	Channel uint16
	// Serial numbers the calls of a session whose changes it may have to make again. In
	// Written it is the last batch of deliveries that has been.
	Serial uint64
	// Number and Flag are the op's own argument, if it has one. In Publish the flag asks for
	// a commit at once. In Republish, which brings no notice of Committed, the number is how
	// many messages of the serial come before these.
	Number uint64
	Flag   bool
	// FirstTo, if not 0, numbers a leader that has been sent the publications before, and may
	// have delivered them.
	FirstTo      uint64
	Publications []vhost.Publication
	Extras       []vhost.MQTTExtra
	Settlements  []Settlement
	// Ask is nil in the calls that messages cause.
	Ask *Ask
}

// Settlement is one outcome for deliveries of a channel, under the leader's tags.
type Settlement struct {
	Channel uint16
	Outcome queue.Outcome
	Tags    []uint64
	// Amendment is the Source of a queue.Amendment.
	Amendment []byte
}

// Ask holds the arguments of the rarer calls. Each uses a few.
type Ask struct {
	Name, Text, From string
	Exchange         exchange.Definition
	Queue            vhost.QueueDeclaration
	Binding          vhost.BindingDefinition
	Condition        queue.Condition
	Table            field.Table
	Consumers        []Consumer
	Credentials      *Credentials
	Session          *Session
	State            *State
	MQTT             *MQTT
}

// Credentials are those of session.Credentials.
type Credentials struct {
	Protocol, Connection, User, Password string
	Peer                                 netip.Addr
	Certificate                          *x509.Certificate
	ForeignPage                          bool
}

// Session is all that a leader needs to open a session, or to take over one that an earlier
// leader has had.
type Session struct {
	// ID is 0 for a new session.
	ID          uint64
	User        *auth.User
	VHost, Name string
	Description vhost.Description
	// Holds says that it has had something to itself, which it cannot do without.
	Holds    bool
	Links    int
	Channels []Channel

	// Live is not encoded. It stands in for Report on the leader's own node.
	Live vhost.Client
}

// Channel is what a leader keeps of an open channel.
type Channel struct {
	Number         uint16
	SharedPrefetch int
}

// Consumer is a subscription. Calls on one that exists need only its ID.
type Consumer struct {
	ID    uint64
	Queue string
	queue.Subscription
	Grant queue.Grant
	// Served is when it last had a delivery, or 0. Among a queue's single active consumers, the
	// latest was the active one.
	Served clock.Time
}

// State is what operators are shown of a session, and only its own node knows.
type State struct {
	Blocked             bool
	Unsent, Unconfirmed int
	Counts              vhost.ClientCounts
	Channels            []ChannelState
}

// ChannelState is that part of a channel's description.
type ChannelState struct {
	Number                                       uint16
	Confirm, Transactional                       bool
	Prefetch, Unconfirmed, TxMessages, TxSettles int
	Confirmed                                    int64
}

// MQTT holds the arguments and the results of the calls on an MQTT client's session.
type MQTT struct {
	Client vhost.MQTTClient
	Leave  vhost.MQTTLeave
	Acks   vhost.MQTTAcks

	Stored             bool
	Received, Released []uint16
	Unreceived         []uint64
	// Shares has a table for each queue.
	Shares field.Table
}
