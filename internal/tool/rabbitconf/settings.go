package rabbitconf

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/settmq/settmq/amqp"
	"github.com/settmq/settmq/internal/auth"
)

// logins frees guest only where a line says so. RabbitMQ also does if the keys name only other users.
func (t *translation) logins() {
	const key = "loopback_users"
	none, listed := t.take(key), t.takeUnder(key)
	t.setFrom("remote-guest", none, oneOf(map[string]string{"none": "true"}))
	var kept []string
	for _, e := range listed {
		switch name, local := e.name(key), t.flag(e, true); {
		case none.found():
		case name == auth.Guest:
			t.set("remote-guest", strconv.FormatBool(!local), e)
		case local:
			kept = append(kept, name)
		}
	}
	if len(kept) > 0 {
		t.set("loopback-users", strings.Join(kept, ","), listed[0])
	}
	t.mechanisms()
	t.consoleLogins()
}

// consoleLogins refuses to let a login last longer than the file allows.
func (t *translation) consoleLogins() {
	const minutes, lasts = 8 * 60, "a login to the console always lasts eight hours"
	e := t.take("management.login_session_timeout")
	switch n, err := whole(e.value); {
	case !e.found():
	case err != nil:
		t.refuse(e, err.Error())
	case n < minutes:
		t.refuse(e, lasts+", which is longer than this allows; remove the key if that will do")
	case n > minutes:
		t.note(e, lasts)
	}
}

// mechanisms keeps a certificate from being a login unless the file offers EXTERNAL.
func (t *translation) mechanisms() {
	var offered []string
	listed := t.takeUnder("auth_mechanisms")
	for _, e := range listed {
		offered = append(offered, strings.ToUpper(e.value))
	}
	if len(listed) == 0 {
		offered = []string{"PLAIN", "AMQPLAIN", "ANONYMOUS"}
	}
	user, password := t.take("anonymous_login_user"), t.take("anonymous_login_pass")
	if user.found() && user.value != auth.Guest {
		offered = slices.DeleteFunc(offered, func(m string) bool { return m == "ANONYMOUS" })
		if !user.is("none") {
			t.note(user, "an anonymous client can only be guest, so none is let in")
		}
	} else if password.found() && password.value != auth.Guest {
		t.note(password, "an anonymous client is let in only while guest has the password guest")
	}
	changedBy := cmp.Or(append(listed, user)...)
	// The protocols share one list.
	if e := t.takeOf("rabbitmq_mqtt", "mqtt.allow_anonymous"); !t.flag(e, true) {
		offered, changedBy = slices.DeleteFunc(offered, func(m string) bool { return m == "ANONYMOUS" }), cmp.Or(changedBy, e)
	}
	for _, protocol := range []string{"mqtt", "stomp"} {
		if e := t.takeOf("rabbitmq_"+protocol, protocol+".ssl_cert_login"); t.flag(e, false) && !slices.Contains(offered, "EXTERNAL") {
			offered, changedBy = append(offered, "EXTERNAL"), cmp.Or(changedBy, e)
			t.note(e, "a certificate then logs a client in with any protocol")
		}
	}
	if len(offered) == 0 {
		t.refuse(user, "it leaves no mechanism to log in with")
	}
	verifies := t.hasSetting("tls-client-ca")
	if changedBy.found() || verifies {
		t.set("auth-mechanisms", strings.Join(offered, ","), changedBy)
	}
	if from := t.take("ssl_cert_login_from"); from.found() {
		t.setFrom("tls-login-from", from, oneOf(map[string]string{"distinguished_name": "subject", "common_name": "common-name"}))
	} else if verifies {
		t.set("tls-login-from", "subject", entry{})
	}
}

func (t *translation) hasSetting(flag string) bool {
	return slices.ContainsFunc(t.Settings, func(s Setting) bool { return s.Flag == flag })
}

func (t *translation) firstUser() {
	const key = "default_user_tags"
	var tags []string
	listed := t.takeUnder(key)
	for _, e := range listed {
		if t.flag(e, false) {
			tags = append(tags, e.name(key))
		}
	}
	if len(listed) > 0 {
		t.set("default-tags", cmp.Or(strings.Join(tags, ","), "none"), listed[0])
	}
}

func (t *translation) defaultVHost() string {
	if t.IsSet("default-vhost") {
		return t.DefaultVHost
	}
	return cmp.Or(t.entries["default_vhost"].value, "/")
}

