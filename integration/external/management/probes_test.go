package management

// probe is one request to a route of RabbitMQ's dispatcher.
type probe struct {
	method string
	// route is spelt as the dispatcher spells it.
	route string
	// with gives values to the route's variables where the scene's own will not
	// do, as "name=value&name=value".
	with string
	body string
}

const (
	policyBody     = `{"pattern":"^spare$","definition":{"max-length":5}}`
	permissionBody = `{"configure":".*","write":".*","read":".*"}`
	topicBody      = `{"exchange":"events","write":".*","read":".*"}`
	limitBody      = `{"value":1000}`
	replicaBody    = `{"node":"{node}"}`
	growBody       = `{"vhost_pattern":"^none$","queue_pattern":".*","strategy":"all"}`
)

// reads change nothing, and are sent while the scene's traffic runs.
var reads = []probe{
	{route: "/overview"}, {route: "/cluster-name"}, {route: "/extensions"}, {route: "/whoami"}, {route: "/version"},
	{route: "/nodes"}, {route: "/nodes/:node"}, {route: "/nodes/:node?memory=true&binary=true"},
	{route: "/nodes/:node/memory"}, {route: "/nodes/:node/memory/relative"},
	{route: "/nodes/:node/memory/ets"}, {route: "/nodes/:node/memory/ets/relative"},
	{route: "/nodes/:node/memory/ets/:filter"}, {route: "/nodes/:node/memory/ets/:filter/relative"},
	{route: "/nodes/:node/memory", with: "node=absent@nowhere"},
	{route: "/all-configuration"}, {route: "/definitions"}, {route: "/definitions/:vhost"},
	{route: "/parameters"}, {route: "/parameters/:component"}, {route: "/parameters/:component/:vhost"},
	{route: "/parameters/:component/:vhost/:name", with: "name=limits"},
	{route: "/global-parameters"}, {route: "/global-parameters/:name"},
	{route: "/policies"}, {route: "/policies/:vhost"}, {route: "/policies/:vhost/:name"},
	{route: "/operator-policies"}, {route: "/operator-policies/:vhost"}, {route: "/operator-policies/:vhost/:name"},
	{route: "/vhost-limits"}, {route: "/vhost-limits/:vhost"},
	{route: "/connections"}, {route: "/connections/:connection"}, {route: "/connections/username/:username"},
	{route: "/connections/:connection/channels"}, {route: "/connections/:connection/sessions"},
	{route: "/channels"}, {route: "/channels/:channel"}, {route: "/consumers"}, {route: "/consumers/:vhost"},
	{route: "/exchanges"}, {route: "/exchanges/:vhost"}, {route: "/exchanges/:vhost/:exchange"},
	{route: "/exchanges/:vhost/:exchange/bindings/source"},
	{route: "/exchanges/:vhost/:exchange/bindings/destination", with: "exchange=onward"},
	{route: "/queues"}, {route: "/queues/detailed"}, {route: "/queues/:vhost"},
	{route: "/queues/:vhost?page=1"}, {route: "/queues/:vhost?disable_stats=true&enable_queue_totals=true"},
	{route: "/queues/:vhost/:queue"},
	{route: "/queues/:vhost/:queue", with: "queue=quorum"}, {route: "/queues/:vhost/:queue", with: "queue=stream"},
	{route: "/queues/:vhost/:queue", with: "queue=backlog"}, {route: "/queues/:vhost/:queue", with: "queue=single"},
	{route: "/queues/:vhost/:queue", with: "queue=exclusive"},
	{route: "/queues/:vhost/:queue?lengths_age=60&lengths_incr=5&msg_rates_age=60&msg_rates_incr=5"},
	{route: "/queues/:vhost/:destination/bindings"},
	{route: "/queues/quorum/:vhost/:queue/status", with: "queue=quorum"}, {route: "/queues/quorum/:vhost/:queue/status"},
	{route: "/bindings"}, {route: "/bindings/:vhost"},
	{route: "/bindings/:vhost/e/:source/:dtype/:destination"}, {route: "/bindings/:vhost/e/:source/:dtype/:destination/:props"},
	{route: "/vhosts"}, {route: "/vhosts/:vhost"},
	{route: "/vhosts/:vhost/permissions"}, {route: "/vhosts/:vhost/topic-permissions"},
	{route: "/vhosts/:vhost/connections"}, {route: "/vhosts/:vhost/channels"},
	{route: "/users"}, {route: "/users/without-permissions"}, {route: "/users/:user"},
	{route: "/users/:user/permissions"}, {route: "/users/:user/topic-permissions"},
	{route: "/user-limits"}, {route: "/user-limits/:user"},
	{route: "/feature-flags"}, {route: "/deprecated-features"}, {route: "/deprecated-features/used"},
	{route: "/permissions"}, {route: "/permissions/:vhost/:user"},
	{route: "/topic-permissions"}, {route: "/topic-permissions/:vhost/:user"}, {route: "/topic-permissions/:vhost/:user/:exchange"},
	{route: "/aliveness-test/:vhost"}, {route: "/healthchecks/node"}, {route: "/healthchecks/node/:node"},
	{route: "/healthchecks/node/:node", with: "node=absent@nowhere"},
	{route: "/health/checks/alarms"}, {route: "/health/checks/local-alarms"},
	{route: "/health/checks/metadata-store/initialized"}, {route: "/health/checks/metadata-store/initialized/with-data"},
	{route: "/health/checks/certificate-expiration/:within/:unit"},
	{route: "/health/checks/port-listener/:port"}, {route: "/health/checks/port-listener/:port", with: "port=1"},
	{route: "/health/checks/protocol-listener/:protocols"}, {route: "/health/checks/protocol-listener/:protocols", with: "protocols=stream"},
	{route: "/health/checks/virtual-hosts"},
	{route: "/health/checks/quorum-queues-without-elected-leaders/all-vhosts/"},
	{route: "/health/checks/quorum-queues-without-elected-leaders/vhost/:vhost/"},
	{route: "/health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/:pattern"},
	{route: "/health/checks/quorum-queues-without-elected-leaders/vhost/:vhost/pattern/:pattern"},
	{route: "/health/checks/node-is-quorum-critical"}, {route: "/health/checks/is-in-service"},
	{route: "/health/checks/below-node-connection-limit"}, {route: "/health/checks/ready-to-serve-clients"},
	{route: "/health/checks/reached-target-cluster-size"},
	{route: "/auth"}, {route: "/auth/attempts/:node"}, {route: "/auth/attempts/:node/source"},
	{route: "/auth/hash_password/:password"}, {route: "/config/effective"},
}

