package rabbitconf

import (
	"math"
	"path"
	"slices"
	"strings"
	"time"
)

// plainKeys each become one flag. Of two for the same flag, the first holds.
var plainKeys = []struct {
	key, flag string
	convert   conversion
}{
	{"default_vhost", "default-vhost", text},
	{"default_user", "default-user", text},
	{"default_pass", "default-pass", text},
	{"default_permissions.configure", "default-configure", text},
	{"default_permissions.write", "default-write", text},
	{"default_permissions.read", "default-read", text},
	{"default_queue_type", "default-queue-type", oneOf(map[string]string{"classic": "classic", "quorum": "quorum", "stream": "stream"})},
	{"cluster_name", "cluster-name", text},
	{"product.name", "product-name", text},
	{"management.path_prefix", "http-path-prefix", text},
	{"heartbeat", "heartbeat", duration(time.Second)},
	{"handshake_timeout", "handshake-timeout", duration(time.Millisecond)},
	{"consumer_timeout", "consumer-timeout", duration(time.Millisecond)},
	{"channel_max", "channel-max", countUpTo(math.MaxUint16)},
	{"connection_max", "max-connections", countUpTo(0)},
	{"max_message_size", "max-message-size", count},
	{"prometheus.return_per_object_metrics", "prometheus-per-object", boolean},
	{"mqtt.exchange", "mqtt-exchange", text},
	{"mqtt.max_session_expiry_interval_seconds", "mqtt-max-session-expiry", duration(time.Second)},
	{"mqtt.subscription_ttl", "mqtt-max-session-expiry", duration(time.Millisecond)},
}

func (t *translation) plainKeys() {
	for _, k := range plainKeys {
		e := t.take(k.key)
		if strings.HasPrefix(e.value, `"`) && strings.HasSuffix(e.value, `"`) {
			t.note(e, "as in RabbitMQ, the double quotes are part of its value; only single quotes are not")
		}
		if e.found() && t.hasSetting(k.flag) {
			t.note(e, "the key that has replaced it overrules it")
			continue
		}
		t.setFrom(k.flag, e, k.convert)
	}
}

// rule is for keys that become no flag.
type rule struct {
	// keys are patterns, separated by spaces.
	keys string
	// met are the values that ask for what the broker does anyway, separated by spaces.
	met string
	// guards says that the broker must not start without the key's effect.
	guards bool
	reason string
}

