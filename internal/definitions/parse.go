package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// MaxBytes is the size of the largest definitions file.
const MaxBytes = 32 << 20

// Parse reads a definitions file, and lists what it leaves out because the
// broker has no such feature. With into set, the file is that of one vhost, and
// everything goes into the vhost of that name.
func Parse(data []byte, into string) (*vhost.Definitions, []vhost.Skipped, error) {
	if len(data) > MaxBytes {
		return nil, nil, fmt.Errorf("the definitions are larger than the limit of %d bytes", MaxBytes)
	}
	file, err := Decode(data)
	if err != nil {
		return nil, nil, err
	}
	p := &parser{into: into, left: map[reply.Resource]bool{}}
	known := map[string]bool{}
	for _, section := range []struct {
		name     string
		perVHost bool
		read     func(*Object)
	}{
		{"vhosts", false, p.readVHost},
		{"users", false, p.readUser},
		{"permissions", false, p.readPermission},
		{"topic_permissions", false, p.readTopicPermission},
		{"global_parameters", false, p.readGlobalParameter},
		{"parameters", true, p.readParameter},
		{"policies", true, func(o *Object) { p.addPolicy(p.vhostOf(o), o.Policy(p.nameOf(o), false)) }},
		{"exchanges", true, p.readExchange},
		{"queues", true, p.readQueue},
		{"bindings", true, p.readBinding},
	} {
		known[section.name] = true
		var entries []span
		if raw := file.Raw(section.name); raw != nil && json.Unmarshal(raw, &entries) != nil {
			return nil, nil, fmt.Errorf("%s must be an array", section.name)
		}
		if p.label = section.name; into != "" && !section.perVHost && len(entries) > 0 {
			p.skip("an import into one vhost takes no %s", section.name)
			continue
		}
		for i, raw := range entries {
			p.label = fmt.Sprintf("%s[%d]", section.name, i)
			entry := &Object{}
			if json.Unmarshal(raw, &entry.members) != nil {
				return nil, nil, fmt.Errorf("%s must be an object", p.label)
			}
			if section.read(entry); entry.err != nil {
				return nil, nil, fmt.Errorf("%s: %w", p.label, entry.err)
			}
		}
	}
	// The rest of an export only describes it, and has no arrays.
	for _, name := range slices.Sorted(maps.Keys(file.members)) {
		if p.label = name; !known[name] && !file.absentObject(name) && file.Raw(name)[0] == '[' {
			p.skip("definitions have no section of this name")
		}
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(known)), file.Has) {
		return nil, nil, errors.New("these are no definitions: there is no section such as users, vhosts or queues")
	}
	return &p.Definitions, p.skipped, nil
}

type parser struct {
	vhost.Definitions
	into    string
	label   string // of the entry being read
	skipped []vhost.Skipped
	left    map[reply.Resource]bool // the queues and exchanges that were skipped
}

func (p *parser) skip(format string, args ...any) {
	p.skipped = append(p.skipped, vhost.Skipped{Entry: p.label, Reason: fmt.Sprintf(format, args...)})
}

func entry[T any](p *parser, in string, value T) vhost.Entry[T] {
	return vhost.Entry[T]{Label: p.label, VHost: in, Value: value}
}

// detail is a refusal without its reply code.
func detail(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(reply.From(err).Detail)
}

func (p *parser) nameOf(o *Object) string {
	o.Require("name")
	return o.Text("name")
}

func (p *parser) vhostOf(o *Object) string {
	if p.into != "" {
		return p.into
	}
	if !o.Has("vhost") {
		o.Fail(errors.New("vhost is missing; the export of one vhost is imported into a vhost that you name"))
	}
	return o.Text("vhost")
}

func (p *parser) readVHost(o *Object) {
	p.VHosts = append(p.VHosts, entry(p, p.nameOf(o), o.VHost()))
	if o.Bool("tracing", false) {
		p.skip("tracing is not supported; the vhost was imported without it")
	}
}

func (p *parser) readUser(o *Object) {
	p.Users = append(p.Users, entry(p, "", vhost.UserChange{Name: p.nameOf(o), Create: true, Apply: o.User()}))
}

func (p *parser) readPermission(o *Object) {
	o.Require("user")
	in, permission := p.vhostOf(o), o.Permission()
	p.Users = append(p.Users, entry(p, in, vhost.UserChange{Name: o.Text("user"), Apply: func(u *auth.User) { u.Permissions[in] = permission }}))
}

