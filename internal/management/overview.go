package management

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/session"
)

// brokerTotals and totalsOf take turns, since each holds a list of queues while
// it works, and any number of requests may ask.
func (s *Server) brokerTotals() session.Totals {
	s.summing.Lock()
	defer s.summing.Unlock()
	return s.admin.Totals()
}

func (s *Server) totalsOf(vhosts ...*session.VHost) (sum session.Totals) {
	s.summing.Lock()
	defer s.summing.Unlock()
	for _, v := range vhosts {
		sum.Add(new(v.Totals()))
	}
	return sum
}

func churnCounts(queues session.QueueChurn, clients session.ClientCounts) []count {
	return []count{
		{"connection_created", clients.ConnectionsOpened}, {"connection_closed", clients.ConnectionsClosed},
		{"channel_created", clients.ChannelsOpened}, {"channel_closed", clients.ChannelsClosed},
		{"queue_declared", queues.Declared}, {"queue_created", queues.Created}, {"queue_deleted", queues.Deleted},
	}
}

// overviewKey is a hash of the names of the vhosts that are summed, or zero for the whole broker.
type overviewKey [sha256.Size]byte

// scope returns the vhosts that an overview sums: the one that it names, or those that its user
// sees. The whole broker, with the counters of deleted vhosts, is a single nil.
func (s *Server) scope(r *request) ([]*session.VHost, error) {
	name := r.URL.Query().Get("vhost")
	switch {
	case name == "" && isMonitor(r.user):
		return []*session.VHost{nil}, nil
	case name == "":
		return r.vhosts(), nil
	case !isMonitor(r.user) && !r.sees(name):
		return nil, refused("User not authorised to access virtual host")
	}
	if r.vhost = s.admin.VHost(name); r.vhost == nil {
		return nil, errNotFound
	}
	return r.vhosts(), nil
}

// sums returns the sums over a scope.
func (s *Server) sums(vhosts []*session.VHost) (overviewKey, session.Totals, session.ClientCounts) {
	byVHost, clients := s.admin.ClientCounts()
	if slices.Contains(vhosts, nil) {
		return overviewKey{}, s.brokerTotals(), clients
	}
	clients, seen := session.ClientCounts{}, sha256.New()
	for _, v := range vhosts {
		clients.Add(byVHost[v])
		_, _ = fmt.Fprintf(seen, "%q", v.Name) // a hash takes all
	}
	return overviewKey(seen.Sum(nil)), s.totalsOf(vhosts...), clients
}

func (s *Server) overview(r *request) error {
	vhosts, err := s.scope(r)
	if err != nil {
		return err
	}
	var totals session.Totals
	read := func(vhosts []*session.VHost) subject {
		key, t, clients := s.sums(vhosts)
		totals = t
		return subject{key, append([]count{{"confirm", clients.Confirmed}, {"disk_reads", 0}, {"disk_writes", 0}}, churnCounts(t.Churn, clients)...)}
	}
	watch(s.samples, r, [][]*session.VHost{vhosts}, read)
	confirms, churnRates := s.samples.rated(read(vhosts)).cut(3)
	queueTotals, flows := s.recorder.ofVHosts(vhosts...).rated(totalCounts(&totals), totalDepths).cut(totalDepths)

	connections, err := r.connections()
	if err != nil {
		return err
	}
	o := object{
		"product_name": "settmq", "product_version": s.config.Version, "management_version": definitions.RabbitMQVersion,
		"go_version": runtime.Version(), "cluster_name": s.admin.ClusterName(), "node": s.config.NodeName,
		"cluster_tags": s.clusterTags(), "node_tags": object{},
		"rates_mode": "basic", "disable_stats": false, "enable_queue_totals": true, "is_op_policy_updating_enabled": true,
		"sample_retention_policies": object{"global": keptAges, "basic": keptAges, "detailed": []int{}}, "statistics_db_event_queue": 0,
		"default_queue_type": argument.Classic, "exchange_types": exchangeTypes(), "alarms": s.alarms(),
		"known_arguments": object{"queue": argument.QueueArguments(), "exchange": exchangeArguments},
		"queue_totals":    queueTotals, "message_stats": flows.and(confirms), "churn_rates": churnRates,
		"object_totals": object{
			"queues": totals.Queues, "exchanges": totals.Exchanges, "consumers": totals.Consumers,
			"connections": len(connections), "channels": countChannels(connections),
		},
	}
	maps.Copy(o, versions())
	if isMonitor(r.user) {
		o["listeners"], o["contexts"] = s.listeners(), s.contexts()
	}
	return r.show(o)
}

