package management

import (
	"maps"
	"os"
	"runtime"
	runtimemetrics "runtime/metrics"
	"slices"
	"strconv"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// overviewKey is whose view of the broker is sampled: a user's, or for all who
// see everything the empty one. What a user sees changes with its permissions.
type overviewKey struct {
	user    string
	version uint64
}

func (s *Server) overview(r *request) error {
	var totals vhost.Totals
	read := func(r *request) subject {
		if isMonitor(r.user) {
			totals = s.registry.Totals()
			return totalsSubject(overviewKey{}, &totals)
		}
		totals = vhost.Totals{}
		for _, v := range r.vhosts() {
			totals.Add(new(v.Totals()))
		}
		return totalsSubject(overviewKey{r.user.Name, s.registry.Users.Version()}, &totals)
	}
	watch(&s.samples, r, []*request{r}, read)
	flows := s.samples.rated(read(r))

	connections, err := r.connections()
	if err != nil {
		return err
	}
	o := object{
		"product_name": "settmq", "product_version": s.config.Version,
		"rabbitmq_version": definitions.RabbitMQVersion, "management_version": definitions.RabbitMQVersion,
		"erlang_version": "", "erlang_full_version": "", "go_version": runtime.Version(),
		"cluster_name": s.registry.ClusterName(), "node": s.config.NodeName,
		"rates_mode": "basic", "disable_stats": false, "enable_queue_totals": true, "is_op_policy_updating_enabled": true,
		"default_queue_type": queue.Classic, "exchange_types": exchangeTypes(), "alarms": s.alarms(),
		"queue_totals": splitDepths(flows), "message_stats": flows,
		"object_totals": object{
			"queues": totals.Queues, "exchanges": totals.Exchanges, "consumers": totals.Consumers,
			"connections": len(connections), "channels": countChannels(connections),
		},
	}
	if isMonitor(r.user) {
		listeners := []object{}
		for _, l := range s.config.Listeners {
			listeners = append(listeners, object{
				"node": s.config.NodeName, "protocol": l.Protocol, "ip_address": l.Addr.Addr().Unmap().String(), "port": l.Addr.Port(),
			})
		}
		o["listeners"], o["contexts"] = listeners, []object{}
	}
	return r.show(o)
}

func countChannels(connections []vhost.Connection) (n int) {
	for _, c := range connections {
		n += c.ChannelCount()
	}
	return n
}

func exchangeTypes() (all []object) {
	for _, t := range [][2]string{
		{"direct", "Routes by equal keys"}, {"fanout", "Routes to every binding"}, {"headers", "Routes by headers"},
		{"topic", "Routes by patterns of words"}, {"x-consistent-hash", "Spreads keys over bindings"},
		{"x-delayed-message", "Routes after a delay"},
	} {
		if exchange.KnownType(t[0]) {
			all = append(all, object{"name": t[0], "description": t[1], "enabled": true})
		}
	}
	return all
}

func (s *Server) alarms() []object {
	all, alarms := []object{}, s.registry.Alarms()
	for _, source := range slices.Sorted(maps.Keys(alarms)) {
		all = append(all, object{"source": source, "reason": alarms[source], "resource": source, "node": s.config.NodeName})
	}
	return all
}

// memoryUsed leaves out the store's mapped files, which the system can drop.
func memoryUsed() uint64 {
	samples := []runtimemetrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	runtimemetrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

func (s *Server) nodes() (all []object) {
	has, alarms := s.config.Resources(), s.registry.Alarms()
	own := object{
		"name": s.config.NodeName, "type": "disc", "running": true, "os_pid": strconv.Itoa(os.Getpid()),
		"uptime": time.Since(s.started).Milliseconds(), "processors": runtime.GOMAXPROCS(0), "partitions": []string{},
		"mem_used": memoryUsed(), "mem_limit": has.MemoryLimit, "mem_alarm": alarms["memory"] != "",
		"disk_used": has.DiskUsed, "disk_free": has.DiskFree, "disk_free_limit": has.DiskFreeLimit, "disk_free_alarm": alarms["disk"] != "",
		"fd_used": has.Descriptors, "fd_total": has.DescriptorLimit, "exchange_types": exchangeTypes(),
	}
	if s.config.Members == nil {
		return []object{own}
	}
	for _, m := range s.config.Members() {
		o := object{"name": m.Name, "type": "disc", "running": m.Running}
		if m.Name == s.config.NodeName {
			o = own
		}
		o["cluster"] = m
		all = append(all, o)
	}
	return all
}

func (s *Server) listNodes(r *request) error { return r.list(s.nodes()) }

func (s *Server) getNode(r *request) error {
	for _, o := range s.nodes() {
		if o["name"] == r.PathValue("name") {
			return r.show(o)
		}
	}
	return errNotFound
}

// featureFlags are those of RabbitMQ's that clients look for before they use a
// feature. NServiceBus does not start without stream_queue.
var featureFlags = []string{
	"detailed_queues_endpoint", "drop_unroutable_metric", "empty_basic_get_metric", "implicit_default_bindings",
	"quorum_queue", "stream_queue", "user_limits", "virtual_host_metadata",
}

func listFeatureFlags(r *request) error {
	var all []object
	for _, name := range featureFlags {
		all = append(all, object{"name": name, "desc": "", "doc_url": "", "state": "enabled", "stability": "required", "provided_by": "rabbit"})
	}
	return r.list(all)
}

func enableFeatureFlag(r *request) error {
	if name := r.PathValue("name"); !slices.Contains(featureFlags, name) {
		return badRequest("unsupported feature flag %s", name)
	}
	return r.done(nil)
}
