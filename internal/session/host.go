package session

import (
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/carry"
	"github.com/settmq/settmq/internal/selector"
)

// Dialect makes again what a protocol has handed to a session as code, from the bytes that it
// has given along with that.
type Dialect struct {
	// Selector is for Subscription.Filters, and Amendment for Amendment.Source.
	Selector  func(filters []byte) (*selector.Selector, error)
	Amendment func(source []byte) (*Amendment, error)
}

// HostConfig is what a Host is made from.
type HostConfig struct {
	Dialect
	// Members returns those that are running and not about to stop.
	Members func() []string
	// Current returns nil once it is certain that no other node leads.
	Current func() error
	// Falters reports whether the host is about to be closed, so that the sessions of a line that has
	// ended need not be given up. back says that their member has come again with them.
	Falters func(back bool) bool
}

// Host is a leader's side of the sessions that the members' Carriers have, its own included.
type Host struct {
	broker    *Broker
	config    HostConfig
	closing   chan struct{}
	gathering *gathering

	mu    sync.Mutex // guards the rest
	peers map[string]*peer
}

// NewHost returns the one Host of a leader's Broker.
func NewHost(broker *Broker, config HostConfig) *Host {
	h := &Host{broker: broker, config: config, closing: make(chan struct{}), peers: map[string]*peer{}}
	h.gathering = gather(broker.config.Registry, config.Members, h.closing)
	return h
}

// Serve has the sessions of another member, until its connection ends.
func (h *Host) Serve(member string, conn net.Conn) error {
	link := carry.NewLink(conn)
	defer link.Close()
	sessions, err := link.Welcome()
	if err != nil {
		return err
	}
	p := &peer{remote: true, notify: link.Notify, finish: func() {
		const lastWords = time.Second
		link.Finish()
		time.AfterFunc(lastWords, link.Cut)
	}}
	if !h.admit(p, member, sessions) {
		return nil
	}
	defer p.leave()
	for {
		call, err := link.ReadCall()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		p.receive(call)
	}
}

