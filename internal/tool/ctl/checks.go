package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/control"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

const (
	noAlarms       = "Node %s reported no alarms, local or clusterwide"
	metadataBanner = "Checking if metadata store on node {node} has finished initializing ..."
)

var checkCommands = []command{
	{synopsis: "alarms", banner: "Asking node {node} to report any known resource alarms ...", run: listAlarms},
	{synopsis: "check_alarms", banner: "Asking node {node} to report any local resource alarms ...", run: func(c *call) error {
		others, err := c.alarmsOfOthers()
		if err != nil {
			return err
		}
		return c.checkAlarms(append(c.localAlarms(), others...), noAlarms)
	}},
	{synopsis: "check_local_alarms", banner: "Asking node {node} to report any local resource alarms ...", run: func(c *call) error {
		return c.checkAlarms(c.localAlarms(), "Node %s reported no local alarms")
	}},
	{synopsis: "check_virtual_hosts", banner: "Checking if all vhosts are running on node {node} ...", run: func(c *call) error {
		return c.check("virtual-hosts", "Node %s reported all vhosts as running", c.node.Name)
	}},
	{synopsis: "check_if_metadata_store_is_initialized", banner: metadataBanner, run: checkMetadata},
	{synopsis: "check_if_metadata_store_is_initialized_with_data", banner: metadataBanner, run: checkMetadata},
	{synopsis: "check_if_node_is_quorum_critical", banner: "Checking if node {node} is critical for quorum of any queues/streams ...", run: func(c *call) error {
		if !c.node.Clustered {
			return c.passed("Node %s seems to be the only one in a single node cluster, the check does not apply", c.node.Name)
		}
		return c.check("node-is-quorum-critical", "Node %s reported no queues/streams with minimum quorum", c.node.Name)
	}},
	{
		synopsis: "check_certificate_expiration", options: "within= unit=", run: checkCertificates,
		banner: "Checking certificate expiration for all certificates on node {node} ...",
	},
	{
		// It checks nothing in RabbitMQ either, but a probe had better fail when no client is served.
		synopsis: "node_health_check", run: func(c *call) error { return c.done(c.serving()) },
		banner: "This command is DEPRECATED and is a no-op. It will be removed in a future version. \n" +
			"Use one of the options covered in https://www.rabbitmq.com/monitoring.html#health-checks instead.",
	},

	{synopsis: "listeners", banner: "Asking node {node} to report its protocol listeners ...", run: func(c *call) error {
		if c.wantsJSON() {
			return c.say(object{"result": "ok", "node": c.node.Name, "listeners": c.listenerObjects()}, "")
		}
		c.printListeners("Interface")
		return nil
	}},
	{synopsis: "check_port_listener PORT", banner: "Asking node {node} if there's an active listener on port {1} ...", run: checkPort},
	{synopsis: "check_protocol_listener PROTOCOL", banner: "Asking node {node} if there's an active listener for protocol {1} ...", run: checkProtocol},
	{synopsis: "check_port_connectivity", options: "address=", timeout: 30 * time.Second, run: checkConnectivity},
}

// check passes if one of the API's health checks does.
func (c *call) check(path, format string, values ...any) error {
	if err := c.api.Get(c.ctx, "health/checks/"+path, nil); err != nil {
		return err
	}
	return c.passed(format, values...)
}

func checkMetadata(c *call) error {
	return c.check("metadata-store/initialized", "Metadata store on node %s has completed its initialization", c.node.Name)
}

func checkCertificates(c *call) error {
	within, err := c.number("within", 4)
	if err != nil {
		return err
	}
	unit := strings.ToLower(cmp.Or(c.options["unit"], "weeks"))
	path := apiclient.Path("certificate-expiration", strconv.Itoa(within), unit)
	if within == 1 {
		unit = strings.TrimSuffix(unit, "s")
	}
	return c.check(path, "No certificates are expiring within %d %s.", within, unit)
}

func (c *call) localAlarms() []string {
	names := map[string]string{"memory": "Memory", "disk": "Free disk space", "descriptors": "File descriptor limit"}
	lines := []string{}
	for _, source := range slices.Sorted(maps.Keys(c.node.Alarms)) {
		lines = append(lines, cmp.Or(names[source], source)+" alarm on node "+c.node.Name)
	}
	return lines
}

// alarmsOfOthers asks the leader, which knows of an alarm anywhere, and so only if this node has none.
func (c *call) alarmsOfOthers() ([]string, error) {
	if !c.node.Clustered || len(c.node.Alarms) > 0 {
		return []string{}, nil
	}
	err := c.get(nil, "health", "checks", "alarms")
	if e, ok := errors.AsType[*apiclient.Error](err); ok && e.Status == http.StatusServiceUnavailable {
		return []string{e.Error()}, nil
	}
	return []string{}, err
}

func listAlarms(c *call) error {
	others, err := c.alarmsOfOthers()
	switch local := c.localAlarms(); {
	case err != nil:
		return err
	case len(local)+len(others) == 0:
		return c.say(object{"result": "ok", "node": c.node.Name, "alarms": local}, noAlarms, c.node.Name)
	case c.wantsJSON():
		c.printJSON(object{"result": "ok", "local": local, "global": others, "message": "Node " + c.node.Name + " reported alarms"})
	default:
		for _, line := range append(local, others...) {
			c.println(line)
		}
	}
	return nil
}