// changes are sent after the reads, in this order.
var changes = []probe{
	{"PUT", "/cluster-name", "", `{"name":"{cluster}"}`},
	{"POST", "/all-configuration", "", `{"queues":[]}`},
	{"POST", "/definitions", "", `{"queues":[]}`},
	{"POST", "/definitions/:vhost", "", `{"queues":[]}`},
	{"PUT", "/parameters/:component/:vhost/:name", "name=limits", `{"value":{"max-queues":1000}}`},
	{"DELETE", "/parameters/:component/:vhost/:name", "name=limits", ""},
	{"PUT", "/global-parameters/:name", "", `{"value":{"a":2}}`},
	{"DELETE", "/global-parameters/:name", "", ""},
	{"PUT", "/policies/:vhost/:name", "name=spare", policyBody},
	{"DELETE", "/policies/:vhost/:name", "name=spare", ""},
	{"PUT", "/operator-policies/:vhost/:name", "name=spare", policyBody},
	{"DELETE", "/operator-policies/:vhost/:name", "name=spare", ""},
	{"PUT", "/vhost-limits/:vhost/:name", "name=max-queues", limitBody},
	{"DELETE", "/vhost-limits/:vhost/:name", "name=max-queues", ""},
	{"PUT", "/exchanges/:vhost/:exchange", "exchange=spare", `{"type":"fanout"}`},
	{"DELETE", "/exchanges/:vhost/:exchange", "exchange=spare", ""},
	{"POST", "/exchanges/:vhost/:exchange/publish", "", `{"routing_key":"backlog","properties":{},"payload":"a","payload_encoding":"string"}`},
	{"POST", "/queues/:vhost/:queue/get", "queue=backlog", `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`},
	{"POST", "/queues/:vhost/:queue/actions", "", `{"action":"sync"}`},
	{"POST", "/queues/:vhost/:queue/actions", "queue=absent", `{"action":"sync"}`},
	{"DELETE", "/queues/:vhost/:queue/contents", "queue=backlog", ""},
	{"PUT", "/queues/:vhost/:queue", "queue=spare", `{"durable":true}`},
	{"POST", "/bindings/:vhost/e/:source/:dtype/:destination", "destination=spare", `{"routing_key":"spare"}`},
	{"DELETE", "/bindings/:vhost/e/:source/:dtype/:destination/:props", "destination=spare&props=spare", ""},
	{"DELETE", "/queues/:vhost/:queue", "queue=spare", ""},
	{"POST", "/queues/quorum/:vhost/:queue/replicas/add", "queue=quorum", replicaBody},
	{"DELETE", "/queues/quorum/:vhost/:queue/replicas/delete", "queue=quorum", replicaBody},
	{"POST", "/queues/quorum/replicas/on/:node/grow", "", growBody},
	{"DELETE", "/queues/quorum/replicas/on/:node/shrink", "", ""},
	{"POST", "/rebalance/queues", "", ""},
	{"PUT", "/vhosts/:vhost", "", `{"description":"d"}`},
	{"POST", "/vhosts/:vhost/deletion/protection", "", ""},
	{"DELETE", "/vhosts/:vhost", "", ""},
	{"DELETE", "/vhosts/:vhost/deletion/protection", "", ""},
	{"POST", "/vhosts/:vhost/start/:node", "", ""},
	{"PUT", "/user-limits/:user/:name", "name=max-channels", limitBody},
	{"DELETE", "/user-limits/:user/:name", "name=max-channels", ""},
	{"PUT", "/feature-flags/:name/enable", "name=stream_queue", "{}"},
	{"PUT", "/topic-permissions/:vhost/:user", "", topicBody},
	{"DELETE", "/topic-permissions/:vhost/:user/:exchange", "", ""},
	{"PUT", "/topic-permissions/:vhost/:user/:exchange", "", topicBody},
	{"DELETE", "/topic-permissions/:vhost/:user", "", ""},
	{"PUT", "/permissions/:vhost/:user", "", permissionBody},
	{"DELETE", "/connections/:connection", "", ""},
	{"DELETE", "/connections/username/:username", "", ""},
	{"DELETE", "/permissions/:vhost/:user", "", ""},
	{"PUT", "/users/:user", "", `{"password":"other","tags":""}`},
	{"DELETE", "/users/:user", "", ""},
	{"POST", "/users/bulk-delete", "", `{"users":["absent"]}`},
	{"DELETE", "/auth/attempts/:node", "", ""},
	{"DELETE", "/auth/attempts/:node/source", "", ""},
	{"DELETE", "/reset", "", ""},
	{"DELETE", "/reset/:node", "", ""},
	{"POST", "/login", "", `{"username":"absent","password":"wrong"}`},
}
