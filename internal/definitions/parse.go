package definitions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/importer"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/shovel/spec"
	"github.com/settmq/settmq/internal/vhost"
)

// MaxBytes is the size of the largest definitions file.
const MaxBytes = 32 << 20

// wholeExports matches the versions of RabbitMQ 4 whose API exports both ends of
// every binding. Only the API's exports have a product_name.
var wholeExports = regexp.MustCompile(`^4\.([01]\.\d+|2\.[0-8]|3\.[0-2])$`)

// Parse reads a definitions file, and lists what it leaves out because the
// broker has no such feature. With into set, the file is that of one vhost, and
// everything goes into the vhost of that name.
func Parse(data []byte, into string) (*importer.Definitions, []importer.Skipped, error) {
	p := newParser(into)
	if err := p.readFile(data); err != nil {
		return nil, nil, err
	}
	return &p.Definitions, p.skipped, nil
}

// parser gathers the definitions of one file or several.
type parser struct {
	importer.Definitions
	into    string
	skipped []importer.Skipped
	left    map[reply.Resource]bool // the queues and exchanges that were skipped
	types   map[string]queue.Type   // the default of each vhost that was read

	prefix string // of the labels of the file being read
	// fromVersion3 says that RabbitMQ 3 exported that file. It took much that 4 refuses.
	fromVersion3 bool
	// looseBindings says that it may have the bindings of what it lacks: most exports
	// leave out internal exchanges and exclusive queues, but not their bindings.
	looseBindings bool
	label         string // of the entry being read
}

func newParser(into string) *parser {
	return &parser{into: into, left: map[reply.Resource]bool{}, types: map[string]queue.Type{}}
}

type section struct {
	name     string
	perVHost bool
	read     func(*parser, *Object)
}

var sections = []section{
	{"vhosts", false, (*parser).readVHost},
	{"users", false, (*parser).readUser},
	{"permissions", false, (*parser).readPermission},
	{"topic_permissions", false, (*parser).readTopicPermission},
	{"global_parameters", false, (*parser).readGlobalParameter},
	{"parameters", true, (*parser).readParameter},
	{"policies", true, (*parser).readPolicy},
	{"exchanges", true, (*parser).readExchange},
	{"queues", true, (*parser).readQueue},
	{"bindings", true, (*parser).readBinding},
}

func (p *parser) readFile(data []byte) error {
	if len(data) > MaxBytes {
		return fmt.Errorf("the definitions are larger than the limit of %d bytes", MaxBytes)
	}
	file, err := Decode(data)
	if err != nil {
		return err
	}
	version := cmp.Or(file.bare("rabbitmq_version"), file.bare("rabbit_version"))
	p.fromVersion3 = strings.HasPrefix(version, "3.")
	p.looseBindings = version != "" && (!file.Has("product_name") || !wholeExports.MatchString(version))
	if version == "" && len(file.members) > 0 && !slices.ContainsFunc(sections, func(s section) bool { return file.Mentions(s.name) }) {
		return errors.New("these are no definitions: there is no section such as users, vhosts or queues")
	}
	for _, s := range sections {
		if err := p.readSection(s, file.Raw(s.name)); err != nil {
			return err
		}
		delete(file.members, s.name)
	}
	// The rest of an export only describes it, and has no arrays.
	for _, name := range slices.Sorted(maps.Keys(file.members)) {
		if !file.absentObject(name) && file.Raw(name)[0] == '[' {
			p.label = p.prefix + name
			p.skip("definitions have no section of this name")
		}
	}
	return nil
}

func (p *parser) readSection(s section, text json.RawMessage) error {
	var entries []span
	if text != nil && json.Unmarshal(text, &entries) != nil {
		return fmt.Errorf("%s must be an array", s.name)
	}
	if p.into != "" && !s.perVHost && len(entries) > 0 {
		p.label = p.prefix + s.name
		p.skip("an import into one vhost takes no %s", s.name)
		return nil
	}
	for i, raw := range entries {
		p.label = fmt.Sprintf("%s%s[%d]", p.prefix, s.name, i)
		entry := &Object{}
		if json.Unmarshal(raw, &entry.members) != nil {
			return fmt.Errorf("%s[%d] must be an object", s.name, i)
		}
		s.read(p, entry)
		if entry.err != nil {
			return fmt.Errorf("%s[%d]: %w", s.name, i, entry.err)
		}
		for _, note := range entry.notes {
			p.skip("%s", note)
		}
	}
	return nil
}

func (p *parser) skip(format string, args ...any) {
	p.skipped = append(p.skipped, importer.Skipped{Entry: p.label, Reason: fmt.Sprintf(format, args...)})
}

func entry[T any](p *parser, in string, value T) importer.Entry[T] {
	return importer.Entry[T]{Label: p.label, VHost: in, Value: value}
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
	name, metadata := p.nameOf(o), o.VHost()
	p.VHosts, p.types[name] = append(p.VHosts, entry(p, name, metadata)), metadata.DefaultQueueType
	if o.Bool("tracing", false) {
		p.Tracing = append(p.Tracing, entry(p, name, true))
	}
}

