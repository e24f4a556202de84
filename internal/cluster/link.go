package cluster

import (
	"context"
	"errors"
	"syscall"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// link is the way to one member. It has two connections, so that a heartbeat or
// a vote never waits behind megabytes of entries.
type link struct {
	ctx              context.Context
	cancel           context.CancelFunc
	control, entries chan outgoing
	wasRunning       bool
	streaming        bool // a snapshot is being sent
}

// outgoing is one of a message and a note.
type outgoing struct {
	message *pb.Message
	note    *note
}

// links is the core's network. The Cluster's mutex guards it.
type links struct {
	cluster *Cluster
	byID    map[uint64]*link
}

func (ls *links) to(id uint64) *link {
	const queued = 2048 // Raft's window bounds their bytes
	c, l := ls.cluster, ls.byID[id]
	if l == nil {
		l = &link{control: make(chan outgoing, queued), entries: make(chan outgoing, queued)}
		l.ctx, l.cancel = context.WithCancel(c.ctx)
		ls.byID[id] = l
		c.running.Go(func() { c.keepSending(l.ctx, id, l.control) })
		c.running.Go(func() { c.keepSending(l.ctx, id, l.entries) })
	}
	return l
}

func offer(queue chan<- outgoing, o outgoing) {
	select {
	case queue <- o:
	default:
	}
}

func (ls *links) send(m *pb.Message) {
	if l := ls.to(m.GetTo()); m.GetType() == pb.MsgApp {
		offer(l.entries, outgoing{message: m})
	} else {
		offer(l.control, outgoing{message: m})
	}
}

func (ls *links) sendNote(to uint64, n note) { offer(ls.to(to).control, outgoing{note: &n}) }

func (ls *links) sendSnapshot(m *pb.Message) {
	c, l := ls.cluster, ls.to(m.GetTo())
	if l.streaming {
		return // the end of that one is reported
	}
	l.streaming = true
	c.running.Go(func() {
		err := c.sendSnapshot(l.ctx, m.GetTo(), m.GetTerm())
		if err != nil {
			sleep(l.ctx, c.timing().silence())
		}
		_ = c.do(func(k *core) error { // a node that has stopped needs no report
			l.streaming = false
			k.snapshotSent(m.GetTo(), err == nil)
			return nil
		})
	})
}

// prune drops the links of those who are gone, and of those who have just fallen
// silent: TCP would take minutes to give up, and is slow to resume.
func (ls *links) prune(k *core) {
	for id, l := range ls.byID {
		_, member := k.roster().byID(id)
		running := k.running(id)
		if !running && (l.wasRunning || !member && id != k.liveLeader()) {
			l.cancel()
			delete(ls.byID, id)
		}
		l.wasRunning = running
	}
}

// locate returns a member with the address at which this node reaches it.
func (c *Cluster) locate(id uint64) member {
	c.mu.Lock()
	defer c.mu.Unlock()
	m, listed := c.core.roster().byID(id)
	if !listed {
		m = c.callers[id]
	}
	m.Address = c.addressOf(m)
	return m
}

func (c *Cluster) addressOf(m member) string {
	if address, listed := c.config.Peers[m.Name]; listed && !m.Added {
		return address
	}
	return m.Address
}

func (c *Cluster) keepSending(ctx context.Context, id uint64, queue chan outgoing) {
	const redialAfter = 100 * time.Millisecond
	for ctx.Err() == nil {
		m := c.locate(id)
		cn, answer, err := c.dial(ctx, m.Address, hello{Purpose: forRaft, To: id})
		switch {
		case err == nil:
			c.pump(cn, queue)
		case answer.Refusal == errOtherDirectory.Error() && answer.Name == m.Name:
			c.replace(m, answer)
		case ctx.Err() == nil:
			c.complain("cannot reach a member", m.Name, err)
		}
		if errors.Is(err, syscall.ECONNREFUSED) {
			c.noteGone(id)
		}
		// What gathered meanwhile is stale, and Raft sends again what matters.
		for sleep(ctx, redialAfter); len(queue) > 0; {
			<-queue
		}
	}
}

func (c *Cluster) noteGone(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.core.peers[id]; p != nil {
		p.gone = true
	}
}

// pump writes all that waits in one call, until the connection fails.
func (c *Cluster) pump(cn *conn, queue chan outgoing) {
	const flushBytes = 256 << 10
	defer cn.release()
	closed := make(chan struct{})
	c.running.Go(func() {
		_, _, _ = cn.read(0) // nothing comes this way but the end
		close(closed)
	})
	var alive keepalive
	look := time.NewTimer(c.timing().heartbeat())
	defer look.Stop()
	// Raft follows each commit with an append that only says so, and has that answered. Under
	// load the next entries say it as well, so it waits for them a little.
	const holdFor = 10 * time.Millisecond
	var held outgoing
	release := time.NewTimer(holdFor)
	defer release.Stop()
	for {
		var err error
		select {
		case o := <-queue:
			if o.message.GetType() == pb.MsgApp && len(o.message.GetEntries()) == 0 {
				if held.message == nil {
					release.Reset(holdFor)
				}
				held = o
				break
			}
			if held.message != nil {
				held = outgoing{}
				release.Stop()
			}
			alive.remember(o, c.now())
			err = cn.queueOutgoing(o)
		case <-release.C:
			if held.message != nil {
				err, held = cn.queueOutgoing(held), outgoing{}
			}
		case <-look.C:
			look.Reset(c.timing().heartbeat())
			for _, o := range alive.due(c.timing(), time.Duration(c.ticked.Load()), c.now()) {
				err = errors.Join(err, cn.queueOutgoing(o))
			}
		case <-closed:
			return
		}
		if err == nil && len(cn.out) > 0 && (len(queue) == 0 || len(cn.out) >= flushBytes) {
			err = cn.flush()
		}
		if err != nil {
			return
		}
	}
}

func (c *conn) queueOutgoing(o outgoing) error {
	if o.note != nil {
		c.queueJSON(frameNote, o.note)
		return nil
	}
	return c.queue(frameRaft, func(b []byte) ([]byte, error) { return proto.MarshalOptions{}.MarshalAppend(b, o.message) })
}
