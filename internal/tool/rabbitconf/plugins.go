package rabbitconf

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Support is what becomes of a plugin.
type Support int

const (
	// Missing is a plugin whose work the broker does not do.
	Missing Support = iota
	// Guarding is a missing one that decides who gets in just by being on.
	Guarding
	// BuiltIn is always on, or only serves other plugins.
	BuiltIn
	// Listening has a port, which is open if the plugin is enabled at the start.
	Listening
)

// Plugin is one of RabbitMQ's plugins.
type Plugin struct {
	Name    string
	Support Support
	// Protocol is the HTTP API's name for the plain listener of a Listening plugin.
	Protocol string
	// Needs are the plugins that this one enables too, separated by spaces.
	Needs string
}

const eventPlugin = "rabbitmq_event_exchange"

// Plugins has all but those that are Missing and enable nothing else.
var Plugins = []Plugin{
	{Name: "rabbitmq_amqp1_0", Support: BuiltIn},
	{Name: "rabbitmq_auth_backend_oauth2", Support: BuiltIn},
	{Name: "rabbitmq_auth_mechanism_ssl", Support: BuiltIn},
	{Name: "rabbitmq_consistent_hash_exchange", Support: BuiltIn},
	{Name: "rabbitmq_delayed_message_exchange", Support: BuiltIn},
	{Name: eventPlugin, Support: BuiltIn},
	{Name: "rabbitmq_exchange_federation", Support: BuiltIn, Needs: "rabbitmq_federation_common"},
	{Name: "rabbitmq_federation", Support: BuiltIn, Needs: "rabbitmq_exchange_federation rabbitmq_queue_federation"},
	{Name: "rabbitmq_federation_common", Support: BuiltIn},
	{Name: "rabbitmq_federation_management", Support: BuiltIn, Needs: "rabbitmq_federation rabbitmq_management"},
	{Name: "rabbitmq_federation_prometheus", Support: BuiltIn, Needs: "rabbitmq_federation rabbitmq_prometheus"},
	{Name: "rabbitmq_jms_topic_exchange", Support: BuiltIn},
	{Name: "rabbitmq_management", Support: Listening, Protocol: "http", Needs: "rabbitmq_management_agent rabbitmq_web_dispatch"},
	{Name: "rabbitmq_management_agent", Support: BuiltIn},
	{Name: "rabbitmq_message_deduplication", Support: BuiltIn},
	{Name: "rabbitmq_mqtt", Support: Listening, Protocol: "mqtt"},
	{Name: "rabbitmq_prometheus", Support: Listening, Protocol: "http/prometheus", Needs: "rabbitmq_management_agent rabbitmq_web_dispatch"},
	{Name: "rabbitmq_queue_federation", Support: BuiltIn, Needs: "rabbitmq_federation_common"},
	{Name: "rabbitmq_random_exchange", Support: BuiltIn},
	{Name: "rabbitmq_shovel", Support: BuiltIn},
	{Name: "rabbitmq_shovel_management", Support: BuiltIn, Needs: "rabbitmq_management rabbitmq_shovel"},
	{Name: "rabbitmq_shovel_prometheus", Support: BuiltIn, Needs: "rabbitmq_prometheus rabbitmq_shovel"},
	{Name: "rabbitmq_stomp", Support: Listening, Protocol: "stomp"},
	{Name: "rabbitmq_stream_management", Needs: "rabbitmq_management"},
	{Name: "rabbitmq_top", Needs: "rabbitmq_management"},
	{Name: "rabbitmq_tracing", Needs: "rabbitmq_management"},
	{Name: "rabbitmq_trust_store", Support: Guarding},
	{Name: "rabbitmq_web_dispatch", Support: BuiltIn},
	{Name: "rabbitmq_web_mqtt", Support: Listening, Protocol: "http/web-mqtt", Needs: "rabbitmq_mqtt"},
	{Name: "rabbitmq_web_mqtt_examples", Needs: "rabbitmq_web_mqtt"},
	{Name: "rabbitmq_web_stomp", Support: Listening, Protocol: "http/web-stomp", Needs: "rabbitmq_stomp"},
	{Name: "rabbitmq_web_stomp_examples", Needs: "rabbitmq_web_stomp"},
}

// FindPlugin returns a Missing one for a name that it does not know.
func FindPlugin(name string) Plugin {
	if i := slices.IndexFunc(Plugins, func(p Plugin) bool { return p.Name == name }); i >= 0 {
		return Plugins[i]
	}
	return Plugin{Name: name}
}

// WithNeeds returns the plugins with all that they enable, by name.
func WithNeeds(names []string) []string {
	all := slices.Clone(names)
	for _, name := range names {
		all = append(all, WithNeeds(strings.Fields(FindPlugin(name).Needs))...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Supported reports whether the broker does the plugin's work.
func (p Plugin) Supported() bool { return p.Support == BuiltIn || p.Support == Listening }

const pluginsFile = "enabled_plugins"

// PluginsPath returns where the list of plugins belongs, or "" if nothing says so.
func PluginsPath(dir string, getenv func(string) string) string {
	if dir != "" {
		dir = filepath.Join(dir, pluginsFile)
	}
	return cmp.Or(getenv("RABBITMQ_ENABLED_PLUGINS_FILE"), dir)
}

var pluginList = regexp.MustCompile(`^\[(('[a-z]\w*'|[a-z]\w*)(,('[a-z]\w*'|[a-z]\w*))*)?\]\.?$`)

// ParsePlugins reads the text of enabled_plugins.
func ParsePlugins(text string) ([]string, error) {
	text = withoutErlangSpace(text)
	if text != "" && !pluginList.MatchString(text) {
		return nil, errors.New("it must be a list such as [rabbitmq_management,rabbitmq_prometheus]. with the full stop")
	}
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("[]',.", r) }), nil
}

// FormatPlugins returns the text of enabled_plugins.
func FormatPlugins(names []string) string { return "[" + strings.Join(names, ",") + "].\n" }

func (t *translation) readPlugins() error {
	origin := "RABBITMQ_ENABLED_PLUGINS"
	names := strings.FieldsFunc(t.variable("ENABLED_PLUGINS"), func(r rune) bool { return r == ',' || r == ' ' })
	if len(names) == 0 {
		origin = cmp.Or(t.variable("ENABLED_PLUGINS_FILE"), t.usual(pluginsFile))
		if origin == "" {
			return nil
		}
		text, err := t.read(origin)
		if err != nil {
			return err
		}
		if names, err = ParsePlugins(text); err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
	}
	t.enabled = map[string]bool{}
	for _, name := range WithNeeds(names) {
		p, e := FindPlugin(name), entry{key: name, origin: origin}
		t.enabled[name] = true
		switch p.Support {
		case Missing:
			t.note(e, "this plugin is not supported")
		case Guarding:
			t.refuse(e, "this plugin decides who may connect, and is not supported")
		}
	}
	return nil
}
