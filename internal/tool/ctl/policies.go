package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/shovel/spec"
)

const (
	policyOptions = "priority= apply-to="
	policyBanner  = ` "{1}" for pattern "{2}" to "{3}" with priority "{priority}" for vhost "{vhost}" ...`
)

var (
	policyColumns  = append(plainColumns("vhost name pattern apply-to"), column{name: "definition", convert: asJSON}, column{name: "priority"})
	errNoParameter = failf(exitUnavailable, "Parameter does not exist")
)

var policyCommands = []command{
	{synopsis: "list_policies", banner: `Listing policies for vhost "{vhost}" ...`, run: func(c *call) error {
		return c.listSettings(policyColumns, noVHost(c.vhost()), "policies", c.vhost())
	}},
	{synopsis: "set_policy NAME PATTERN DEFINITION", options: policyOptions, run: func(c *call) error { return c.setPolicy("policies", "policy") }},
	{synopsis: "clear_policy NAME", banner: `Clearing policy "{1}" on vhost "{vhost}" ...`, run: func(c *call) error {
		return c.clear("policies", c.vhost(), c.args[0])
	}},

	{synopsis: "list_operator_policies", banner: `Listing operator policy overrides for vhost "{vhost}" ...`, run: func(c *call) error {
		return c.listSettings(policyColumns, noVHost(c.vhost()), "operator-policies", c.vhost())
	}},
	{synopsis: "set_operator_policy NAME PATTERN DEFINITION", options: policyOptions, run: func(c *call) error {
		return c.setPolicy("operator-policies", "operator policy override")
	}},
	{synopsis: "clear_operator_policy NAME", banner: `Clearing operator policy "{1}" on vhost "{vhost}" ...`, run: func(c *call) error {
		return c.clear("operator-policies", c.vhost(), c.args[0])
	}},

	{synopsis: "list_parameters", banner: `Listing runtime parameters for vhost "{vhost}" ...`, run: listParameters},
	{
		synopsis: "set_parameter COMPONENT NAME VALUE", run: func(c *call) error {
			value := c.args[2]
			c.args[2] = spec.Redact(value) // what a script prints ends up in a log
			c.banner(`Setting runtime parameter "{2}" for component "{1}" to "{3}" in vhost "{vhost}" ...`)
			return c.setParameter(c.args[0], c.args[1], value)
		},
	},
	{
		synopsis: "clear_parameter COMPONENT NAME", banner: `Clearing runtime parameter "{2}" for component "{1}" on vhost "{vhost}" ...`,
		run: func(c *call) error { return c.clear("parameters", c.args[0], c.vhost(), c.args[1]) },
	},

	{synopsis: "list_global_parameters", banner: "Listing global runtime parameters ...", run: func(c *call) error {
		return c.listSettings([]column{{name: "name"}, {name: "value", convert: asJSON}}, nil, "global-parameters")
	}},
	{synopsis: "set_global_parameter NAME VALUE", banner: `Setting global runtime parameter "{1}" to "{2}" ...`, run: func(c *call) error {
		value, err := parseJSON(c.args[1])
		if err != nil {
			return err
		}
		return c.done(c.put(object{"value": value}, "global-parameters", c.args[0]))
	}},
	{synopsis: "clear_global_parameter NAME", banner: `Clearing global runtime parameter "{1}" ...`, run: func(c *call) error {
		return c.clear("global-parameters", c.args[0])
	}},
	{synopsis: "set_cluster_name NAME", banner: "Setting cluster name to {1} ...", run: func(c *call) error {
		return c.done(c.put(object{"name": c.args[0]}, "cluster-name"))
	}},
}

func (c *call) clear(path ...string) error {
	return c.done(ifMissing(c.delete(path...), errNoParameter))
}

func (c *call) setPolicy(list, noun string) error {
	priority, err := c.number("priority", 0)
	if err != nil {
		return err
	}
	c.options["priority"] = strconv.Itoa(priority)
	c.banner("Setting " + noun + policyBanner)
	definition, err := parseJSON(c.args[2])
	if err != nil {
		return err
	}
	policy := object{"pattern": c.args[1], "definition": definition, "priority": priority, "apply-to": cmp.Or(c.options["apply-to"], "all")}
	return c.inVHost(func() error { return c.put(policy, list, c.vhost(), c.args[0]) })
}

func (c *call) setParameter(component, name, text string) error {
	value, err := parseJSON(text)
	if err != nil {
		return err
	}
	return c.inVHost(func() error { return c.put(object{"value": value}, "parameters", component, c.vhost(), name) })
}

func listParameters(c *call) error {
	var all, rows []object
	if err := c.get(nil, "vhosts", c.vhost()); err != nil {
		return ifMissing(err, noVHost(c.vhost()))
	}
	if err := c.get(&all, "parameters"); err != nil {
		return err
	}
	for _, o := range all {
		if o["vhost"] != c.vhost() {
			continue
		}
		if o["component"] == definitions.OperatorPolicyComponent { // in RabbitMQ's order
			o["value"] = json.RawMessage("{" + joinEach([]string{"pattern", "definition", "priority", "apply-to"}, ",", func(name string) string {
				return fmt.Sprintf("%q:%s", name, compact(o.At("value."+name)))
			}) + "}")
		}
		rows = append(rows, o)
	}
	c.settingsTable(rows, append(plainColumns("component name"), column{name: "value", convert: asJSON}))
	return nil
}
