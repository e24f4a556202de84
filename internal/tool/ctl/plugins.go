package ctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/textfile"
	"github.com/settmq/settmq/internal/tool/rabbitconf"
)

const pluginOptions = "online offline"

var pluginCommands = []command{
	{synopsis: "list [PATTERN]", options: "enabled E implicitly-enabled e minimal m verbose v", offline: true, run: listPlugins},
	{synopsis: "is_enabled PLUGIN...", options: pluginOptions, offline: true, run: isEnabled},
	{synopsis: "enable PLUGIN...", options: pluginOptions, offline: true, run: func(c *call) error {
		return c.changePlugins("Enabling", func(enabled []string) []string { return append(enabled, c.args...) })
	}},
	{synopsis: "set [PLUGIN...]", options: pluginOptions, offline: true, run: func(c *call) error {
		return c.changePlugins("Enabling", func([]string) []string { return slices.Clone(c.args) })
	}},
	{synopsis: "disable PLUGIN...", options: pluginOptions, offline: true, run: func(c *call) error {
		return c.changePlugins("Disabling", func(enabled []string) []string {
			return slices.DeleteFunc(enabled, func(name string) bool {
				return slices.ContainsFunc(rabbitconf.WithNeeds([]string{name}), func(needed string) bool { return slices.Contains(c.args, needed) })
			})
		})
	}},
}

func (c *call) online() bool { return c.node.PID != 0 }

func (c *call) runs(p rabbitconf.Plugin) bool {
	if p.Support == rabbitconf.Listening {
		return c.listens(p.Protocol) || c.listens(p.Protocol+"/ssl") || c.listens(strings.Replace(p.Protocol, "http", "https", 1))
	}
	return p.Support == rabbitconf.BuiltIn && c.online()
}

func (c *call) runningPlugins() (names []string) {
	for _, p := range rabbitconf.Plugins {
		if c.runs(p) {
			names = append(names, p.Name)
		}
	}
	return names
}

