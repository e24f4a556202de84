package rabbitconf

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/listener"
)

// service is a protocol with ports of its own.
type service struct {
	// plugin is "" for AMQP.
	plugin string
	// prefix starts its keys.
	prefix           string
	flag, secureFlag string
	port, securePort int
	form             form
}

// form is how the keys of a service name its ports.
type form int

const (
	// listed is listeners.tcp.NAME and listeners.ssl.NAME, with the certificate of ssl_options.
	listed form = iota
	// web is tcp.port, ssl.port and so on, with keys of its own for the certificate.
	web
	// api is web, except that keys for TLS alone turn the plain port off.
	api
)

var services = []service{
	{"", "", "amqp-addr", "amqps-addr", 5672, 5671, listed},
	{"rabbitmq_management", "management.", "http-addr", "https-addr", 15672, 15671, api},
	{"rabbitmq_prometheus", "prometheus.", "prometheus-addr", "prometheus-tls-addr", 15692, 15691, api},
	{"rabbitmq_mqtt", "mqtt.", "mqtt-addr", "mqtts-addr", 1883, 8883, listed},
	{"rabbitmq_web_mqtt", "web_mqtt.", "web-mqtt-addr", "web-mqtts-addr", 15675, 15676, web},
	{"rabbitmq_stomp", "stomp.", "stomp-addr", "stomps-addr", 61613, 61614, listed},
	{"rabbitmq_web_stomp", "web_stomp.", "web-stomp-addr", "web-stomps-addr", 15674, 15673, web},
}

// ports is where a service listens.
type ports struct {
	addresses []string
	from      entry
}

func (t *translation) listeners() {
	t.respellLegacyListener()
	var secured []service
	for _, s := range services {
		on, known := t.isOn(s.plugin, s.prefix)
		if on {
			t.setPorts(s)
		} else if known && s.plugin == "rabbitmq_management" { // the only one that is on by default
			t.set(s.flag, listener.Off, entry{})
		}
		// The keys that guard a protocol hold also for a port that one of our own flags opens.
		if on || t.IsSet(s.flag) || t.IsSet(s.secureFlag) {
			for _, plugin := range WithNeeds([]string{s.plugin}) {
				t.serves[plugin] = true
			}
		}
		if t.hasSetting(s.secureFlag) || t.IsSet(s.secureFlag) {
			secured = append(secured, s)
		}
	}
	t.tls(secured)
}

func (t *translation) setPorts(s service) {
	var plain, secure ports
	if s.form == listed {
		plain, secure = t.listedPorts(s.prefix+"listeners.tcp", s.port), t.listedPorts(s.prefix+"listeners.ssl", 0)
	} else {
		plain, secure = t.webPorts(s)
	}
	t.set(s.flag, cmp.Or(joinAddresses(plain.addresses), listener.Off), plain.from)
	if len(secure.addresses) > 0 {
		t.set(s.secureFlag, joinAddresses(secure.addresses), secure.from)
	}
}

// takeOf is take for a key of a protocol's plugin. If that protocol is not served, the key has no effect.
func (t *translation) takeOf(plugin, key string) entry {
	e := t.take(key)
	if e.found() && !t.serves[plugin] {
		t.note(e, "its plugin is off")
		return entry{}
	}
	return e
}

// isOn goes by the list of plugins. With no list, a plugin is on if it has keys.
func (t *translation) isOn(plugin, prefix string) (on, known bool) {
	if plugin == "" || t.enabled != nil {
		return plugin == "" || t.enabled[plugin], true
	}
	return t.hasUnder(prefix), false
}

func (t *translation) hasUnder(prefix string) bool {
	for key := range t.entries {
		if strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}

// respellLegacyListener gives management.listener.* the names that later releases have.
func (t *translation) respellLegacyListener() {
	const old = "management.listener."
	kind := "management.tcp."
	if t.flag(t.take(old+"ssl"), false) {
		kind = "management.ssl."
		for _, e := range t.takeUnder(old + "ssl_opts") {
			t.entries[kind+e.name(old+"ssl_opts")] = e
		}
		if !t.entries[old+"port"].found() {
			t.entries[kind+"port"] = entry{key: old + "ssl", value: "15672"}
		}
	}
	for _, name := range []string{"port", "ip"} {
		if e := t.take(kind+name, old+name); e.found() {
			t.entries[kind+name] = e
		}
	}
}

func (t *translation) listedPorts(key string, defaultPort int) (p ports) {
	none, all := t.take(key), t.takeUnder(key)
	switch {
	case none.found() && !none.is("none"):
		t.refuse(none, "its value can only be none; a port goes in "+key+".default")
	case none.found():
		return ports{from: none}
	case len(all) == 0 && defaultPort != 0:
		return ports{addresses: []string{":" + strconv.Itoa(defaultPort)}}
	}
	for _, e := range all {
		host, port := "", e.value
		if i := strings.LastIndex(port, ":"); i >= 0 {
			host, port = port[:i], port[i+1:]
		}
		p.addresses, p.from = append(p.addresses, t.address(e, host, port)), all[0]
	}
	return p
}

func (t *translation) webPorts(s service) (plain, secure ports) {
	hasPlain, hasSecure := t.hasUnder(s.prefix+"tcp."), t.hasUnder(s.prefix+"ssl.")
	if hasPlain || !hasSecure || s.form == web {
		plain = t.webPort(s.prefix+"tcp.", s.port, s.prefix+"port")
	}
	if hasSecure {
		secure = t.webPort(s.prefix+"ssl.", s.securePort)
	}
	return plain, secure
}

func (t *translation) webPort(prefix string, defaultPort int, olderKeys ...string) ports {
	both, ip, port := t.take(prefix+"listener"), t.take(prefix+"ip"), t.take(append([]string{prefix + "port"}, olderKeys...)...)
	host, number := ip.value, cmp.Or(port.value, strconv.Itoa(defaultPort))
	if both.is("none") {
		return ports{from: both}
	}
	if i := strings.LastIndex(both.value, ":"); i >= 0 {
		host, number = both.value[:i], both.value[i+1:]
	} else if both.found() {
		number = both.value
	}
	from := cmp.Or(both, port, ip)
	return ports{[]string{t.address(from, host, number)}, from}
}

// address takes an IPv6 host with or without brackets.
func (t *translation) address(e entry, host, port string) string {
	host = strings.Trim(host, "[]")
	if _, err := netip.ParseAddr(host); err != nil && host != "" && host != "localhost" {
		t.refuse(e, fmt.Sprintf("%.60q is no IP address", host))
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		t.refuse(e, fmt.Sprintf("%.40q is no port", port))
	}
	return net.JoinHostPort(host, strconv.FormatUint(n, 10))
}

// joinAddresses leaves out those that a wildcard covers, since ours serves both IPv4 and IPv6.
func joinAddresses(all []string) string {
	var kept []string
	for _, address := range all {
		_, port, _ := net.SplitHostPort(address) // JoinHostPort made it
		if slices.ContainsFunc(all, func(a string) bool { return a == ":"+port || a == "0.0.0.0:"+port || a == "[::]:"+port }) {
			address = ":" + port
		}
		if !slices.Contains(kept, address) {
			kept = append(kept, address)
		}
	}
	return strings.Join(kept, ",")
}