// rules are tried in order, on the keys that nothing has taken.
var rules = []rule{
	{keys: "credential_validator.validation_backend", met: "rabbit_credential_validator_accept_everything", guards: true,
		reason: "rules for passwords are not enforced"},
	{keys: "proxy_protocol *.proxy_protocol", met: "false", guards: true,
		reason: "the proxy protocol is not supported, and without it clients would all have the proxy's address"},
	{keys: "*.crl_check", met: "false", guards: true, reason: "lists of revoked certificates are not checked"},
	{keys: "*.ws_path", met: "/ws", guards: true, reason: "WebSockets are served only at /ws, so clients would not find them"},
	{keys: "mqtt.ssl_cert_client_id_from", guards: true, reason: "a client's identifier is not checked against its certificate"},
	{keys: "mqtt.default_user mqtt.default_pass stomp.default_user stomp.default_pass", met: "guest", reason: "an anonymous client can only be guest"},
	{keys: "stomp.default_topic_exchange", met: "amq.topic", guards: true, reason: "/topic is always amq.topic, so messages would go elsewhere"},
	{keys: "stomp.default_nack_requeue", met: "true", guards: true, reason: "a NACK returns its message unless it has requeue:false"},
	{keys: "stomp.implicit_connect web_stomp.use_http_auth", met: "false", guards: true, reason: "a client has to log in with CONNECT"},
	{keys: "ssl_cert_login_san_*", reason: "alternative names do not log a client in"},
	{keys: "management.oauth_enabled management.disable_basic_auth", met: "false", guards: true,
		reason: "OAuth 2 is not among auth_backends, so the HTTP API would take only passwords"},
	{keys: "management.restrictions.*", met: "false", guards: true, reason: "the HTTP API cannot withhold this from administrators"},
	{keys: "prometheus.authentication.enabled", met: "false", guards: true,
		reason: "the port for Prometheus has no login; turn it off, and scrape /metrics on the API's port, which has one"},
	{keys: "default_users.*", guards: true, reason: "users are not created along with a vhost; put them in the definitions"},
	{keys: "default_policies.*", guards: true, reason: "policies are not created along with a vhost; put them in the definitions"},
	{keys: "message_interceptors.* mqtt.message_interceptors.*", guards: true, reason: "messages would lack the headers that an interceptor adds"},
	{keys: "prevent_startup_if_node_was_reset", met: "false", guards: true, reason: "the broker would start on an empty data directory"},
	{keys: "queue_types.*.enabled", met: "true", guards: true, reason: "a type of queue cannot be turned off"},
	{keys: "raft.data_dir stream.data_dir", guards: true, reason: oneDataDirectory},

	{keys: "log.console", met: "true", reason: logsToStandardError},
	{keys: "log.file log.exchange log.syslog log.journald", met: "false", reason: logsToStandardError},
	{keys: "log.*", reason: logsToStandardError},
	{keys: "password_hashing_module", met: "rabbit_password_hashing_sha256", reason: "new passwords are hashed with SHA-256, and imported hashes of any kind work"},
	{keys: "definitions.hashing.* definitions.tls.*", reason: "the definitions are read from local files, and compared by SHA-256"},
	{keys: "default_limits.*", reason: "limits are not set along with a vhost; use the definitions or rabbitmqctl set_vhost_limits"},
	{keys: "credential_validator.* auth_ldap.* auth_http.* auth_oauth2.* auth_cache.* trust_store.* management.oauth_*",
		reason: "it belongs to a way of checking logins that is not in use"},
	{keys: "*.ciphers.* *.honor_cipher_order *.honor_ecc_order", reason: "the ciphers are those that Go's TLS holds to be safe"},
	{keys: "ssl_options ssl_options.* ssl_handshake_timeout ssl_allow_poodle_attack *.ssl.* management.listener.ssl_opts*",
		reason: "it tunes Erlang's TLS, or no listener uses it"},
	{keys: "management.cors.*", reason: "the HTTP API answers no page of another site"},
	{keys: "management.* management_agent.* collect_statistics collect_statistics_interval",
		reason: "it tunes RabbitMQ's statistics or web server; counts are read when they are asked for"},
	{keys: "channel_max_per_node consumer_max_per_channel vhost_max cluster_queue_limit cluster_exchange_limit ranch_connection_max " +
		"runtime_parameters.* session_max_per_connection link_max_per_session initial_frame_max",
		reason: "this limit is not enforced; the broker's own limits follow from its memory limit"},
	{keys: "cluster_formation.* cluster_partition_handling* cluster_keepalive_interval net_ticktime distribution.* mirroring_* " +
		"queue_master_locator queue_leader_locator mnesia_* metadata_store.* raft.* quorum_queue.* cluster_tags.* node_tags.*",
		reason: "it is about RabbitMQ's own clustering"},
	{keys: "tcp_listen_options* *.tcp_listen_options* num_acceptors.* *.num_acceptors.* socket_writer.* reverse_dns_lookups",
		reason: "it tunes Erlang's sockets"},
	{keys: "vm_memory_* memory_monitor_interval background_gc_* hipe_compile erlang.* delegate_count default_worker_pool_size " +
		"sysmon_handler.* queue_index_* message_store_* classic_queue.* lazy_queue_* vhost_restart_strategy credentials_obfuscation.*",
		reason: "it tunes Erlang or RabbitMQ's storage"},
	{keys: "deprecated_features.* exchange_types.* motd_file product.version", reason: "it has no meaning here"},
	{keys: "prometheus.* mqtt.* web_mqtt.* stomp.* web_stomp.* stream.* amqp1_0.* shovel.* federation.* event_exchange.* tracing.* aws.*",
		reason: "its plugin is off, or has no such setting here"},
}

const logsToStandardError = "there is one log, with one level and format, and it goes to standard error"

func ruleFor(key string) *rule {
	for i := range rules {
		for pattern := range strings.FieldsSeq(rules[i].keys) {
			if matches, _ := path.Match(pattern, key); matches { // the patterns are sound
				return &rules[i]
			}
		}
	}
	return nil
}

// judge reports an entry that has become no flag. Like RabbitMQ it refuses a key that it does not
// know, since that may be a misspelt guard.
func (t *translation) judge(key string, e entry) {
	r := ruleFor(key)
	switch {
	case r == nil && e.key != strings.ToLower(e.key):
		t.refuse(e, "RabbitMQ has no such key; its keys are in lower case")
	case r == nil && strings.Contains(e.key, "-"):
		t.refuse(e, "RabbitMQ has no such key; settmq's own settings go in flags, variables or a TOML file")
	case r == nil:
		t.refuse(e, "RabbitMQ has no such key")
	case slices.ContainsFunc(strings.Fields(r.met), e.is):
	case r.guards:
		t.refuse(e, r.reason)
	default:
		t.note(e, r.reason)
	}
}
