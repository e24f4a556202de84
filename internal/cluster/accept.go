package cluster

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// maxStrangers bounds the connections that have not yet shown the key, so that
// they cannot use up the descriptors.
const maxStrangers = 32

// strangers admits new connections. When there is no room it drops the oldest
// that has had time for a handshake, so idle sockets cannot keep members out.
type strangers struct {
	mu    sync.Mutex
	conns []*conn
	since []time.Time
}

func (s *strangers) admit(cn *conn) bool {
	const fairChance = 500 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) == maxStrangers {
		if time.Since(s.since[0]) < fairChance {
			return false
		}
		s.conns[0].release()
		s.conns, s.since = s.conns[1:], s.since[1:]
	}
	s.conns, s.since = append(s.conns, cn), append(s.since, time.Now())
	return true
}

func (s *strangers) forget(cn *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.conns, cn); i >= 0 {
		s.conns, s.since = slices.Delete(s.conns, i, i+1), slices.Delete(s.since, i, i+1)
	}
}

func (c *Cluster) accept() {
	var waiting strangers
	for c.ctx.Err() == nil {
		tcp, err := c.config.Listener.Accept()
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				c.complain("cannot accept a cluster connection", "", err)
			}
			sleep(c.ctx, retryEvery)
			continue
		}
		cn := c.track(c.ctx, tcp, tls.Server)
		for !waiting.admit(cn) && sleep(c.ctx, time.Millisecond) {
		}
		c.running.Go(func() {
			h, err := greet(cn, c.timing().scale(helloTimeout))
			waiting.forget(cn)
			if err == nil {
				c.answer(cn, h)
				return
			}
			// Load balancers and port checks connect and say nothing.
			cn.release()
			if !errors.Is(err, io.EOF) {
				host, _, _ := net.SplitHostPort(tcp.RemoteAddr().String())
				c.complain("refused a cluster connection", host, err)
			}
		})
	}
}

func greet(cn *conn, timeout time.Duration) (h hello, err error) {
	_ = cn.SetDeadline(time.Now().Add(timeout)) // if it is closed, the handshake says so
	if err := cn.Handshake(); err != nil {
		// The caller checks first, so a wrong secret reaches this end as its alert.
		if strings.Contains(err.Error(), "remote error: tls: bad certificate") {
			err = errWrongSecret
		}
		return h, err
	}
	err = cn.readJSON(frameHello, &h, timeout)
	_ = cn.SetDeadline(time.Time{}) // if it is closed, the next read says so
	return h, err
}

// answer serves a connection from a node that holds the key.
func (c *Cluster) answer(cn *conn, h hello) {
	var err error
	if cn.version, err = negotiate(h, c.introduce(hello{})); err == nil {
		err = c.admit(h)
	}
	if err != nil && !errors.Is(err, errOtherDirectory) {
		c.complain("refused a node", h.Name, err)
	}
	if err == nil && h.Purpose == forRelay {
		if err = c.takeRelay(cn, h); err == nil {
			return
		}
	}
	defer cn.release()
	var reply hello
	if err != nil {
		reply.Refusal = err.Error()
	}
	if cn.writeJSON(frameHello, c.introduce(reply)) != nil || err != nil {
		return
	}
	switch h.Purpose {
	case forRaft:
		c.readRaft(cn, h.ID)
	case forRepair:
		c.serveCopies(cn)
	case forSnapshot:
		if err := c.receiveSnapshot(cn, h); err != nil {
			c.complain("a snapshot was not installed", h.Name, err)
		}
	}
}

var errOtherDirectory = errors.New("this is not the data directory that the member had")

// admit reports why the caller is refused. A member of a cluster that calls an
// empty node by its id has enrolled it, and the node then joins.
func (c *Cluster) admit(h hello) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case h.Cluster != 0 && c.self.Cluster != 0 && h.Cluster != c.self.Cluster:
		return fmt.Errorf("%s and %s belong to different clusters", h.Name, c.self.Name)
	case h.Purpose == forAsking:
		return nil
	case h.To != c.self.ID || h.Cluster == 0:
		return errOtherDirectory
	case c.core == nil && c.seeded:
		return fmt.Errorf("%s holds data of its own, and can only found a cluster", c.self.Name)
	case c.core == nil:
		self, err := join(c.config.Store, c.self, h.Cluster)
		if err := c.open(self, err); err != nil {
			return err
		}
		c.log.Info().Str("through", h.Name).Msg("joined the cluster")
	case slices.Contains(c.core.roster().Removed, h.ID):
		return fmt.Errorf("%s was removed from the cluster", h.Name)
	}
	c.callers[h.ID] = member{ID: h.ID, Name: h.Name, Address: h.Address}
	return nil
}

func (c *Cluster) readRaft(cn *conn, from uint64) {
	cn.socket.readAhead()
	for {
		kind, payload, err := cn.read(0)
		if err != nil {
			return
		}
		var m pb.Message
		var n note
		switch kind {
		case frameRaft:
			err = proto.Unmarshal(payload, &m)
		case frameNote:
			err = json.Unmarshal(payload, &n)
		default:
			continue // of a later release
		}
		if err != nil {
			c.complain("a member sent a malformed message", cn.RemoteAddr().String(), err)
			return
		}
		err = c.do(func(k *core) error {
			switch {
			case slices.Contains(k.roster().Removed, from):
				return ErrRefused
			case kind != frameRaft:
				k.receiveNote(from, n)
			case m.GetFrom() == from && m.GetTo() == k.self.ID:
				k.receive(&m)
			}
			return nil
		})
		if err != nil {
			return
		}
	}
}
