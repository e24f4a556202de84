//go:build unix && !linux

package cluster

// Namespaces and power cuts need Linux, so their flags are not there.

var namespaces, powerCuts = new(bool), new(bool)

type (
	image   struct{}
	network struct{}
)

func enterOwnNetwork()                  {}
func cutPower(...*node)                 {}
func (*cluster) inNamespaces()          {}
func (*cluster) onImages()              {}
func (*network) set(_, _ *node, _ bool) {}
