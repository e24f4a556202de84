package definitions

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// RabbitMQVersion is the release whose formats and behaviour the API follows.
const RabbitMQVersion = "4.2.0"

// Export returns the broker's definitions.
func Export(r *vhost.Registry, version string) Map {
	sections := exportSections(r.VHosts())
	for _, name := range []string{"users", "vhosts", "permissions", "topic_permissions"} {
		sections[name] = []Map{}
	}
	for _, v := range r.VHosts() {
		sections["vhosts"] = append(sections["vhosts"], VHostMap(v))
	}
	for _, u := range r.Users.All() {
		sections["users"] = append(sections["users"], UserMap(u))
		sections["permissions"] = append(sections["permissions"], PermissionMaps(u)...)
		sections["topic_permissions"] = append(sections["topic_permissions"], TopicPermissionMaps(u)...)
	}
	sections["global_parameters"] = GlobalParameterMaps(r)
	return exportFile(sections, version, Map{"rabbitmq_definition_format": "cluster", "original_cluster_name": r.ClusterName()})
}

// ExportVHost returns one vhost's definitions, which do not name it.
func ExportVHost(v *vhost.VHost, version string) Map {
	sections := exportSections([]*vhost.VHost{v})
	for _, entries := range sections {
		for _, e := range entries {
			delete(e, "vhost")
		}
	}
	return exportFile(sections, version, Map{
		"rabbitmq_definition_format": "single_virtual_host", "original_vhost_name": v.Name, "metadata": VHostMap(v)["metadata"],
	})
}

func exportFile(sections map[string][]Map, version string, file Map) Map {
	maps.Copy(file, Map{"rabbit_version": RabbitMQVersion, "rabbitmq_version": RabbitMQVersion, "product_name": "settmq", "product_version": version})
	for name, entries := range sections {
		file[name] = entries
	}
	return file
}

// exportSections leaves out what an import would not create: exclusive and
// server-named queues, built-in exchanges, and the bindings of those queues.
func exportSections(vhosts []*vhost.VHost) map[string][]Map {
	s := map[string][]Map{"parameters": {}, "policies": {}, "exchanges": {}, "queues": {}, "bindings": {}}
	for _, v := range vhosts {
		s["parameters"] = append(s["parameters"], ParameterMaps(v)...)
		for _, p := range v.Policies() {
			if !p.Operator {
				s["policies"] = append(s["policies"], PolicyMap(v.Name, p))
			}
		}
		exchanges, queues := map[string]bool{}, map[string]bool{}
		for _, x := range v.Exchanges() {
			if exchanges[x.Name] = true; x.Name != "" && !strings.HasPrefix(x.Name, "amq.") {
				s["exchanges"] = append(s["exchanges"], ExchangeMap(v.Name, x))
			}
		}
		for _, q := range v.Queues() {
			if q.Owner == 0 && !strings.HasPrefix(q.Name, "amq.") {
				queues[q.Name] = true
				s["queues"] = append(s["queues"], QueueMap(q))
			}
		}
		// This also drops a binding whose ends were declared since they were listed.
		for _, b := range v.Bindings() {
			if exchanges[b.Source] && ((b.ToExchange && exchanges[b.Destination]) || (!b.ToExchange && queues[b.Destination])) {
				s["bindings"] = append(s["bindings"], BindingMap(v.Name, b))
			}
		}
	}
	return s
}

// Strings returns list, or for nil an empty one, which JSON shows as [].
func Strings(list []string) []string { return append([]string{}, list...) }

// VHostMap returns the definition of a vhost.
func VHostMap(v *vhost.VHost) Map {
	m := v.Metadata()
	metadata := Map{"description": m.Description, "tags": Strings(m.Tags), "default_queue_type": cmp.Or(m.DefaultQueueType, queue.Classic)}
	out := maps.Clone(metadata)
	if m.Protected {
		metadata["protected_from_deletion"] = true
	}
	out["name"], out["metadata"] = v.Name, metadata
	return out
}

// UserMap returns the definition of a user.
func UserMap(u *auth.User) Map {
	limits := map[string]int64{}
	maps.Copy(limits, u.Limits)
	return Map{
		"name": u.Name, "tags": Strings(u.Tags), "limits": limits,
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
func GlobalParameterMaps(r *vhost.Registry) []Map {
	all, parameters := []Map{}, r.Parameters()
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		all = append(all, Map{"name": name, "value": parameters[name]})
	}
	return all
}

// ParameterMaps returns a vhost's limits and operator policies as parameters.
func ParameterMaps(v *vhost.VHost) (all []Map) {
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

func policyValue(p *vhost.Policy) Map {
	return Map{"pattern": p.Pattern.String(), "apply-to": p.ApplyTo, "priority": p.Priority, "definition": TableMap(p.Definition)}
}

// PolicyMap returns the definition of a policy.
func PolicyMap(in string, p *vhost.Policy) Map {
	m := policyValue(p)
	m["vhost"], m["name"] = in, p.Name
	return m
}

// ExchangeMap returns the definition of an exchange.
func ExchangeMap(in string, x *vhost.Exchange) Map {
	return Map{
		"vhost": in, "name": x.Name, "type": x.Type, "durable": x.Durable, "auto_delete": x.AutoDelete, "internal": x.Internal,
		"arguments": TableMap(x.Arguments),
	}
}

// QueueMap returns the definition of a queue. Its arguments name its type, so
// that it stays the same under any default.
func QueueMap(q *queue.Queue) Map {
	arguments := TableMap(q.Arguments)
	arguments["x-queue-type"] = string(q.Type)
	return Map{"vhost": q.VHost, "name": q.Name, "durable": q.Durable, "auto_delete": q.AutoDelete, "arguments": arguments}
}

// BindingMap returns the definition of a binding.
func BindingMap(in string, b vhost.BindingDefinition) Map {
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	return Map{
		"vhost": in, "source": b.Source, "destination": b.Destination, "destination_type": kind, "routing_key": b.Key,
		"arguments": TableMap(b.Arguments),
	}
}
