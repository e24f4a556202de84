package session

import (
	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// These records pass between Admin or Tools and an operator's API. None refers to anything
// live in the core, so they need no second definition. What does is a type of this package.
type (
	QueueStats   = queue.Stats
	QueueDetails = queue.Details
	Counters     = queue.Counters
	HeldKey      = queue.HeldKey
	HoldChoice   = queue.HoldChoice
	GroupStats   = queue.GroupStats
	HoldStats    = queue.HoldStats
	Forecast     = queue.Forecast
	Totals       = vhost.Totals
	Traffic      = vhost.Traffic
	QueueChurn   = vhost.QueueChurn
	Size         = vhost.Size
	Unroutable   = vhost.Unroutable

	MQTTSessionState = vhost.MQTTSessionState

	Metadata  = vhost.Metadata
	Parameter = vhost.Parameter
	Policy    = vhost.Policy
	Policies  = vhost.Policies
	Applied   = vhost.Applied

	Position = queue.Position
	Delayed  = queue.Delayed
	Ended    = queue.Ended
)

const (
	// ClusterNameParameter is the global parameter that holds the cluster's name.
	ClusterNameParameter = vhost.ClusterNameParameter
	// FromPublisher is the origin of an Unroutable that a client has sent.
	FromPublisher = vhost.FromPublisher
	// MaxDelay is the longest delay of a message, in milliseconds.
	MaxDelay = queue.MaxDelay
)

// HostName returns the name of a node that has been given none.
func HostName() string { return vhost.HostName() }

// KnownExchangeType reports whether exchanges of the named type can be declared.
func KnownExchangeType(name string) bool { return exchange.KnownType(name) }

// CheckVHostLimit refuses the name of a limit that vhosts do not have.
func CheckVHostLimit(name string) error { return vhost.CheckVHostLimit(name) }

// CheckUserLimit refuses the name of a limit that users do not have.
func CheckUserLimit(name string) error { return vhost.CheckUserLimit(name) }
