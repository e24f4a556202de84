package rabbitconf

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// setUp is files by name, variables by $NAME, and our own flags by --NAME.
type setUp map[string]string

func (s setUp) load(t *testing.T) (*Result, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range s {
		if name[0] == '$' || name[0] == '-' {
			continue
		}
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(Sources{
		Dir: dir, Memory: 10e9,
		Getenv: func(name string) string { return strings.ReplaceAll(s["$"+name], "DIR", dir) },
		IsSet:  func(flag string) bool { return s["--"+flag] != "" },
	})
}

// outcome has a word for each setting, note and refusal, but for the default address.
func outcome(r *Result) string {
	var words []string
	for _, s := range r.Settings {
		if word := s.Flag + "=" + s.Value; word != "amqp-addr=:5672" {
			words = append(words, word)
		}
	}
	for _, f := range r.Notes {
		words = append(words, "note:"+filepath.Base(f.Subject))
	}
	for _, f := range r.Refusals {
		words = append(words, "refused:"+filepath.Base(f.Subject))
	}
	return strings.Join(words, " ")
}

func conf(lines ...string) setUp { return setUp{"rabbitmq.conf": strings.Join(lines, "\n")} }

func (s setUp) with(name, value string) setUp {
	other := maps.Clone(s)
	other[name] = value
	return other
}

func TestTranslation(t *testing.T) {
	secure := func(lines ...string) setUp {
		return conf(append(lines, "listeners.ssl.1 = 5671", "ssl_options.certfile = c", "ssl_options.keyfile = k")...)
	}
	const tls = "tls-cert=c tls-key=k"
	for _, c := range []struct {
		setUp
		want string
	}{
		{setUp{}, ""},
		{conf("default_pass = 'a#b = c' # why"), "default-pass=a#b = c"},
		{conf("default_pass = a#b"), "default-pass=a note:default_pass"},
		{conf(`default_pass = "a"`), `default-pass="a" note:default_pass`},
		{conf("default_pass = '''", "a", "'''"), "default-pass=a"},
		{conf("default_pass = ${A}$(B)-$(default_user)", "default_user=u").with("$B", "b"), "default-pass=${A}b-u default-user=u"},
		{conf("default_pass = encrypted:abc"), "refused:default_pass"},
		{conf("heartbeat = 1", "include more/*.conf").with("more/a.conf", "heartbeat = 2"), "heartbeat=2s"},
		{conf("heartbeat = 1").with("conf.d/9.conf", "heartbeat = 9").with("conf.d/10.conf", "heartbeat = 10").with("conf.d/x.bak", "?"), "heartbeat=9s"},
		{conf("heartbeat = x").with("--heartbeat", "set"), "note:heartbeat"},
		{conf("default_pass = p").with("--default-pass-file", "set"), "note:default_pass"},
		{conf("heartbeat = 30s", "Heartbeat = 1", "listener.tcp = none"), "refused:heartbeat refused:Heartbeat refused:listener.tcp"},

		{conf("listeners.tcp.a = 127.0.0.1:1", "listeners.tcp.b = ::1:1", "listeners.tcp.c = 0.0.0.0:2", "listeners.tcp.d = :::2"), "amqp-addr=127.0.0.1:1,[::1]:1,:2"},
		{conf("listeners.tcp.a = 70000"), "amqp-addr=:65535 refused:listeners.tcp.a"},
		{conf("listeners.tcp.a = 1").with("$RABBITMQ_NODE_PORT", "2"), "amqp-addr=:2"},
		{setUp{"enabled_plugins": "[]."}, "http-addr=off"},
		{setUp{"enabled_plugins": "% ours\n[ rabbitmq_top,\n'rabbitmq_web_mqtt' ]."}, "http-addr=:15672 mqtt-addr=:1883 web-mqtt-addr=:15675 note:rabbitmq_top"},
		{setUp{"enabled_plugins": "[rabbitmq_trust_store]."}, "http-addr=off refused:rabbitmq_trust_store"},
		{conf("mqtt.listeners.tcp.1 = 1").with("enabled_plugins", "[]."), "http-addr=off note:mqtt.listeners.tcp.1"},
		{conf("mqtt.listeners.tcp.1 = 1", "mqtt.allow_anonymous = false"), "auth-mechanisms=PLAIN,AMQPLAIN mqtt-addr=:1"},
		{
			conf("mqtt.allow_anonymous = false", "mqtt.vhost = a").with("enabled_plugins", "[].").with("--web-mqtt-addr", "set"),
			"auth-mechanisms=PLAIN,AMQPLAIN http-addr=off refused:mqtt.vhost",
		},
		{
			conf("mqtt.allow_anonymous = false", "stomp.ssl_cert_login = true").with("enabled_plugins", "[]."),
			"http-addr=off note:mqtt.allow_anonymous note:stomp.ssl_cert_login",
		},
		{
			conf("ssl_options.verify = verify_peer", "ssl_options.cacertfile = ca").with("--mqtts-addr", "set"),
			"auth-mechanisms=PLAIN,AMQPLAIN,ANONYMOUS tls-client-ca=ca tls-client-optional=false tls-login-from=subject",
		},
		{conf("mqtt.vhost = a"), "mqtt-addr=:1883 refused:mqtt.vhost"},
		{conf("mqtt.vhost = a", "default_vhost = a"), "default-vhost=a mqtt-addr=:1883"},
		{
			conf("prometheus.tcp.ip = ::1", "prometheus.return_per_object_metrics = true", "prometheus.path = /m"),
			"prometheus-addr=[::1]:15692 prometheus-per-object=true note:prometheus.path",
		},
		{conf("default_vhost = a").with("enabled_plugins", "[rabbitmq_event_exchange,rabbitmq_amqp1_0]."), "default-vhost=a event-vhost=a http-addr=off"},
		{conf("event_exchange.vhost = audit"), "event-vhost=audit"},
		{conf("event_exchange.vhost = audit").with("enabled_plugins", "[]."), "http-addr=off note:event_exchange.vhost"},
		{conf("management.listener.port = 80", "management.listener.ssl = false"), "http-addr=:80"},
		{conf("management.listener.port = 1", "management.listener.ssl = true", "management.listener.ssl_opts.certfile = c"), "http-addr=off https-addr=:1 tls-cert=c tls-key=c"},

		{conf("ssl_options.certfile = absent"), "note:ssl_options.certfile"},
		{secure("listeners.tcp = none", "ssl_options.versions.1 = tlsv1.3"), "amqp-addr=off amqps-addr=:5671 " + tls + " tls-min-version=1.3"},
		{secure("ssl_options.cacertfile = ca"), "amqps-addr=:5671 " + tls + " note:ssl_options.cacertfile"},
		{
			secure("ssl_options.cacertfile = ca", "ssl_options.verify = verify_peer", "ssl_options.depth = 2"),
			"amqps-addr=:5671 auth-mechanisms=PLAIN,AMQPLAIN,ANONYMOUS tls-cert=c tls-client-ca=ca tls-client-chain=4 tls-client-optional=false tls-key=k tls-login-from=subject",
		},
		{secure("ssl_options.fail_if_no_peer_cert = true"), "amqps-addr=:5671 " + tls + " refused:ssl_options.fail_if_no_peer_cert"},
		{secure("ssl_options.crl_check = true"), "amqps-addr=:5671 " + tls + " refused:ssl_options.crl_check"},
		{
			secure("management.ssl.certfile = w", "management.ssl.verify = verify_peer"),
			"amqps-addr=:5671 http-addr=off https-addr=:15671 https-cert=w https-key=w " + tls + " refused:management.ssl.verify",
		},

		{conf("loopback_users = none"), "remote-guest=true"},
		{conf("loopback_users.guest = false", `loopback_users.a\.b = true`), "loopback-users=a.b remote-guest=true"},
		{conf("loopback_users.other = false"), ""},
		{conf("auth_backends.1 = internal", "auth_backends.2.authn = ldap", "auth_ldap.port = 1"), "note:auth_ldap.port refused:auth_backends.2.authn"},
		{conf("management.login_session_timeout = 15"), "http-addr=:15672 refused:management.login_session_timeout"},
		{conf("management.login_session_timeout = 480"), "http-addr=:15672"},
		{conf("management.login_session_timeout = 1440"), "http-addr=:15672 note:management.login_session_timeout"},
		{conf("default_user_tags.administrator = false"), "default-tags=none"},
		{conf("load_definitions = d", "management.load_definitions = d"), "definitions=d definitions-only=true http-addr=:15672"},
		{conf("load_definitions = d", "management.load_definitions = e"), "definitions=d definitions-only=true http-addr=:15672 refused:management.load_definitions"},
		{conf("load_definitions = none"), ""},
		{conf("definitions.local.path = d", "definitions.skip_if_unchanged = true"), "definitions=d definitions-if-changed=true definitions-only=true"},
		{conf("definitions.import_backend = https"), "refused:definitions.import_backend"},

		{conf("vm_memory_high_watermark.relative = 0.4", "disk_free_limit.relative = 1.5"), "disk-free-limit=15000000000 memory-limit=4000000000"},
		{conf("vm_memory_high_watermark.absolute = 1Gi", "disk_free_limit.absolute = 2GB"), "disk-free-limit=2000000000 memory-limit=1073741824"},
		{conf("total_memory_available_override_value = 1GB"), "memory-limit=600000000"},
		{conf("disk_free_limit.absolute = 1,5GB", "vm_memory_high_watermark.relative = 0,4"), "refused:vm_memory_high_watermark.relative refused:disk_free_limit.absolute"},
		{conf("consumer_timeout = 9000000000000000000", "channel_max = 0", "frame_max = 524288"), "channel-max=65535 consumer-timeout=876000h0m0s note:frame_max"},
		{conf("log.console = true", "log.console.level = warning", "log.file = x"), "log-level=warn note:log.file"},

		{conf("cluster_formation.peer_discovery_backend = k8s"), "refused:cluster_formation.peer_discovery_backend"},
		{conf("cluster_formation.classic_config.nodes.1 = a", "cluster_formation.classic_config.nodes.2 = b"), "refused:cluster_formation.classic_config.nodes.1"},
		{conf("cluster_formation.peer_discovery_backend = k8s").with("--peers", "set"), "note:cluster_formation.peer_discovery_backend"},

		{setUp{"advanced.config": "%% nothing\n[ {rabbit, []} ]."}, ""},
		{setUp{"rabbitmq.config": "[{rabbit, [{loopback_users, []}]}]."}, "refused:rabbitmq.config"},
		{setUp{"rabbitmq.conf/x": ""}, "note:rabbitmq.conf"},
		{setUp{"rabbitmq-env.conf": "NODENAME=r@$HOSTNAME\nCONFIG_FILE=/dev/null\nexport RABBITMQ_NODE_PORT='1'"}, "amqp-addr=:1 note:RABBITMQ_NODENAME"},
		{setUp{"$RABBITMQ_QUORUM_DIR": "/q", "$RABBITMQ_SERVER_START_ARGS": "-config /more"}, "refused:RABBITMQ_QUORUM_DIR refused:-config"},
		{setUp{"$RABBITMQ_SSL_VERIFY": "verify_peer"}, "refused:RABBITMQ_SSL_VERIFY"},
		{
			setUp{"$RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 -rabbit log_levels [{connection,error}] disk_free_limit 5 loopback_users [] auth_backends [ldap]"},
			"disk-free-limit=5 remote-guest=true note:+S note:rabbit.log_levels refused:rabbit.auth_backends",
		},
	} {
		r, err := c.load(t)
		if err != nil {
			t.Errorf("%q: %v", c.setUp, err)
		} else if got := outcome(r); got != c.want {
			t.Errorf("%q\n got %s\nwant %s", c.setUp, got, c.want)
		}
	}
}

func TestUnreadableSetUpsNameTheCause(t *testing.T) {
	for want, s := range map[string]setUp{
		"rabbitmq.conf:2: a line is a setting": conf("", "default_pass: secret"),
		"after its closing quote":              conf("default_pass = 'secret'x"),
		"is missing":                           conf("default_pass = #secret"),
		"non-breaking":                         conf("default_pass =\u00a0secret"),
		"Erlang's format":                      conf("[{rabbit, []}]."),
		"including itself":                     conf("include rabbitmq.conf"),
		"refers to itself":                     conf("a = $(b)$(b)", "b = $(a)$(a)"),
		"$(UNSET)":                             conf("default_pass = secret$(UNSET)"),
		"cannot read the value":                conf("default_pass = $(<absent)"),
		"no such file":                         {"$RABBITMQ_CONFIG_FILE": "DIR/absent"},
		"must be a list":                       {"enabled_plugins": "rabbitmq_management"},
		"not run by a shell":                   {"rabbitmq-env.conf": ". /other"},
	} {
		if _, err := s.load(t); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q fails with %v, want %q and no value", s, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		"\ufeffheartbeat = 5\r\nloopback_users = none\r\n", "\n\n\theartbeat\t=\t5 \nloopback_users=NONE", "heartbeat=5 # s\rloopback_users = 'none'\r",
	} {
		if r, err := conf(text).load(t); err != nil || outcome(r) != "heartbeat=5s remote-guest=true" {
			t.Errorf("%q gives %+v, %v", text, r, err)
		}
	}
}

func TestPluginsAreInOrderAndListeningOnesHaveAService(t *testing.T) {
	if !slices.IsSortedFunc(Plugins, func(a, b Plugin) int { return strings.Compare(a.Name, b.Name) }) {
		t.Error("the plugins are not sorted by name, as they are listed")
	}
	for _, p := range Plugins {
		if has := slices.ContainsFunc(services, func(s service) bool { return s.plugin == p.Name }); has != (p.Support == Listening) {
			t.Errorf("%s has a service: %v", p.Name, has)
		}
	}
}

// Whatever the text, no flag is set twice.
func FuzzTranslation(f *testing.F) {
	f.Add("listeners.tcp.1 = ::1:5\nmanagement.listener.ssl = true\nmqtt.subscription_ttl = 1000\nmqtt.max_session_expiry_interval_seconds = 1", "-rabbit heartbeat 1")
	f.Add("a = '''\n$(b)'''\nb = 'x' # y\nlisteners.ssl.1 = 1\nssl_options.verify = verify_peer\nloopback_users.guest = false", "[a,'b'].")
	f.Fuzz(func(t *testing.T, text, other string) {
		if names, err := ParsePlugins(other); err == nil {
			if again, err := ParsePlugins(FormatPlugins(names)); err != nil || !slices.Equal(again, names) {
				t.Errorf("%q is read back as %q, %v", names, again, err)
			}
		}
		entries, err := parse("f", text)
		tr := &translation{entries: map[string]entry{}, serves: map[string]bool{}, Sources: Sources{
			IsSet: func(string) bool { return false }, Getenv: func(name string) string { return setUp{"RABBITMQ_SERVER_START_ARGS": other}[name] },
		}}
		for _, e := range entries {
			tr.entries[e.key] = e
		}
		if err != nil || tr.resolve() != nil {
			return
		}
		tr.translate()
		if flags := slices.CompactFunc(slices.Clone(tr.Settings), func(a, b Setting) bool { return a.Flag == b.Flag }); len(flags) != len(tr.Settings) {
			t.Errorf("a flag is set twice: %v", tr.Settings)
		}
	})
}
