package definitions

import (
	"cmp"
	"encoding/base64"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/session"
)

// RabbitMQVersion is the release whose formats and behaviour the API follows.
const RabbitMQVersion = "4.2.0"

// Export returns the broker's definitions. Each section is an iter.Seq[Map],
// which makes its entries while they are written.
func Export(r *session.Admin, version string) Map {
	vhosts, users := r.VHosts(), r.Users.All()
	file := exportFile(vhosts, version, func(Map) {})
	// A permission in a vhost that came after the list could not be imported.
	listed := func(of func(*auth.User) []Map) iter.Seq[Map] {
		return MapsOfEach(users, func(u *auth.User) []Map {
			return slices.DeleteFunc(of(u), func(m Map) bool { return !hasName(vhosts, m["vhost"].(string), vhostName) })
		})
	}
	maps.Copy(file, Map{
		"rabbitmq_definition_format": "cluster", "original_cluster_name": r.ClusterName(),
		"vhosts": Maps(vhosts, VHostMap), "users": Maps(users, UserMap), "global_parameters": slices.Values(GlobalParameterMaps(r)),
		"permissions": listed(PermissionMaps), "topic_permissions": listed(TopicPermissionMaps),
	})
	return file
}

// ExportVHost is Export for one vhost, whose entries do not name it.
func ExportVHost(v *session.VHost, version string) Map {
	file := exportFile([]*session.VHost{v}, version, func(entry Map) { delete(entry, "vhost") })
	maps.Copy(file, Map{
		"rabbitmq_definition_format": "single_virtual_host", "original_vhost_name": v.Name, "metadata": VHostMap(v)["metadata"],
		"description": v.Metadata().Description, "limits": limitsOf(v.Metadata().Limits),
	})
	return file
}

func exportFile(vhosts []*session.VHost, version string, edit func(entry Map)) Map {
	all := make([]topology, len(vhosts))
	for i, v := range vhosts {
		all[i] = topologyOf(v)
	}
	section := func(of func(topology) iter.Seq[Map]) iter.Seq[Map] {
		return func(yield func(Map) bool) {
			for _, t := range all {
				for entry := range of(t) {
					edit(entry)
					if !yield(entry) {
						return
					}
				}
			}
		}
	}
	return Map{
		"rabbit_version": RabbitMQVersion, "rabbitmq_version": RabbitMQVersion, "product_name": "settmq", "product_version": version,
		"explanation": "Definitions exported by settmq " + version,
		"parameters":  section(func(t topology) iter.Seq[Map] { return slices.Values(exportedParameters(t.vhost)) }),
		"policies":    section(func(t topology) iter.Seq[Map] { return slices.Values(PolicyMaps(t.vhost, false)) }),
		"queues":      section(func(t topology) iter.Seq[Map] { return Maps(t.queues, QueueMap) }),
		"exchanges": section(func(t topology) iter.Seq[Map] {
			return Maps(t.exchanges, ExchangeMap)
		}),
		"bindings": section(func(t topology) iter.Seq[Map] {
			return Maps(t.bindings, func(b session.Binding) Map { return BindingMap(t.vhost.Name, b.Definition()) })
		}),
	}
}

// topology is what an export has of a vhost, by reference.
type topology struct {
	vhost     *session.VHost
	exchanges []session.Exchange
	queues    []*session.Queue
	bindings  []session.Binding
}

// topologyOf leaves out what an import would not create: exclusive and
// server-named queues, built-in exchanges, and the bindings of those queues.
func topologyOf(v *session.VHost) topology {
	t := topology{vhost: v, exchanges: v.Exchanges()}
	t.queues = slices.DeleteFunc(v.Queues(), func(q *session.Queue) bool { return q.Owner != 0 || strings.HasPrefix(q.Name, "amq.") })
	// This also drops a binding whose ends were declared since they were listed.
	t.bindings = slices.DeleteFunc(v.Bindings(), func(of session.Binding) bool {
		b := of.Definition()
		if !hasName(t.exchanges, b.Source, exchangeName) {
			return true
		}
		if b.ToExchange {
			return !hasName(t.exchanges, b.Destination, exchangeName)
		}
		return !hasName(t.queues, b.Destination, queueName)
	})
	t.exchanges = slices.DeleteFunc(t.exchanges, func(x session.Exchange) bool { return x.Name == "" || strings.HasPrefix(x.Name, "amq.") })
	return t
}

func vhostName(v *session.VHost) string      { return v.Name }
func exchangeName(x session.Exchange) string { return x.Name }
func queueName(q *session.Queue) string      { return q.Name }

func hasName[T any](sorted []T, name string, nameOf func(T) string) bool {
	_, found := slices.BinarySearchFunc(sorted, name, func(item T, name string) int { return strings.Compare(nameOf(item), name) })
	return found
}

// Maps renders items one at a time.
func Maps[T any](items []T, render func(T) Map) iter.Seq[Map] {
	return MapsOfEach(items, func(item T) []Map { return []Map{render(item)} })
}

