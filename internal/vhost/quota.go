package vhost

import (
	"strings"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
)

// What each definition counts for in the broker's quota.

func queueCost(def *queue.Definition) int64 {
	return quota.QueueBytes + quota.Size(def.Arguments, def.Name)
}

func exchangeCost(def *exchange.Definition) int64 {
	bytes := quota.ExchangeBytes + quota.Size(def.Arguments, def.Name)
	if def.Holds() {
		bytes += quota.QueueBytes
	}
	if def.Deduplicates() {
		bytes += quota.QueueBytes
	}
	return bytes
}

// bindingCost counts a key by its words too, each of which a topic index may have to keep.
func bindingCost(key string, arguments field.Table) int64 {
	bytes := quota.BindingBytes + 2*quota.Size(nil, key) + 4*quota.Size(arguments) +
		exchange.SelectorBytes(arguments) + int64(binding.ExtraLevels(binding.Filter(key, arguments)))*quota.WordBytes
	for i := range len(key) {
		if key[i] == '.' {
			bytes += quota.WordBytes
		}
	}
	return bytes
}

// connectionCost asks the client, so it needs that no lock is held. The broker's own sessions have none.
func connectionCost(user *auth.User, client Client) int64 {
	if client == nil {
		return 0
	}
	d := client.Describe()
	bytes := quota.ConnectionBytes + user.Token.Bytes() + quota.Size(d.Properties, d.ContainerID)
	if d.TLS != nil {
		bytes += quota.TLSBytes
	}
	if strings.HasPrefix(d.Protocol, "Web ") {
		bytes += quota.WebSocketBytes
	}
	return bytes
}

// admission is leave to make one definition, should it turn out to be new.
type admission struct {
	client *quota.Client
	bytes  int64
	noRoom error
}

// admit reserves the store for a definition, ahead of the operation that may make it.
func (a *Access) admit(bytes int64, stored bool) admission {
	room := admission{client: &a.op.Client, bytes: bytes}
	if stored {
		room.noRoom = a.op.Reserve(commit.Define, bytes)
	}
	return room
}

// check refuses the definition if there is no room for it. what completes "cannot …".
func (a admission) check(what string) error {
	if a.noRoom != nil {
		return quota.NoRoom(what, a.noRoom)
	}
	return a.client.Check(quota.Topology, a.bytes, what)
}

// addClientBytes counts the session's connection or its channels, until it is closed.
func (a *Access) addClientBytes(bytes int64) {
	a.clientBytes += bytes
	a.vhost.tenant.Add(quota.Clients, bytes)
}

// ChannelClosed follows AdmitChannel.
func (a *Access) ChannelClosed() { a.addClientBytes(-quota.ChannelBytes) }

// Quota returns the broker's count of what clients make and keep.
func (r *Registry) Quota() *quota.Quota { return r.quota }