func (p *parser) readUser(o *Object) {
	p.Users = append(p.Users, entry(p, "", importer.UserChange{Name: p.nameOf(o), Create: true, Apply: o.User()}))
	for _, grant := range o.Grants(p.nameOf(o)) {
		p.Users = append(p.Users, entry(p, grant.VHost, grant.Value))
	}
}

func (p *parser) readPermission(o *Object) {
	o.Require("user")
	in := p.vhostOf(o)
	p.Users = append(p.Users, entry(p, in, o.grant(o.Text("user"), in)))
}

func (p *parser) readTopicPermission(o *Object) {
	o.Require("user")
	in := p.vhostOf(o)
	set := o.TopicPermission(in)
	p.Users = append(p.Users, entry(p, in, importer.UserChange{Name: o.Text("user"), Apply: func(u *auth.User) { set(u) }}))
}

func (p *parser) readGlobalParameter(o *Object) {
	switch name := p.nameOf(o); {
	case name == "internal_cluster_id": // it identifies the cluster that made the export, and RabbitMQ ignores it too
	case name == DigestParameter: // it is about the starts of the broker that made the export
	case o.Mentions("value") && (!o.Has("value") || (name == vhost.ClusterNameParameter && o.bare("value") == "")):
		p.skip("the parameter '%s' is empty", name)
	default:
		o.Require("value")
		p.Parameters = append(p.Parameters, entry(p, "", vhost.Parameter{Name: name, Value: bytes.Clone(o.Raw("value"))}))
	}
}

func (p *parser) readParameter(o *Object) {
	o.Require("component", "value")
	switch in, name, component := p.vhostOf(o), p.nameOf(o), o.Text("component"); component {
	case LimitsComponent:
		p.Limits = append(p.Limits, entry(p, in, o.Limits("value", vhost.CheckVHostLimit)))
	case OperatorPolicyComponent:
		o.Nested("value", func(o *Object) { p.addPolicy(in, o.Policy(name, true)) })
	case spec.ShovelComponent, spec.UpstreamComponent, spec.SetComponent:
		p.readComponent(o, in, component, name)
	default:
		p.skip("%s '%s' in vhost '%s': parameters of this component are not supported", component, name, in)
	}
}

func (p *parser) readPolicy(o *Object) { p.addPolicy(p.vhostOf(o), o.Policy(p.nameOf(o), false)) }

func (p *parser) addPolicy(in string, policy vhost.Policy) {
	var dropped []string
	policy.Definition, dropped = usablePolicy(policy)
	switch keys := strings.Join(dropped, ", "); {
	case keys != "" && len(policy.Definition) == 0:
		p.skip("policy '%s' has only keys that are not supported: %s", policy.Name, keys)
		return
	case keys != "":
		p.skip("policy '%s' was imported without these keys, which are not supported: %s", policy.Name, keys)
	}
	p.Policies = append(p.Policies, entry(p, in, policy))
}

func (p *parser) leaveOut(r reply.Resource, format string, args ...any) {
	p.left[r] = true
	p.skip("%s: %s", r, fmt.Sprintf(format, args...))
}

func (p *parser) noteDropped(r reply.Resource, arguments []string) {
	if len(arguments) > 0 {
		p.skip("%s was imported without these arguments: %s", r, strings.Join(arguments, ", "))
	}
}

func (p *parser) readExchange(o *Object) {
	in, def := p.vhostOf(o), o.Exchange(p.nameOf(o), true)
	if def.Name == "amq.rabbitmq.log" { // RabbitMQ's own, which some exports list
		return
	}
	r := reply.Exchange(in, def.Name)
	if strings.HasPrefix(def.Type, "x-") && !exchange.KnownType(def.Type) {
		p.leaveOut(r, "the type %s is not supported", def.Type)
		return
	}
	var dropped []string
	def.Arguments, dropped = usableExchangeArguments(def)
	p.noteDropped(r, dropped)
	p.Exchanges = append(p.Exchanges, entry(p, in, def))
}

func (p *parser) readQueue(o *Object) {
	in, def := p.vhostOf(o), o.Queue(p.nameOf(o), true)
	def.VHost = in
	switch typ := def.DeclaredType(); {
	case strings.HasPrefix(string(typ), "rabbit_"): // that of a plugin, such as rabbit_mqtt_qos0_queue
		p.leaveOut(def.Resource(), "the type %s is not supported", typ)
	case (typ == queue.Quorum || typ == queue.Stream) && (def.AutoDelete || !def.Durable): // RabbitMQ passes over it in silence
		p.leaveOut(def.Resource(), "a %s queue must be durable and not auto-delete", typ)
	case def.Name == "":
		p.leaveOut(def.Resource(), "the name is empty")
	default:
		var dropped []string
		def.Arguments, dropped = usableQueueArguments(def, p.types[in], p.fromVersion3)
		p.noteDropped(def.Resource(), dropped)
		p.Queues = append(p.Queues, entry(p, in, def))
	}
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
	if def.Source == "" && (def.ToExchange || def.Key != def.Destination) {
		p.skip("the default exchange takes no bindings")
		return
	}
	e := entry(p, in, def)
	e.Optional = p.looseBindings
	p.Bindings = append(p.Bindings, e)
}
