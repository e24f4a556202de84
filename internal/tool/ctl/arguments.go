package ctl

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// commonOptions are those of every command. The last few are about Erlang, and change nothing.
const commonOptions = "quiet silent help table-headers node= vhost= timeout= formatter= longnames erlang-cookie="

var shortOptions = map[string]string{
	"q": "quiet", "s": "silent", "?": "help", "n": "node", "p": "vhost", "t": "timeout", "l": "longnames", "d": "description", "P": "pid", "a": "address",
}

// hints say what takes the place of a command that is not supported.
var hints = map[string]string{
	"join_cluster": "see settmq cluster add", "forget_cluster_node": "see settmq cluster remove", "force_boot": "see settmq cluster recover",
	"stop_app": "the broker runs or stops as a whole", "reset": "stop the broker, and empty its data directory",
	"force_reset": "stop the broker, and empty its data directory", "drain": "a leader hands over when it is stopped",
	"set_vm_memory_high_watermark": "set memory-limit, and restart", "set_disk_free_limit": "set disk-free-limit, and restart",
	"set_log_level": "set log-level, and restart", "eval": "there is no Erlang", "quorum_status": "see settmq cluster status", "peek": "see settmq peek",
}

// parse leaves the command nil if it has answered a call for help.
func (c *call) parse(words []string) error {
	all := commands()
	if err := c.split(words, all); err != nil {
		return err
	}
	if len(c.args) > 0 && c.args[0] == "help" {
		c.args, c.options["help"] = c.args[1:], "true"
	}
	if len(c.args) == 0 {
		c.usage(all)
		if c.has("help") {
			return nil
		}
		return baref(exitUsage, "Give one of these commands.")
	}
	name := c.args[0]
	c.args = c.args[1:]
	i := slices.IndexFunc(all, func(other command) bool { return other.name() == name })
	if i < 0 {
		return baref(exitUsage, "Command '%s' is not supported by settmq; %s.", name, cmp.Or(hints[name], c.Tool+" help lists those that are"))
	}
	if c.has("help") {
		c.usage(all[i : i+1])
		return nil
	}
	c.command = &all[i]
	return c.validate()
}

// split sorts the words into options and arguments. An option may stand before the command, so
// whether it takes a value is the same for all commands.
func (c *call) split(words []string, all []command) error {
	known := strings.Fields(commonOptions)
	for _, command := range all {
		known = append(known, strings.Fields(command.options)...)
	}
	c.options = map[string]string{}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		if word == "--" {
			c.args = append(c.args, words...)
			break
		}
		if _, err := strconv.Atoi(word); err == nil || len(word) < 2 || word[0] != '-' {
			c.args = append(c.args, word)
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		name = cmp.Or(shortOptions[name], strings.ReplaceAll(name, "_", "-"))
		switch positive, negated := strings.CutPrefix(name, "no-"); {
		case hasValue:
		case negated:
			name, value = positive, "false"
		case !slices.Contains(known, name+"="):
			value = "true"
		case len(words) == 0:
			return baref(exitUsage, "Error (argument validation): %s needs a value.", word)
		default:
			value, words = words[0], words[1:]
		}
		c.options[name] = value
	}
	return nil
}

func (c *call) validate() error {
	allowed := strings.Fields(commonOptions + " " + c.command.options)
	for _, name := range slices.Sorted(maps.Keys(c.options)) {
		isSwitch, value := slices.Contains(allowed, name), c.options[name]
		if !isSwitch && !slices.Contains(allowed, name+"=") {
			return c.misuse("Invalid options for this command: --" + name)
		}
		if isSwitch && value != "true" && value != "false" {
			return c.misuse("--" + name + " is true or false.")
		}
	}
	wanted := strings.Fields(c.command.synopsis)[1:]
	for i, name := range wanted {
		switch {
		case name[0] == '[':
		case i >= len(c.args):
			return c.misuse("not enough arguments.")
		case c.args[i] == "" && slices.Contains([]string{"USER", "VHOST", "NAME", "QUEUE", "COMPONENT", "LIMIT"}, name):
			return c.misuse(name + " is empty.") // which would make a path name the whole list
		}
	}
	if len(c.args) > len(wanted) && !strings.Contains(c.command.synopsis, "...") {
		return c.misuse("too many arguments.")
	}
	for _, name := range []string{"vhost", "user"} {
		if value, given := c.options[name]; given && value == "" {
			return c.misuse("--" + name + " is empty.")
		}
	}
	if !slices.Contains([]string{"", "table", "pretty_table", "json", "csv"}, c.formatter()) {
		return c.misuse("the formatter " + c.formatter() + " is not supported; there are table, pretty_table, json and csv.")
	}
	c.timeout = c.command.timeout
	if c.options["timeout"] == "infinity" {
		return nil
	}
	const longest = 1 << 30
	seconds, err := c.number("timeout", 0)
	if seconds > 0 {
		c.timeout = time.Duration(min(seconds, longest)) * time.Second
	}
	return err
}

func (c *call) misuse(problem string) error {
	return baref(exitUsage, "Error (argument validation): %s\n\nUsage\n\n%s %s", problem, c.Tool, c.command.usage())
}

func (c *command) usage() string {
	text := c.synopsis
	for option := range strings.FieldsSeq(c.options) {
		if name, takesValue := strings.CutSuffix(option, "="); takesValue {
			text += " [--" + name + " VALUE]"
		} else if len(name) > 1 {
			text += " [--" + name + "]"
		}
	}
	return text
}

func (c *call) usage(of []command) {
	c.println("Usage")
	c.println("")
	c.println(c.Tool + " [--quiet] [--silent] [--vhost VHOST] [--timeout SECONDS] [--formatter json] [--no-table-headers] COMMAND")
	c.println("")
	for _, command := range of {
		c.println("  " + command.usage())
	}
}

// has reports whether any of the switches is on.
func (c *call) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return c.options[name] == "true" })
}

func (c *call) number(name string, otherwise int) (int, error) {
	text, given := c.options[name]
	if !given {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, c.misuse("--" + name + " takes a whole number.")
	}
	return n, nil
}

func (c *call) vhost() string     { return cmp.Or(c.options["vhost"], "/") }
func (c *call) formatter() string { return strings.ToLower(c.options["formatter"]) }
func (c *call) wantsJSON() bool   { return c.formatter() == "json" }
func (c *call) quiet() bool       { return c.has("quiet", "silent") }
