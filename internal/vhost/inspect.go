package vhost

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
)

// ListedQueue returns the named queue if Queues lists it, or nil.
func (v *VHost) ListedQueue(name string) *queue.Queue {
	if isReplyAddress(name) {
		return nil
	}
	return v.Queue(name)
}

// Exchange returns the named exchange, or nil. Only its Definition may be read.
func (v *VHost) Exchange(name string) *Exchange {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.exchanges.Get(name)
}

// Exchanges returns the exchanges by name. Only their Definitions may be read.
func (v *VHost) Exchanges() []*Exchange {
	v.mu.RLock()
	all := slices.Collect(v.exchanges.All())
	v.mu.RUnlock()
	slices.SortFunc(all, func(a, b *Exchange) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// UsedExchanges returns the exchanges that have been published to, in no order.
func (v *VHost) UsedExchanges() (used []*Exchange) {
	for x := range v.meters.Range {
		used = append(used, x.(*Exchange))
	}
	return used
}

// TrafficOf returns what clients have published to x.
func (v *VHost) TrafficOf(x *Exchange) Traffic {
	found, _ := v.meters.Load(x)
	m, _ := found.(*Meter)
	return m.Read()
}

// Bindings returns the bindings, without those of the default exchange. They are
// to be read through BindingOf.
func (v *VHost) Bindings() []*Binding {
	return v.bindings(func() (all []*Binding) {
		for x := range v.exchanges.All() {
			all = slices.AppendSeq(all, x.Bindings())
		}
		return all
	})
}

// BindingsFrom returns the bindings whose source is the named exchange.
func (v *VHost) BindingsFrom(name string) []*Binding {
	return v.bindings(func() []*Binding {
		if x := v.exchanges.Get(name); x != nil {
			return slices.Collect(x.Bindings())
		}
		return nil
	})
}

// BindingsTo returns the bindings that lead to the named queue or exchange.
func (v *VHost) BindingsTo(name string, toExchange bool) []*Binding {
	return v.bindings(func() []*Binding {
		_, dest, err := v.ends(BindingDefinition{Destination: name, ToExchange: toExchange})
		if err != nil {
			return nil
		}
		return slices.Collect(v.exchanges.BindingsTo(dest))
	})
}

func (v *VHost) bindings(collect func() []*Binding) []*Binding {
	v.mu.RLock()
	all := collect()
	if v.sweeping.Load() {
		all = slices.DeleteFunc(all, func(b *Binding) bool { return v.leftOver(b.ID, BindingOf(b)) })
	}
	v.mu.RUnlock()
	slices.SortFunc(all, func(x, y *Binding) int {
		a, b := BindingOf(x), BindingOf(y)
		if c := cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Destination, b.Destination), strings.Compare(a.Key, b.Key)); c != 0 {
			return c
		}
		return strings.Compare(a.Arguments.Canonical(), b.Arguments.Canonical())
	})
	return all
}

// Size is about how many of each thing the lists of a vhost have.
type Size struct{ Queues, Exchanges, Bindings int }

// SizeOf sums the vhosts, and looks at no queue.
func SizeOf(vhosts ...*VHost) (n Size) {
	for _, v := range vhosts {
		v.mu.RLock()
		n.Queues += len(v.queues)
		for x := range v.exchanges.All() {
			n.Exchanges++
			n.Bindings += x.BindingCount()
		}
		v.mu.RUnlock()
	}
	return n
}

// Explanation tells how a message is routed.
type Explanation = exchange.Explanation[*queue.Queue]

// Explain routes m without publishing it.
func (v *VHost) Explain(m message.Message) (Explanation, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	x, err := v.exchange(m.Exchange())
	if err != nil {
		return Explanation{}, err
	}
	e := v.exchanges.Explain(x, m)
	e.Queues = slices.DeleteFunc(e.Queues, func(q *queue.Queue) bool { return isReplyAddress(q.Name) })
	return e, nil
}

// Peek returns a page of a queue's ready messages, as backlog.Find does.
func (a *Access) Peek(ctx context.Context, name string, search backlog.Search) ([]backlog.Peeked, *backlog.Cursor, error) {
	q, err := a.readableQueue(name)
	if err != nil {
		return nil, nil, err
	}
	return backlog.Find(ctx, q, search, a.registry.Env.Clock.Now())
}

// Replay moves dead letters from the named queue to where they died. That is a
// get and a publish to the default exchange, and needs the same rights. What it
// reports as replayed is synced, also if it ends early.
func (a *Access) Replay(ctx context.Context, name string, selection backlog.Selection) (backlog.Replayed, error) {
	q, err := a.readableQueue(name)
	if err != nil {
		return backlog.Replayed{}, err
	}
	if selection.From != 0 && selection.From != q.ID {
		return backlog.Replayed{}, backlog.ErrOtherQueue
	}
	replay := backlog.NewReplay(q, selection)
	for done := false; !done && err == nil; {
		err = cmp.Or(ctx.Err(), a.User().Check(auth.Read, q.Resource()), a.User().Check(auth.Write, a.exchangeResource("")))
		if err == nil {
			done, err = a.replayStep(replay)
			err = cmp.Or(a.registry.Env.Committer.Flush(), err)
		}
	}
	return replay.Replayed, err
}

func (a *Access) replayStep(replay *backlog.Replay) (done bool, err error) {
	v := a.vhost
	v.replaying.Lock()
	defer v.replaying.Unlock()
	return replay.Step(&a.op, backlog.Targets{Lock: v.mu.RLocker(), Find: func(name string) *queue.Queue { return v.queues[name] }})
}
