package rabbitconf

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const variablePrefix = "RABBITMQ_"

// variable returns RABBITMQ_name from the environment, or else from rabbitmq-env.conf.
func (t *translation) variable(name string) string {
	return cmp.Or(t.Getenv(variablePrefix+name), t.envFile[name])
}

// assignment is a line of shell that only sets a variable to a fixed value.
var assignment = regexp.MustCompile(`^(?:export\s+)?(?:RABBITMQ_)?(\w+)=(?:'([^']*)'|"([^"]*)"|([^\s'"]*))\s*(?:#.*)?$`)

// readEnvFile reads a shell script without running it.
func (t *translation) readEnvFile() error {
	path := cmp.Or(t.Getenv("RABBITMQ_CONF_ENV_FILE"), t.usual("rabbitmq-env.conf"))
	if !isFile(path) {
		return nil
	}
	text, err := t.read(path)
	t.envFile = map[string]string{}
	for i, line := range strings.Split(lineEnds.Replace(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		m := assignment.FindStringSubmatch(line)
		if m == nil || (strings.ContainsAny(m[3]+m[4], "$`") && !slices.Contains(idleVariables, m[1])) {
			return fmt.Errorf("%s:%d: this file is not run by a shell, so a line must be NAME=VALUE with no $ in it", path, i+1)
		}
		t.envFile[m[1]] = m[2] + m[3] + m[4]
	}
	return err
}

// idleVariables are about Erlang, or about files that the broker does not have.
var idleVariables = []string{
	"NODENAME", "USE_LONGNAME", "ERLANG_COOKIE", "DIST_PORT", "DISTRIBUTION_BUFFER_SIZE", "IO_THREAD_POOL_SIZE", "CTL_ERL_ARGS",
	"LOGS", "LOG_BASE", "PID_FILE", "PLUGINS_DIR", "FEATURE_FLAGS", "MOTD_FILE",
}

// retiredVariables are refused by RabbitMQ's image too. Each has the key that replaces it.
var retiredVariables = [][2]string{
	{"SSL_CERTFILE", "ssl_options.certfile"}, {"SSL_KEYFILE", "ssl_options.keyfile"}, {"SSL_CACERTFILE", "ssl_options.cacertfile"},
	{"SSL_VERIFY", "ssl_options.verify"}, {"SSL_FAIL_IF_NO_PEER_CERT", "ssl_options.fail_if_no_peer_cert"},
	{"SSL_DEPTH", "ssl_options.depth"},
	{"MANAGEMENT_SSL_CERTFILE", "management.ssl.certfile"}, {"MANAGEMENT_SSL_KEYFILE", "management.ssl.keyfile"},
	{"MANAGEMENT_SSL_CACERTFILE", "management.ssl.cacertfile"}, {"MANAGEMENT_SSL_VERIFY", "management.ssl.verify"},
	{"MANAGEMENT_SSL_FAIL_IF_NO_PEER_CERT", "management.ssl.fail_if_no_peer_cert"},
	{"VM_MEMORY_HIGH_WATERMARK", "vm_memory_high_watermark.relative"},
}

// variables turns variables into entries, which replace those of the files.
func (t *translation) variables() {
	named := func(name string) entry { return entry{key: variablePrefix + name, value: t.variable(name)} }
	for _, name := range idleVariables {
		if e := named(name); e.value != "" {
			t.note(e, "it has no meaning here")
		}
	}
	for _, retired := range retiredVariables {
		if e := named(retired[0]); e.value != "" {
			t.refuse(e, "RabbitMQ no longer reads it either; set "+retired[1]+" in rabbitmq.conf")
		}
	}
	// The image's entry point has followed those of the environment, and set data-dir.
	for _, name := range []string{"MNESIA_BASE", "MNESIA_DIR"} {
		if t.envFile[name] != "" || (t.variable(name) != "" && !t.IsSet("data-dir")) {
			t.refuse(named(name), "the data would not be where this says; remove it, and set SETTMQ_DATA_DIR")
		}
	}
	for _, name := range []string{"QUORUM_DIR", "STREAM_DIR"} {
		if e := named(name); e.value != "" {
			t.refuse(e, oneDataDirectory)
		}
	}
	for _, name := range []string{"DEFAULT_USER", "DEFAULT_PASS", "DEFAULT_VHOST"} {
		if t.envFile[name] != "" {
			t.entries[strings.ToLower(name)] = named(name)
		}
	}
	if e := named("LOG"); e.value != "" {
		if _, err := logLevel(e.value); err == nil {
			t.entries["log.console.level"] = e
		} else {
			t.note(e, logsToStandardError)
		}
	}
	if ip, port := named("NODE_IP_ADDRESS"), named("NODE_PORT"); ip.value+port.value != "" {
		t.take("listeners.tcp")
		t.takeUnder("listeners.tcp")
		from := port.key
		if port.value == "" {
			from = ip.key
		}
		t.entries["listeners.tcp.default"] = entry{key: from, value: strings.TrimPrefix(ip.value, "auto") + ":" + cmp.Or(port.value, "5672")}
	}
	for _, name := range []string{"SERVER_ADDITIONAL_ERL_ARGS", "SERVER_START_ARGS", "SERVER_ERL_ARGS"} {
		t.erlangArguments(named(name))
	}
}

// erlangKeys are the keys of rabbitmq.conf for what people commonly give as -APPLICATION NAME VALUE.
var erlangKeys = map[string]string{
	"rabbit.disk_free_limit": "disk_free_limit.absolute", "rabbit.vm_memory_high_watermark": "vm_memory_high_watermark.relative",
	"rabbit.log": "log.handlers", "rabbit.log_levels": "log.levels", "rabbit.loopback_users": "loopback_users",
	"rabbitmq_management.load_definitions": "management.load_definitions", "rabbitmq_management.path_prefix": "management.path_prefix",
}

// erlangArguments reads the settings among the arguments of Erlang's VM.
func (t *translation) erlangArguments(variable entry) {
	application, words := "", strings.Fields(variable.value)
	for i := 0; i < len(words); i++ {
		word := words[i]
		if word[0] == '-' || word[0] == '+' {
			application = word[1:]
			if slices.Contains([]string{"config", "args_file", "mnesia", "ra", "osiris"}, application) {
				t.refuse(entry{key: word, origin: variable.key}, "this option of Erlang's may name further settings or a place for data; remove it")
			} else if !strings.HasPrefix(application, "rabbit") {
				t.note(entry{key: word, origin: variable.key}, "it is an option of Erlang's")
			}
			continue
		}
		if !strings.HasPrefix(application, "rabbit") || i+1 == len(words) {
			continue
		}
		i++
		name := application + "." + word
		e := entry{key: name, origin: variable.key, value: strings.Trim(words[i], `"'\<>`)}
		key := cmp.Or(erlangKeys[name], strings.TrimPrefix(strings.TrimPrefix(name, "rabbit."), "rabbitmq_"))
		if key == "loopback_users" && e.value == "[]" {
			e.value = "none"
		}
		if strings.ContainsAny(e.value, "[{") && !strings.HasPrefix(key, "log.") {
			t.refuse(e, "a value in Erlang's format is not read, and may guard access or data; move it to rabbitmq.conf")
			continue
		}
		t.entries[key] = e
	}
}