// MapsOfEach joins what each of the items has.
func MapsOfEach[T any](items []T, of func(T) []Map) iter.Seq[Map] {
	return func(yield func(Map) bool) {
		for _, item := range items {
			for _, m := range of(item) {
				if !yield(m) {
					return
				}
			}
		}
	}
}

// limitsOf returns a copy, which JSON shows as {} if it is empty.
func limitsOf(limits map[string]int64) map[string]int64 {
	all := map[string]int64{}
	maps.Copy(all, limits)
	return all
}

// Strings returns list, or for nil an empty one, which JSON shows as [].
func Strings(list []string) []string { return append([]string{}, list...) }

// VHostMap returns the definition of a vhost.
func VHostMap(v *session.VHost) Map {
	m := v.Metadata()
	metadata := Map{"description": m.Description, "tags": Strings(m.Tags), "default_queue_type": cmp.Or(m.DefaultQueueType, argument.Classic)}
	out := maps.Clone(metadata)
	if m.Protected {
		metadata["protected_from_deletion"] = true
	}
	out["name"], out["metadata"] = v.Name, metadata
	return out
}

// UserMap returns the definition of a user.
func UserMap(u *auth.User) Map {
	return Map{
		"name": u.Name, "tags": Strings(u.Tags), "limits": limitsOf(u.Limits),
		"password_hash": base64.StdEncoding.EncodeToString(u.Password.Hash), "hashing_algorithm": cmp.Or(u.Password.Algorithm, auth.SHA256),
	}
}

// PermissionMaps returns a user's permissions, by vhost.
func PermissionMaps(u *auth.User) (all []Map) {
	for _, name := range slices.Sorted(maps.Keys(u.Permissions)) {
		p := u.Permissions[name]
		all = append(all, Map{"user": u.Name, "vhost": name, "configure": p.Configure.String(), "write": p.Write.String(), "read": p.Read.String()})
	}
	return all
}

// TopicPermissionMaps returns a user's topic permissions, by vhost and exchange.
func TopicPermissionMaps(u *auth.User) (all []Map) {
	for _, name := range slices.Sorted(maps.Keys(u.Topics)) {
		for _, x := range slices.Sorted(maps.Keys(u.Topics[name])) {
			p := u.Topics[name][x]
			all = append(all, Map{"user": u.Name, "vhost": name, "exchange": x, "write": p.Write.String(), "read": p.Read.String()})
		}
	}
	return all
}

// GlobalParameterMaps returns the global parameters, by name.
func GlobalParameterMaps(r *session.Admin) []Map {
	all, parameters := []Map{}, r.Parameters()
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		all = append(all, Map{"name": name, "value": parameters[name]})
	}
	return all
}

// ParameterMaps returns a vhost's limits and operator policies as parameters.
func ParameterMaps(v *session.VHost) (all []Map) {
	if limits := v.Metadata().Limits; len(limits) > 0 {
		all = append(all, Map{"vhost": v.Name, "component": LimitsComponent, "name": "limits", "value": limits})
	}
	for _, p := range v.Policies() {
		if p.Operator {
			all = append(all, Map{"vhost": v.Name, "component": OperatorPolicyComponent, "name": p.Name, "value": policyValue(p)})
		}
	}
	return all
}

func policyValue(p *session.Policy) Map {
	return Map{"pattern": p.Pattern.String(), "apply-to": p.ApplyTo, "priority": p.Priority, "definition": TableMap(p.Definition)}
}

// PolicyMap returns the definition of a policy.
func PolicyMap(in string, p *session.Policy) Map {
	m := policyValue(p)
	m["vhost"], m["name"] = in, p.Name
	return m
}

// PolicyMaps returns a vhost's policies of one kind.
func PolicyMaps(v *session.VHost, operator bool) (all []Map) {
	for _, p := range v.Policies() {
		if p.Operator == operator {
			all = append(all, PolicyMap(v.Name, p))
		}
	}
	return all
}

// ExchangeMap returns the definition of an exchange.
func ExchangeMap(x session.Exchange) Map {
	return Map{
		"vhost": x.VHost.Name, "name": x.Name, "type": x.Type, "durable": x.Durable, "auto_delete": x.AutoDelete, "internal": x.Internal,
		"arguments": TableMap(x.Arguments),
	}
}

// QueueMap returns the definition of a queue.
func QueueMap(q *session.Queue) Map {
	return Map{"vhost": q.VHost, "name": q.Name, "durable": q.Durable, "auto_delete": q.AutoDelete, "arguments": QueueArguments(q)}
}

// QueueArguments names the queue's type too, so that it stays the same under any default.
func QueueArguments(q *session.Queue) Map {
	arguments := TableMap(q.Arguments)
	arguments["x-queue-type"] = string(q.Type)
	return arguments
}

// BindingMap returns the definition of a binding.
func BindingMap(in string, b session.BindingDefinition) Map {
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	return Map{
		"vhost": in, "source": b.Source, "destination": b.Destination, "destination_type": kind, "routing_key": b.Key,
		"arguments": TableMap(b.Arguments),
	}
}
