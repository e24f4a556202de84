package vhost

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/persistence"
)

// This file is the stored form of the topology; docs/storage.md describes it.
// A record is a field table, which keeps the types of arguments exact and lets
// a later release add fields.

type record field.Table

func (r record) get(name string) field.Value {
	v, _ := field.Table(r).Get(name)
	return v
}

func (r record) text(name string) string {
	s, _ := r.get(name).AsString()
	return s
}

func (r record) flag(name string) bool {
	b, _ := r.get(name).AsBool()
	return b
}

// arguments are nested as bytes, so that a table as deep as a client may send
// can be read back.
func (r record) arguments() (field.Table, error) { return field.Decode([]byte(r.text("arguments"))) }

func argumentsField(t field.Table) field.Field {
	return field.Field{Name: "arguments", Value: field.Bytes(field.Append(nil, t))}
}

func textField(name, s string) field.Field { return field.Field{Name: name, Value: field.String(s)} }

func flagField(name string, b bool) field.Field { return field.Field{Name: name, Value: field.Bool(b)} }

// put stores a record under the vhost's id and its own.
func (v *VHost) put(kind commit.Kind, id uint64, fields ...field.Field) {
	v.committer().Put(kind.Key(v.id, id), field.Append(nil, fields))
}

func (v *VHost) unput(kind commit.Kind, id uint64) { v.committer().Delete(kind.Key(v.id, id)) }

func (v *VHost) store() {
	var tags []field.Value
	for _, tag := range v.metadata.Tags {
		tags = append(tags, field.String(tag))
	}
	v.committer().Put(commit.KindVHost.Key(v.id), field.Append(nil, append(field.Table{
		textField("name", v.Name),
		textField("description", v.metadata.Description),
		{Name: "tags", Value: field.Array(tags...)},
		flagField("sweeping", v.sweeping.Load()),
	}, v.metadata.settingFields()...)))
}

func (r *Registry) loadVHost(id uint64, rec record) *VHost {
	m := Metadata{Description: rec.text("description")}
	m.loadSettings(rec)
	tags, _ := rec.get("tags").AsArray()
	for _, tag := range tags {
		s, _ := tag.AsString()
		m.Tags = append(m.Tags, s)
	}
	v := r.newVHost(id, rec.text("name"), m)
	v.sweeping.Store(rec.flag("sweeping"))
	return v
}

func (v *VHost) storeExchange(x *Exchange) {
	v.put(commit.KindExchange, x.ID, textField("name", x.Name), textField("type", x.Type), flagField("transient", !x.Durable),
		flagField("auto-delete", x.AutoDelete), flagField("bound", x.AutoDelete && x.BindingCount() > 0),
		flagField("internal", x.Internal), argumentsField(x.Arguments))
}

func (v *VHost) loadExchange(op *queue.Op, id uint64, rec record, arguments field.Table) error {
	x, err := v.exchanges.Add(exchange.Definition{
		Name: rec.text("name"), Type: rec.text("type"),
		Durable: !rec.flag("transient"), AutoDelete: rec.flag("auto-delete"), Internal: rec.flag("internal"), Arguments: arguments,
	})
	if err == nil {
		x.ID = id
		v.openDelay(op, x)
		v.openCache(op, x, v.policies.definitionFor(x.Name))
		v.tenant.Add(quota.Topology, exchangeCost(&x.Definition))
		if rec.flag("bound") {
			v.wereBound = append(v.wereBound, x)
		}
	}
	return err
}

// deleteAbandoned deletes the auto-delete exchanges whose last bindings went with
// the queues that a restart does not keep. After damage a binding may only be
// unreadable, and they stay.
func (v *VHost) deleteAbandoned(op *queue.Op) {
	for _, x := range v.wereBound {
		if x.BindingCount() == 0 && v.registry.damaged.Load() == 0 {
			v.forget(op, v.exchanges.Delete(x))
		}
	}
	v.wereBound = nil
}

func (v *VHost) storeQueue(q *queue.Queue, fields ...field.Field) {
	if !q.Lasting() {
		fields = append(fields, flagField("transient", !q.Durable), intField("owner", int64(q.Owner)))
	}
	v.put(commit.KindQueue, q.ID, append(field.Table{
		textField("name", q.Name), flagField("auto-delete", q.AutoDelete), argumentsField(q.Arguments),
	}, fields...)...)
}

