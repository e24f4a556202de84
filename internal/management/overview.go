package management

import (
	"runtime"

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

func exchangeTypes() (all []object) {
	for _, t := range [][2]string{
		{"direct", "Routes by equal keys"}, {"fanout", "Routes to every binding"}, {"headers", "Routes by headers"},
		{"topic", "Routes by patterns of words"}, {"x-consistent-hash", "Spreads keys over bindings"},
		{"x-delayed-message", "Routes after a delay"}, {"x-modulus-hash", "Spreads keys evenly over bindings"},
		{"x-random", "Routes to one binding at random"}, {"x-local-random", "Routes to one binding at random"},
	} {
		all = append(all, object{"name": t[0], "description": t[1], "enabled": true})
	}
	return all
}