// events opens the event exchange to all who may read it, as its plugin does.
func (t *translation) events() {
	const key = "event_exchange.vhost"
	switch on, _ := t.isOn(eventPlugin, "event_exchange."); {
	case !on:
	case t.entries[key].found():
		t.setFrom("event-vhost", t.take(key), text)
	default:
		t.set("event-vhost", t.defaultVHost(), entry{})
	}
}

// protocolVHosts takes a protocol's own default vhost only if it is the broker's.
func (t *translation) protocolVHosts() {
	for _, k := range [][2]string{{"mqtt.vhost", "rabbitmq_mqtt"}, {"stomp.default_vhost", "rabbitmq_stomp"}} {
		if e := t.takeOf(k[1], k[0]); e.found() && e.value != t.defaultVHost() {
			t.refuse(e, "a client that names no vhost gets that of default_vhost; give the two keys the same value")
		}
	}
}

func (t *translation) definitions() {
	backend, url := t.take("definitions.import_backend"), t.take("definitions.https.url")
	if strings.Contains(backend.value, "http") && !t.IsSet("definitions") {
		t.refuse(backend, "definitions are not fetched over HTTPS; mount the file, and name it in definitions.local.path")
	} else if url.found() {
		t.note(url, "definitions are read from local files")
	}
	keys := []string{"definitions.local.path", "load_definitions", "management.load_definitions"}
	for _, key := range keys {
		if t.entries[key].is("none") {
			t.take(key)
		}
	}
	path := t.entries[keys[0]]
	for _, key := range keys {
		e := t.take(key)
		path = cmp.Or(path, e)
		if e.found() && e.value != path.value && !t.IsSet("definitions") {
			t.refuse(e, path.key+" names other definitions; put both files in one directory, and name that")
		}
	}
	t.setFrom("definitions", path, text)
	t.setFrom("definitions-if-changed", t.take("definitions.skip_if_unchanged"), boolean)
	if !t.hasSetting("definitions") {
		return
	}
	t.set("definitions-only", "true", entry{})
	if !t.IsSet("definitions-only") && (t.entries["default_user"].found() || t.IsSet("default-user") || t.IsSet("default-user-file")) {
		t.note(path, "as in RabbitMQ, the definitions take the place of the default user and vhost, so they must have that user")
	}
}

func (t *translation) limits() {
	memory := t.Memory
	if e := t.take("total_memory_available_override_value"); e.found() {
		var err error
		if memory, err = size(e.value); err != nil {
			t.refuse(e, err.Error())
		}
	}
	for _, limit := range []struct{ key, flag string }{{"vm_memory_high_watermark", "memory-limit"}, {"disk_free_limit", "disk-free-limit"}} {
		absolute := t.entries[limit.key+".absolute"].found()
		e := t.take(limit.key+".absolute", limit.key+".relative")
		if !e.found() && limit.flag == "memory-limit" && memory != t.Memory {
			e = entry{key: "total_memory_available_override_value", value: "0.6"}
		}
		t.setFrom(limit.flag, e, func(value string) (string, error) {
			n, err := size(value)
			if !absolute {
				n, err = share(value, memory)
			}
			return strconv.FormatInt(max(n, 1), 10), err
		})
	}
	frame := t.take("frame_max")
	if n, err := whole(frame.value); err == nil && (n == 0 || n > amqp.LargestFrameMax) {
		t.note(frame, "frames have at most 131072 bytes, which is proposed to clients instead")
	} else {
		t.setFrom("frame-max", frame, count)
	}
}

var logLevel = oneOf(map[string]string{
	"debug": "debug", "info": "info", "notice": "info", "warning": "warn",
	"error": "error", "critical": "error", "alert": "error", "emergency": "error", "none": "error",
})

func (t *translation) logging() {
	t.setFrom("log-level", t.take("log.console.level", "log.default.level", "log.file.level"), logLevel)
	t.setFrom("log-format", t.take("log.console.formatter", "log.file.formatter"), oneOf(map[string]string{"json": "json", "plaintext": "text"}))
}

// cluster refuses to let the nodes of a cluster start as so many single brokers.
func (t *translation) cluster() {
	if t.IsSet("peers") {
		return
	}
	const remedy = "each node would be a broker on its own; a cluster needs the settings node-id, peers and cluster-secret-file"
	backend := t.take("cluster_formation.peer_discovery_backend")
	nodes := t.takeUnder("cluster_formation.classic_config.nodes")
	switch {
	case backend.found() && !strings.Contains(backend.value, "classic"):
		t.refuse(backend, "peers are not discovered, so "+remedy)
	case len(nodes) > 1:
		t.refuse(nodes[0], remedy)
	case len(nodes) == 1:
		t.note(nodes[0], "with one node there is no cluster")
	}
}