func (v *VHost) loadQueue(op *queue.Op, id uint64, rec record, arguments field.Table) error {
	owner, _ := rec.get("owner").AsInt()
	def := queue.Definition{
		VHost: v.Name, Name: rec.text("name"), Durable: !rec.flag("transient"), AutoDelete: rec.flag("auto-delete"),
		Owner: uint64(owner), Arguments: arguments,
	}
	def.Kept = v.registry.config.Replicated || !def.Lasting()
	v.inherit(v.openQueue(op, id, def, v.policies.ForQueue(def.Name, def.DeclaredType()).Definition), rec.flag("consumed"))
	return nil
}

func (v *VHost) storeBinding(b *Binding) {
	ends := BindingOf(b)
	v.put(commit.KindBinding, b.ID, textField("source", ends.Source), textField("destination", ends.Destination),
		flagField("to-exchange", ends.ToExchange), textField("key", b.Key), argumentsField(b.Arguments))
}

func (v *VHost) loadBinding(_ *queue.Op, id uint64, rec record, arguments field.Table) error {
	def := BindingDefinition{
		Source: rec.text("source"), Destination: rec.text("destination"), ToExchange: rec.flag("to-exchange"), Key: rec.text("key"),
	}
	if def.Source == EventExchange || (def.ToExchange && def.Destination == EventExchange) {
		v.addEventExchange() // it stays silent if the events go to another vhost by now
	}
	if v.sweeping.Load() && v.leftOver(id, def) {
		v.unput(commit.KindBinding, id)
		return nil
	}
	source, dest, err := v.ends(def)
	if err != nil {
		return err
	}
	b, created, ignored, err := v.exchanges.Restore(source, dest, def.Key, arguments)
	if ignored != nil {
		v.registry.config.Logger.Warn().Err(ignored).Str("vhost", v.Name).Str("source", def.Source).Str("destination", def.Destination).
			Msg("a stored binding has a selector that is not valid, and routes as if it had none; bind it anew")
	}
	if err == nil {
		b.ID = id
	}
	if created {
		v.tenant.Add(quota.Topology, bindingCost(b.Key, b.Arguments))
	}
	return err
}

// load reads the topology. Nothing else runs yet, so it takes no lock.
func (r *Registry) load(op *queue.Op) error {
	store := r.Env.Committer.Store()
	r.ids.load(r.Env.Committer)
	byID := map[uint64]*VHost{}
	each := func(kind commit.Kind, use func(vhost, id uint64, rec record) error) error {
		return commit.Load(store, kind, func(key, value []byte) error {
			rec, err := field.Decode(value)
			if err != nil || len(key) < 9 {
				return fmt.Errorf("%w: malformed record", persistence.ErrDamaged)
			}
			return use(binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(key[len(key)-8:]), record(rec))
		}, r.reportDamage)
	}
	err := each(commit.KindVHost, func(id, _ uint64, rec record) error {
		byID[id] = r.loadVHost(id, rec)
		return nil
	})
	for _, part := range []struct {
		kind commit.Kind
		load func(*VHost, *queue.Op, uint64, record, field.Table) error
	}{
		{commit.KindPolicy, (*VHost).loadPolicy},
		{commit.KindExchange, (*VHost).loadExchange},
		{commit.KindQueue, (*VHost).loadQueue},
		{commit.KindBinding, (*VHost).loadBinding},
		{commit.KindComponent, (*VHost).loadComponent},
	} {
		err = errors.Join(err, each(part.kind, func(vhost, id uint64, rec record) error {
			if byID[vhost] == nil {
				return fmt.Errorf("the vhost of %q is missing", rec.text("name"))
			}
			arguments, err := rec.arguments()
			if err != nil {
				return err
			}
			return part.load(byID[vhost], op, id, rec, arguments)
		}))
	}
	if err = errors.Join(err, r.loadGroups(op), r.loadSuccession(), r.loadMQTT(byID)); err != nil {
		return fmt.Errorf("reading the topology: %w", err)
	}
	for _, v := range byID {
		v.noteSweeping()
		if !r.config.Replicated {
			v.disinherit(op)
		}
		v.deleteAbandoned(op)
	}
	return nil
}

func (r *Registry) reportDamage(key []byte, err error) {
	r.damaged.Add(1)
	r.config.Logger.Error().Err(err).Hex("key", key).Msg("a stored definition is damaged and was left out; run settmq check")
}

// idBlock is how many ids one write reserves.
const idBlock = 4096
