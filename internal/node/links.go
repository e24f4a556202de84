package node

import "github.com/settmq/settmq/internal/shovel"

// startLinks runs an instance's shovels and federation. A node that is only being checked has
// none, since they would take messages from other brokers.
func (n *Node) startLinks(in *instance) *shovel.Links {
	c := &n.config
	links := shovel.New(shovel.Config{
		Broker: in.broker, Logger: c.Logger, MemoryLimit: max(c.MemoryLimit, 0), Sockets: &n.sockets, Named: c.ClusterName != "",
	})
	if started := n.done != nil; started {
		links.Start()
	}
	return links
}