// enabledPlugins returns those in the file. With no file, they are those whose ports are open.
func (c *call) enabledPlugins() ([]string, error) {
	text, err := textfile.Read(c.PluginsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return slices.DeleteFunc(c.runningPlugins(), func(name string) bool { return rabbitconf.FindPlugin(name).Support != rabbitconf.Listening }), nil
	}
	var names []string
	if err == nil {
		names, err = rabbitconf.ParsePlugins(text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", c.PluginsFile, err)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func listPlugins(c *call) error {
	c.args = append(c.args, ".*")
	pattern, err := regexp.Compile(c.args[0])
	if err != nil {
		return c.misuse(err.Error())
	}
	enabled, err := c.enabledPlugins()
	if err != nil {
		return err
	}
	c.banner(`Listing plugins with pattern "{1}" ...`)
	rows, width, needed := []object{}, 0, rabbitconf.WithNeeds(enabled)
	for _, p := range rabbitconf.Plugins {
		state := "not_enabled"
		if slices.Contains(enabled, p.Name) {
			state = "enabled"
		} else if slices.Contains(needed, p.Name) {
			state = "implicit"
		}
		hidden := (c.has("enabled", "E", "implicitly-enabled", "e") && state == "not_enabled") || (c.has("enabled", "E") && state == "implicit")
		if p.Supported() && pattern.MatchString(p.Name) && !hidden {
			rows = append(rows, object{"name": p.Name, "enabled": state, "running": c.runs(p), "version": definitions.RabbitMQVersion})
			width = max(width, len(p.Name))
		}
	}
	if c.wantsJSON() {
		return c.say(object{"status": map[bool]string{true: "running", false: "node_down"}[c.online()], "format": "normal", "plugins": rows}, "")
	}
	if !c.has("minimal", "m") {
		c.banner(" Configured: E = explicitly enabled; e = implicitly enabled\n | Status: * = running on {node}\n |/")
	}
	for _, p := range rows {
		if c.has("minimal", "m") {
			c.printf("%s", p["name"])
			continue
		}
		marks := map[any]string{"enabled": "E", "implicit": "e", "not_enabled": " ", true: "*", false: " "}
		c.printf("[%s%s] %-*s %s", marks[p["enabled"]], marks[p["running"]], width, p["name"], p["version"])
	}
	return nil
}

func isEnabled(c *call) error {
	subject, verb := "lugin "+c.args[0], "is"
	if len(c.args) > 1 {
		subject, verb = "lugins "+strings.Join(c.args, ", "), "are"
	}
	c.options["plugins"] = "p" + subject + " " + verb
	c.banner("Asking node {node} if {plugins} enabled...")
	on := c.runningPlugins()
	if c.has("offline") {
		enabled, err := c.enabledPlugins()
		if err != nil {
			return err
		}
		on = rabbitconf.WithNeeds(enabled)
	} else if !c.online() {
		return c.connect()
	}
	for _, name := range c.args {
		if !slices.Contains(on, name) || !rabbitconf.FindPlugin(name).Supported() {
			return failf(exitUnavailable, "Plugin %s is not enabled on node %s. Enabled plugins and dependencies: %s", name, c.node.Name, strings.Join(on, ", "))
		}
	}
	line := fmt.Sprintf("P%s %s enabled on node %s", subject, verb, c.node.Name)
	return c.say(object{"result": "ok", "message": line}, "%s", line)
}

// changePlugins writes the list that the next start reads. Ports open and close only then, so the
// command fails if a running broker was to have done that.
func (c *call) changePlugins(verb string, change func(enabled []string) []string) error {
	c.banner(verb + " plugins on node {node}:")
	for i, name := range c.args {
		c.banner(fmt.Sprintf("{%d}", i+1))
		if verb == "Enabling" && !rabbitconf.FindPlugin(name).Supported() {
			return failf(exitSoftware, "the plugin %s is not supported by settmq; rabbitmq-plugins list has those that are", name)
		}
	}
	before, err := c.enabledPlugins()
	if err != nil {
		return err
	}
	after := change(slices.Clone(before))
	slices.Sort(after)
	after = slices.Compact(after)
	configured := rabbitconf.WithNeeds(after)
	var changed, pending []string // of the plugins with ports
	for _, p := range rabbitconf.Plugins {
		wanted := slices.Contains(configured, p.Name)
		moves := wanted != slices.Contains(rabbitconf.WithNeeds(before), p.Name)
		if p.Support == rabbitconf.Listening && moves {
			changed = append(changed, p.Name)
		}
		if p.Support == rabbitconf.Listening && wanted != c.runs(p) && (moves || slices.Contains(c.args, p.Name)) {
			pending = append(pending, p.Name)
		}
	}
	if !slices.Equal(before, after) {
		// What is built in works whether or not it is on the list.
		if err := c.writePlugins(after); err != nil && len(changed) > 0 {
			return err
		}
	}
	if len(pending) > 0 && c.online() && !c.has("offline") {
		return failf(exitSoftware, "the ports of %s open and close only at a start; %s is up to date, so restart the broker", strings.Join(pending, ", "), c.PluginsFile)
	}
	c.banner("The following plugins have been configured:")
	for _, name := range configured {
		c.banner("  " + name)
	}
	c.banner("Applying plugin configuration to {node}...")
	if len(pending) == 0 && c.online() {
		c.banner("Plugin configuration unchanged.")
	} else {
		c.banner("Offline change; changes will take effect at broker restart.")
	}
	return c.done(nil)
}

// writePlugins writes in place, since the file may be a mount of its own.
func (c *call) writePlugins(names []string) error {
	if c.PluginsFile == "" {
		return errors.New("there is no list of plugins; set the protocol's address among the broker's settings, or set SETTMQ_RABBITMQ_DIR")
	}
	return os.WriteFile(c.PluginsFile, []byte(rabbitconf.FormatPlugins(names)), 0o644)
}