func (p *parser) readTopicPermission(o *Object) {
	o.Require("user")
	in := p.vhostOf(o)
	set := o.TopicPermission(in)
	p.Users = append(p.Users, entry(p, in, vhost.UserChange{Name: o.Text("user"), Apply: func(u *auth.User) { set(u) }}))
}

func (p *parser) readGlobalParameter(o *Object) {
	o.Require("value")
	// That one identifies the cluster that made the export, and RabbitMQ ignores it too.
	if name := p.nameOf(o); name != "internal_cluster_id" {
		p.Parameters = append(p.Parameters, entry(p, "", vhost.Parameter{Name: name, Value: o.Raw("value")}))
	}
}

func (p *parser) readParameter(o *Object) {
	o.Require("component", "value")
	switch in, name, component := p.vhostOf(o), p.nameOf(o), o.Text("component"); component {
	case LimitsComponent:
		p.Limits = append(p.Limits, entry(p, in, o.Limits("value", vhost.CheckVHostLimit)))
	case OperatorPolicyComponent:
		o.Nested("value", func(o *Object) { p.addPolicy(in, o.Policy(name, true)) })
	default:
		p.skip("%s '%s' in vhost '%s': parameters of this component are not supported", component, name, in)
	}
}

// foreignPolicyKey tells the key of a feature that RabbitMQ or a plugin has, or
// once had, from a mistyped one.
func foreignPolicyKey(f field.Field) bool {
	return f.Name == "routing-key" || slices.ContainsFunc([]string{"ha-", "federation-", "shards-"}, func(prefix string) bool {
		return strings.HasPrefix(f.Name, prefix)
	})
}

func (p *parser) addPolicy(in string, policy vhost.Policy) {
	var foreign []string
	for _, f := range policy.Definition {
		if foreignPolicyKey(f) {
			foreign = append(foreign, f.Name)
		}
	}
	policy.Definition = slices.DeleteFunc(policy.Definition, foreignPolicyKey)
	switch keys := strings.Join(foreign, ", "); {
	case keys != "" && len(policy.Definition) == 0:
		p.skip("policy '%s' has only keys that are not supported: %s", policy.Name, keys)
		return
	case keys != "":
		p.skip("policy '%s' was imported without these keys, which are not supported: %s", policy.Name, keys)
	}
	p.Policies = append(p.Policies, entry(p, in, policy))
}

func (p *parser) readExchange(o *Object) {
	in, def := p.vhostOf(o), o.Exchange(p.nameOf(o), true)
	if r := reply.Exchange(in, def.Name); strings.HasPrefix(def.Type, "x-") && !exchange.KnownType(def.Type) {
		p.left[r] = true
		p.skip("%s: the type %s is not supported", r, def.Type)
		return
	}
	p.Exchanges = append(p.Exchanges, entry(p, in, def))
}

// readQueue leaves out the types of RabbitMQ's plugins, such as rabbit_mqtt_qos0_queue.
func (p *parser) readQueue(o *Object) {
	in, def := p.vhostOf(o), o.Queue(p.nameOf(o), true)
	if r, typ := reply.Queue(in, def.Name), def.DeclaredType(); !typ.Known() && strings.HasPrefix(string(typ), "rabbit_") {
		p.left[r] = true
		p.skip("%s: the type %s is not supported", r, typ)
		return
	}
	p.Queues = append(p.Queues, entry(p, in, def))
}

func (p *parser) readBinding(o *Object) {
	o.Require("source", "destination", "destination_type")
	in, kind := p.vhostOf(o), cmp.Or(o.Text("destination_type"), "queue")
	if kind != "queue" && kind != "exchange" {
		o.mistyped("destination_type", "queue or exchange")
	}
	def := vhost.BindingDefinition{
		Source: o.Text("source"), Destination: o.Text("destination"), ToExchange: kind == "exchange",
		Key: o.Text("routing_key"), Arguments: o.Table("arguments"),
	}
	for _, end := range []reply.Resource{reply.Exchange(in, def.Source), {Kind: kind, Name: def.Destination, VHost: in}} {
		if p.left[end] {
			p.skip("%s was left out", end)
			return
		}
	}
	p.Bindings = append(p.Bindings, entry(p, in, def))
}
