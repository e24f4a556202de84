package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/vhost"
)

var limitCommands = []command{
	{synopsis: "list_vhost_limits", options: "global", run: func(c *call) error { return c.listLimits("vhost", c.vhost(), "", noVHost(c.vhost())) }},
	{synopsis: "set_vhost_limits DEFINITION", banner: `Setting vhost limits to "{1}" for vhost "{vhost}" ...`, run: func(c *call) error {
		return c.setParameter(definitions.LimitsComponent, "limits", c.args[0])
	}},
	{synopsis: "clear_vhost_limits", banner: `Clearing vhost "{vhost}" limits ...`, run: func(c *call) error {
		return c.clear("parameters", definitions.LimitsComponent, c.vhost(), "limits")
	}},

	{synopsis: "list_user_limits", options: "global user=", run: func(c *call) error {
		c.options["user"] = cmp.Or(c.options["user"], "guest")
		return c.listLimits("user", c.options["user"], "{}", unknownUser(c.options["user"]))
	}},
	{synopsis: "set_user_limits USER DEFINITION", banner: `Setting user limits to "{2}" for user "{1}" ...`, run: setUserLimits},
	{synopsis: "clear_user_limits USER LIMIT", run: clearUserLimits},
}

// listLimits prints those of one user or vhost as JSON, or none if it has none, and with --global a table.
func (c *call) listLimits(kind, name, none string, missing error) error {
	if c.has("global") {
		c.banner("Listing limits for all " + kind + "s ...")
		return c.listSettings([]column{{name: kind}, {name: "limits", from: "value", convert: asJSON}}, nil, kind+"-limits")
	}
	c.banner(fmt.Sprintf(`Listing limits for %s "{%[1]s}" ...`, kind))
	var rows []object
	if err := c.get(&rows, kind+"-limits", name); err != nil {
		return ifMissing(err, missing)
	}
	text := none
	if len(rows) > 0 {
		text = compact(rows[0]["value"])
	}
	if text == "" {
		c.settingsTable(nil, nil)
		return nil
	}
	return c.say(object{"result": "ok", "node": c.node.Name, "value": text}, "%s", text)
}

// setUserLimits checks every limit first, since the API sets one at a time.
func setUserLimits(c *call) error {
	var limits map[string]int64
	if err := json.Unmarshal([]byte(c.args[1]), &limits); err != nil {
		return fmt.Errorf(`the limits are JSON such as {"max-connections": 100}: %w`, err)
	}
	names := slices.Sorted(maps.Keys(limits))
	for _, name := range names {
		if err := vhost.CheckUserLimit(name); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := c.put(object{"value": limits[name]}, "user-limits", c.args[0], name); err != nil {
			return ifMissing(err, unknownUser(c.args[0]))
		}
	}
	return c.done(nil)
}

func clearUserLimits(c *call) error {
	names := c.args[1:]
	if c.args[1] == "all" {
		c.banner(`Clearing all limits for user "{1}" ...`)
		names = []string{vhost.MaxConnections, vhost.MaxChannels}
	} else {
		c.banner(`Clearing "{2}" limit for user "{1}" ...`)
	}
	for _, name := range names {
		if err := c.delete("user-limits", c.args[0], name); err != nil {
			return ifMissing(err, unknownUser(c.args[0]))
		}
	}
	return c.done(nil)
}
