package message

import (
	"slices"

	"github.com/settmq/settmq/internal/field"
)

// ReceivedFromHeader lists the hops of a federated message, the latest first.
const ReceivedFromHeader = "x-received-from"

// The arguments of an exchange of the type x-federation-upstream.
const (
	MaxHopsArgument         = "x-max-hops"
	DownstreamNameArgument  = "x-downstream-name"
	DownstreamVHostArgument = "x-downstream-vhost"
)

// Site is a vhost as federation tells it from those of other brokers.
type Site struct{ Cluster, VHost string }

// Among reports whether one of the hops is from s.
func (s Site) Among(hops []field.Value) bool {
	return slices.ContainsFunc(hops, func(v field.Value) bool {
		hop, _ := v.AsTable()
		cluster, _ := hop.Get("cluster-name")
		vhost, _ := hop.Get("vhost")
		return cluster.Equal(field.String(s.Cluster)) && vhost.Equal(field.String(s.VHost))
	})
}

// Takes reports whether a message that has made these hops may make one more, to s.
func (s Site) Takes(hops []field.Value, maxHops int64) bool {
	return len(hops) == 0 || (int64(len(hops)) < maxHops && !s.Among(hops))
}