func (c *call) checkAlarms(lines []string, none string) error {
	if len(lines) > 0 {
		return &failure{code: exitUnavailable, text: strings.Join(lines, "\n"), inJSON: "Node " + c.node.Name + " reported alarms"}
	}
	return c.passed(none, c.node.Name)
}

var purposes = map[string]string{
	"amqp": "AMQP 0-9-1 and AMQP 1.0", "amqp/ssl": "AMQP 0-9-1 and AMQP 1.0 over TLS", "http": "HTTP API", "https": "HTTP API over TLS (HTTPS)",
	"mqtt": "MQTT", "mqtt/ssl": "MQTT over TLS", "http/web-mqtt": "MQTT over WebSocket", "https/web-mqtt": "MQTT over WebSocket and TLS (HTTPS)",
	"stomp": "STOMP", "stomp/ssl": "STOMP over TLS", "http/web-stomp": "STOMP over WebSocket", "https/web-stomp": "STOMP over WebSocket and TLS (HTTPS)",
	"http/prometheus": "Prometheus exporter API over HTTP",
}

func (c *call) listenerObjects() (all []object) {
	for _, l := range c.node.Listeners {
		host := l.Addr.Addr().Unmap().String()
		if strings.Contains(host, ":") {
			host = "[" + host + "]"
		}
		all = append(all, object{
			"node": c.node.Name, "interface": host, "port": l.Addr.Port(), "protocol": l.Protocol, "purpose": cmp.Or(purposes[l.Protocol], l.Protocol),
		})
	}
	return all
}

func (c *call) printListeners(lead string) {
	for _, l := range c.listenerObjects() {
		c.printf("%s: %v, port: %v, protocol: %v, purpose: %v", lead, l["interface"], l["port"], l["protocol"], l["purpose"])
	}
}

func (c *call) listens(protocol string) bool {
	return slices.ContainsFunc(c.node.Listeners, func(l control.Listener) bool { return l.Protocol == protocol })
}

func (c *call) ports() []string {
	var ports []int
	for _, l := range c.node.Listeners {
		ports = append(ports, int(l.Addr.Port()))
	}
	slices.Sort(ports)
	return strings.Fields(joinEach(slices.Compact(ports), " ", strconv.Itoa))
}

func checkPort(c *call) error {
	port := c.args[0]
	if !slices.Contains(c.ports(), port) {
		return baref(exitUnavailable, "No listener for port %s is active on node %s. Found listeners that use the following ports: %s",
			port, c.node.Name, strings.Join(c.ports(), ", "))
	}
	return c.say(object{"result": "ok", "node": c.node.Name, "port": port}, "A listener for port %s is running on node %s.", port, c.node.Name)
}

func checkProtocol(c *call) error {
	aliases := map[string]string{
		"amqps": "amqp/ssl", "mqtts": "mqtt/ssl", "stomps": "stomp/ssl", "management": "http", "ui": "http",
		"web-mqtt": "http/web-mqtt", "web-stomp": "http/web-stomp", "prometheus": "http/prometheus",
	}
	protocol := strings.TrimRight(strings.ToLower(c.args[0]), "0123456789._-") // a version, as in amqp091
	protocol = cmp.Or(aliases[strings.ReplaceAll(protocol, "_", "-")], protocol)
	if !c.listens(protocol) {
		return fmt.Errorf("no listener for protocol %s is active on node %s; there are listeners for %s",
			protocol, c.node.Name, joinEach(c.node.Listeners, ", ", func(l control.Listener) string { return l.Protocol }))
	}
	return c.say(object{"result": "ok", "node": c.node.Name, "protocol": protocol}, "A listener for protocol %s is running on node %s.", protocol, c.node.Name)
}

func checkConnectivity(c *call) error {
	address, how := c.options["address"], "using node hostname resolution"
	if address == "" {
		c.banner("Testing TCP connections to all active listeners on node {node} using hostname resolution ...")
	} else {
		c.banner("Testing TCP connections to all active listeners on node {node} using {address} for node IP address ...")
		how = "using " + address + " for target IP address"
	}
	for _, l := range c.node.Listeners {
		host := l.Addr.Addr().Unmap().String()
		if l.Addr.Addr().Unmap().IsUnspecified() {
			host = "127.0.0.1"
		}
		conn, err := new(net.Dialer).DialContext(c.ctx, "tcp", net.JoinHostPort(cmp.Or(address, host), strconv.Itoa(int(l.Addr.Port()))))
		if err != nil {
			return fmt.Errorf("connection to the listener for %s on node %s failed: %w", l.Protocol, c.node.Name, err)
		}
		_ = conn.Close() // nothing was written
	}
	return c.say(object{"result": "ok", "node": c.node.Name, "listeners": c.listenerObjects()},
		"Successfully connected to ports %s on node %s (%s)", strings.Join(c.ports(), ", "), c.node.Name, how)
}