// admit makes p the member's peer once its last one has left, unless the host is closing.
func (h *Host) admit(p *peer, member string, sessions []uint64) bool {
	p.host, p.member, p.gone, p.sessions = h, member, make(chan struct{}), map[uint64]*hosted{}
	p.back = make(chan bool, 1)
	for {
		h.mu.Lock()
		last, closing := h.peers[member], isClosed(h.closing)
		if last == nil && !closing {
			h.peers[member] = p
			h.gathering.expect(member, sessions)
		}
		h.mu.Unlock()
		if last == nil || closing {
			return !closing
		}
		select {
		case last.back <- len(sessions) > 0:
		default:
		}
		last.leave()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Close has every session go on to the next leader, and returns once they have given back
// what they hold. Deliveries have been stopped.
func (h *Host) Close() {
	h.mu.Lock()
	close(h.closing)
	peers := slices.Collect(maps.Values(h.peers))
	h.mu.Unlock()
	var leaving sync.WaitGroup
	for _, p := range peers {
		leaving.Go(p.leave)
	}
	leaving.Wait()
	<-h.gathering.ended
}

// peer is one member's line, as the host sees it.
type peer struct {
	host   *Host
	member string
	remote bool
	notify func(*carry.Notice)
	// finish ends the line after the last notice, and gone is closed after that.
	finish func()
	gone   chan struct{}
	once   sync.Once
	// back tells of the member's next line, and whether that brings sessions.
	back    chan bool
	running sync.WaitGroup

	alarmMu   sync.Mutex
	alarm     string // as last told
	alarmTold bool

	mu       sync.Mutex // guards the rest
	sessions map[uint64]*hosted
	leaving  bool
}

// receive takes a call. One from this node is made at once, by its caller's goroutine.
func (p *peer) receive(call *carry.Call) {
	h, taken := p.sessionFor(call)
	if call.Op == carry.End {
		p.host.gathering.forget(call.Serial)
	}
	switch {
	case !taken:
	case h == nil && p.remote:
		go p.answer(call)
	case h == nil:
		p.answer(call)
	case call.Op.IsSignal():
		h.signal(call)
	case p.remote:
		h.enqueue(call)
	default:
		h.serve(call)
	}
}

// sessionFor reports whether a call is to be taken. With no session, answer has to follow.
func (p *peer) sessionFor(call *carry.Call) (h *hosted, taken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h = p.sessions[call.Stream]
	switch {
	case p.leaving:
		return nil, false
	case h != nil && call.Op.NeedsSession():
		return h, true
	case !call.Op.IsAnswered():
		return nil, false
	}
	p.running.Add(1)
	if call.Op != carry.Open {
		return nil, true
	}
	h = newHosted(p, call.Stream)
	p.sessions[call.Stream] = h
	return h, true
}

// answer makes a call that needs no session.
func (p *peer) answer(call *carry.Call) {
	defer p.running.Done()
	if p.host.config.Current() != nil {
		return
	}
	b, ask, a := p.host.broker, askOf(call), new(carry.Answer)
	n := &carry.Notice{Stream: call.Stream, Kind: carry.Reply, Answer: a}
	var err error
	switch c := ask.Credentials; {
	case call.Op == carry.Login && c != nil:
		a.Text, a.User, err = b.Login(Credentials{
			Protocol: c.Protocol, Connection: c.Connection, User: c.User, Password: c.Password,
			Peer: c.Peer, Certificate: c.Certificate, ForeignPage: c.ForeignPage,
		})
	case call.Op == carry.ClusterName:
		a.Text = b.ClusterName()
	case call.Op == carry.MappedVHost:
		a.Text = b.MappedVHost(ask.Name, ask.Text)
	case call.Op == carry.HasVHost:
		n.Flag = b.HasVHost(ask.Name)
	default:
		err = errMalformed
	}
	a.Fault = faultOf(err)
	p.notify(n)
}

// noAsk is only read.
var noAsk carry.Ask

func askOf(call *carry.Call) *carry.Ask {
	if call.Ask == nil {
		return &noAsk
	}
	return call.Ask
}

// tellAlarm tells the member the leader's alarm, if that has changed.
func (p *peer) tellAlarm() {
	p.alarmMu.Lock()
	defer p.alarmMu.Unlock()
	if alarm := p.host.broker.Alarm(); alarm != p.alarm || !p.alarmTold {
		p.alarm, p.alarmTold = alarm, true
		p.notify(&carry.Notice{Kind: carry.Alarm, Answer: &carry.Answer{Text: alarm}})
	}
}

// awaitFate keeps the sessions of a line that has ended until their member is down or back. A
// broken connection alone does not say that it has left the majority.
func (p *peer) awaitFate() {
	h := p.host
	p.mu.Lock()
	idle := len(p.sessions) == 0
	p.mu.Unlock()
	if idle {
		return
	}
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	back := false
	for waited := time.Duration(0); waited < gatherPatience && slices.Contains(h.config.Members(), p.member); waited += lookEvery {
		select {
		case back = <-p.back:
			waited = gatherPatience
		case <-look.C:
		case <-h.closing:
			return
		}
	}
	if !isClosed(h.closing) && h.config.Falters(back) {
		<-h.closing // after which nothing of theirs is given up
	}
}

// leave ends the member's sessions here, and returns once that is done.
func (p *peer) leave() {
	p.once.Do(func() {
		p.awaitFate()
		p.mu.Lock()
		p.leaving = true
		for _, h := range p.sessions {
			go h.end()
		}
		p.mu.Unlock()
		p.running.Wait()
		p.host.gathering.forgetMember(p.member) // only now, or one that is arriving would be told that it is late
		p.finish()
		p.host.mu.Lock()
		delete(p.host.peers, p.member)
		p.host.mu.Unlock()
		close(p.gone)
	})
}
