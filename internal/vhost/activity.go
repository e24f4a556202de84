package vhost

// ClientCounts is what one connection or several have done. It never goes down.
type ClientCounts struct {
	ReceivedBytes, SentBytes int64
	// Reads and Writes count the calls on the socket.
	Reads, Writes int64
	// Confirmed counts the publishes that were answered with an ack or a nack.
	Confirmed                            int64
	ChannelsOpened, ChannelsClosed       int64
	ConnectionsOpened, ConnectionsClosed int64
}

// Add adds other to n.
func (n *ClientCounts) Add(other ClientCounts) {
	n.ReceivedBytes += other.ReceivedBytes
	n.SentBytes += other.SentBytes
	n.Reads += other.Reads
	n.Writes += other.Writes
	n.Confirmed += other.Confirmed
	n.ChannelsOpened += other.ChannelsOpened
	n.ChannelsClosed += other.ChannelsClosed
	n.ConnectionsOpened += other.ConnectionsOpened
	n.ConnectionsClosed += other.ConnectionsClosed
}

// QueueChurn counts the declares that clients have sent, and the queues that
// have come and gone in any way.
type QueueChurn struct{ Declared, Created, Deleted int64 }

func (n *QueueChurn) add(other QueueChurn) {
	n.Declared += other.Declared
	n.Created += other.Created
	n.Deleted += other.Deleted
}

// leave takes a session off the list, and keeps what its client has done.
func (a *Access) leave() {
	if a.client == nil {
		return
	}
	d := a.client.Describe()
	last := d.ClientCounts
	last.ChannelsClosed, last.ConnectionsClosed = last.ChannelsOpened, last.ConnectionsOpened
	r := a.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, listed := r.sessions[a]; listed {
		delete(r.sessions, a)
		a.vhost.departed.Add(last)
		r.departed.Add(last)
		r.departedFlows[a.protocol].addClient(&d)
		a.emitClosed(&d)
	}
}

// ClientCounts returns what clients have done since the start, in each vhost and
// in all, deleted ones included.
func (r *Registry) ClientCounts() (byVHost map[*VHost]ClientCounts, all ClientCounts) {
	byVHost = map[*VHost]ClientCounts{}
	r.mu.RLock()
	all = r.departed
	for _, v := range r.vhosts {
		byVHost[v] = v.departed
	}
	sessions := make([]*Access, 0, len(r.sessions))
	for s := range r.sessions {
		sessions = append(sessions, s)
	}
	r.mu.RUnlock()
	for _, s := range sessions {
		own, sum := s.client.Describe().ClientCounts, byVHost[s.vhost]
		sum.Add(own)
		byVHost[s.vhost] = sum
		all.Add(own)
	}
	return byVHost, all
}