// keptAges are the seconds up to which the history has each of its steps.
var keptAges = []int{600, 3600, 86400}

// status is what the console asks for all the time, so it looks at no queue and no connection.
func (s *Server) status(r *request) error {
	names := []string{}
	for _, v := range r.vhosts() {
		names = append(names, v.Name)
	}
	return r.ok(object{"alarms": s.alarms(), "vhosts": names})
}

// clusterTags returns the global parameter in which RabbitMQ keeps them.
func (s *Server) clusterTags() value {
	if tags := s.admin.Parameters()["cluster_tags"]; len(tags) > 0 && tags[0] == '{' {
		return tags
	}
	return object{}
}

func versions() object {
	return object{"rabbitmq_version": definitions.RabbitMQVersion, "erlang_version": "", "erlang_full_version": "", "crypto_lib_version": ""}
}

func getVersion(r *request) error { return r.ok(definitions.RabbitMQVersion) }

// getErlangEnvironment lists the Erlang applications and their settings, as a term.
func getErlangEnvironment(r *request) error {
	r.w.Header().Set("Content-Type", "text/plain")
	_, _ = io.WriteString(r.w, "[]\n") // a client that has gone needs no answer
	return nil
}

func (s *Server) listeners() []object {
	all := []object{}
	for _, l := range s.config.Listeners {
		all = append(all, object{
			"node": s.config.NodeName, "protocol": l.Protocol, "ip_address": l.Addr.Addr().Unmap().String(), "port": l.Addr.Port(),
			"tls": strings.HasPrefix(l.Protocol, "https") || strings.HasSuffix(l.Protocol, "/ssl"), "socket_opts": []object{},
		})
	}
	return all
}

// contexts is the HTTP listeners, in which RabbitMQ gives the port as text.
func (s *Server) contexts() []object {
	all := []object{}
	for _, l := range s.config.Listeners {
		if l.Protocol == "http" || l.Protocol == "https" {
			all = append(all, object{
				"node": s.config.NodeName, "description": "settmq management", "path": "/", "ip": l.Addr.Addr().Unmap().String(),
				"port": strconv.Itoa(int(l.Addr.Port())), "cowboy_opts": "[]", "ssl_opts": []object{},
			})
		}
	}
	return all
}

// knownExchangeTypes has for each type the plugin that gives it to RabbitMQ, if any.
var knownExchangeTypes = []struct{ name, description, plugin string }{
	{"direct", "Routes by equal keys", ""},
	{"fanout", "Routes to every binding", ""},
	{"headers", "Routes by headers", ""},
	{"topic", "Routes by patterns of words", ""},
	{"x-consistent-hash", "Spreads keys over bindings", "rabbitmq_consistent_hash_exchange"},
	{"x-delayed-message", "Routes after a delay", "rabbitmq_delayed_message_exchange"},
	{"x-half-message", "Routes once the sender has committed", ""},
	{"x-jms-topic", "Routes by the selectors of RabbitMQ's JMS client", "rabbitmq_jms_topic_exchange"},
	{"x-local-random", "Routes to one binding at random", ""},
	{"x-message-deduplication", "Routes to every binding, and drops duplicates", "rabbitmq_message_deduplication"},
	{"x-modulus-hash", "Spreads keys over a fixed set of bindings", ""},
	{"x-random", "Routes to one binding at random", "rabbitmq_random_exchange"},
}

// exchangeArguments are those that an exchange of some type acts on or checks.
var exchangeArguments = []string{
	"alternate-exchange", "hash-header", "hash-property", "x-delayed-type", "x-cache-size", "x-cache-ttl", "x-cache-persistence",
	"x-half-type", "x-check-queue", "x-check-interval", "x-check-limit", "x-decision-window",
}

func exchangeTypes() (all []object) {
	for _, t := range knownExchangeTypes {
		if session.KnownExchangeType(t.name) {
			all = append(all, object{"name": t.name, "description": t.description, "enabled": true})
		}
	}
	return all
}

// plugins names those of RabbitMQ whose work settmq does, since clients look
// for them before they use a feature.
func plugins() []string {
	names := []string{"rabbitmq_management", "rabbitmq_prometheus"}
	for _, t := range knownExchangeTypes {
		if t.plugin != "" && session.KnownExchangeType(t.name) {
			names = append(names, t.plugin)
		}
	}
	return names
}
