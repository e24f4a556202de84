//go:build unix

package cluster

import (
	"net"
	"sync"
	"testing"
)

type linkState int

const (
	open    linkState = iota
	stalled           // bytes wait, as when packets are dropped
	broken            // connections are closed
)

// proxy carries one node's connections to another.
type proxy struct {
	listener net.Listener

	mu      sync.Mutex
	changed sync.Cond
	state   linkState
	conns   map[net.Conn]bool
}

func newProxy(t *testing.T, target string) *proxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{listener: l, conns: map[net.Conn]bool{}}
	p.changed.L = &p.mu
	t.Cleanup(func() {
		_ = l.Close()
		p.set(broken)
	})
	go func() {
		for {
			caller, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				callee, err := net.Dial("tcp", target)
				if err != nil {
					_ = caller.Close()
					return
				}
				go p.carry(caller, callee)
				p.carry(callee, caller)
			}()
		}
	}()
	return p
}

func (p *proxy) set(state linkState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = state
	if state == broken {
		for conn := range p.conns {
			_ = conn.Close()
		}
	}
	p.changed.Broadcast()
}

func (p *proxy) passable() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.state == stalled {
		p.changed.Wait()
	}
	return p.state == open
}

func (p *proxy) carry(to, from net.Conn) {
	p.mu.Lock()
	p.conns[from] = true
	p.mu.Unlock()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if !p.passable() || err != nil {
			break
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			break
		}
	}
	_, _ = to.Close(), from.Close()
	p.mu.Lock()
	delete(p.conns, from)
	p.mu.Unlock()
}
