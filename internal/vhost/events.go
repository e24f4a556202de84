package vhost

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// EventExchange carries the events of RabbitMQ's plugin of that name, for all vhosts. It is
// in one of them. Unless Config.EventVHost names that one, it is made by its first binding,
// so that the broker lists what RabbitMQ lists without the plugin.
const EventExchange = "amq.rabbitmq.event"

// termBytes bounds a client's table in an event, so that the event fits a frame.
const termBytes = 16 << 10

var errNoticeTooLarge = errors.New("the headers do not fit a frame")

func (r *Registry) eventVHost() string { return cmp.Or(r.config.EventVHost, r.config.Seed.VHost) }

// EventExchangeIn returns the event exchange if a binding in the vhost can name it, or nil.
func (r *Registry) EventExchangeIn(vhost, name string) *exchange.Definition {
	if name != EventExchange || vhost != r.eventVHost() {
		return nil
	}
	return eventExchange()
}

func eventExchange() *exchange.Definition {
	return &exchange.Definition{Name: EventExchange, Type: "topic", Durable: true, Internal: true}
}

// addEventExchange does nothing if the vhost, which is locked, has it. It is not stored.
func (v *VHost) addEventExchange() {
	if def := eventExchange(); v.exchanges.Get(def.Name) == nil {
		_, _ = v.exchanges.Add(*def) // valid, and new
		v.tenant.Add(quota.Topology, exchangeCost(def))
	}
}

// prepareBinding makes the event exchange if def is from it. The vhost is locked.
func (v *VHost) prepareBinding(def BindingDefinition) {
	if v.registry.EventExchangeIn(v.Name, def.Source) != nil {
		v.addEventExchange()
	}
}

// checkObserver keeps the names in other vhosts from a user who could not list them, unless
// the operator has chosen a vhost for the events, whose permissions then decide.
func (a *Access) checkObserver(source string) error {
	r := a.registry
	if r.config.EventVHost != "" || r.EventExchangeIn(a.vhost.Name, source) == nil || a.User().HasTag(auth.Administrator, "monitoring") {
		return nil
	}
	return reply.AccessRefused.Errorf("%s tells of all vhosts, so user '%s' needs the tag monitoring to bind to it, unless the setting event-vhost names this vhost",
		a.exchangeResource(source), a.userName)
}

// Watched reports whether anybody is bound to the event exchange. Whoever has an event asks
// first, and spares its making.
func (r *Registry) Watched() bool { return r.watching.Load() != nil }

// emit never waits, and can be called with any lock held.
func (r *Registry) emit(key string, headers ...field.Field) {
	v := r.watching.Load()
	if v == nil || r.handsOver() { // the sessions that close then only go to the next leader
		return
	}
	now := r.Env.Clock.Now().Std()
	var p message.Properties
	p.Headers.Set(append(slices.Clip(headers), intField("timestamp_in_ms", now.UnixMilli())))
	p.DeliveryMode.Set(2)
	p.Timestamp.Set(uint64(now.Unix()))
	properties := p.Append(nil)
	r.events.post(notice{vhost: v, bytes: int64(cap(properties)), ofAlarm: strings.HasPrefix(key, "alarm."), build: func() (message.Message, error) {
		if len(properties) > traceHeaderBytes {
			return message.Message{}, errNoticeTooLarge
		}
		return message.New(message.Envelope{Exchange: EventExchange, RoutingKey: key}, properties, nil)
	}})
}

func byField(user string) field.Field { return textField("user_who_performed_action", user) }

// termsField gives a table as RabbitMQ's events do, as a list of Erlang terms.
func termsField(name string, t field.Table) field.Field {
	terms, room := []string{}, termBytes
	for i := range t {
		term := field.Nested(t[i : i+1]).String()
		if len(term) <= room {
			terms, room = append(terms, term[1:len(term)-1]), room-len(term)-8
		}
	}
	return listField(name, terms)
}

// emit is for a change to the topology that op has made.
func (v *VHost) emit(op *queue.Op, key string, headers ...field.Field) {
	v.registry.emit(key, append(headers, textField("vhost", v.Name), byField(actorOf(op)))...)
}

// actorOf has RabbitMQ's name for the broker itself.
func actorOf(op *queue.Op) string {
	if op.Actor == nil {
		return "rmq-internal"
	}
	return op.Actor.User
}

// TypeModule returns the name that RabbitMQ's events and metrics have for a type of queue.
func TypeModule(t queue.Type) string { return "rabbit_" + string(t) + "_queue" }

func (v *VHost) emitQueueCreated(op *queue.Op, q *queue.Queue) {
	if !v.registry.Watched() || isReplyAddress(q.Name) {
		return
	}
	var owner string
	if q.Owner != 0 {
		owner = PID(q.Owner, 0)
	}
	node := v.registry.config.NodeName
	v.emit(op, "queue.created", textField("name", q.Name), textField("type", TypeModule(q.Type)),
		flagField("durable", q.Durable), flagField("auto_delete", q.AutoDelete), flagField("exclusive", q.Owner != 0), textField("owner_pid", owner),
		termsField("arguments", q.Arguments), textField("leader", node), listField("members", []string{node}))
}

func (v *VHost) emitQueueDeleted(op *queue.Op, q *queue.Queue) {
	if v.registry.Watched() && !isReplyAddress(q.Name) {
		v.emit(op, "queue.deleted", textField("name", q.Name), textField("type", TypeModule(q.Type)))
	}
}

func (v *VHost) emitExchangeCreated(op *queue.Op, x *Exchange) {
	if v.registry.Watched() {
		v.emit(op, "exchange.created", textField("name", x.Name), textField("type", x.Type), flagField("durable", x.Durable),
			flagField("auto_delete", x.AutoDelete), flagField("internal", x.Internal), termsField("arguments", x.Arguments))
	}
}

func (v *VHost) emitBinding(op *queue.Op, key string, b *Binding) {
	if !v.registry.Watched() {
		return
	}
	def, kind := BindingOf(b), "queue"
	if def.ToExchange {
		kind = "exchange"
	}
	v.emit(op, key, textField("source_name", def.Source), textField("source_kind", "exchange"),
		textField("destination_name", def.Destination), textField("destination_kind", kind),
		textField("routing_key", def.Key), termsField("arguments", def.Arguments))
}

func (v *VHost) emitRemoved(op *queue.Op, removed exchange.Removed[*queue.Queue]) {
	if !v.registry.Watched() {
		return
	}
	for _, b := range removed.Bindings {
		v.emitBinding(op, "binding.deleted", b)
	}
	for _, x := range removed.Exchanges {
		v.emit(op, "exchange.deleted", textField("name", x.Name))
	}
}

func (r *Registry) emitAlarm(key, source string) {
	r.emit(key, textField("source", source), textField("node", r.config.NodeName))
}
