package main

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// exchangeName returns the name by which the API knows an exchange.
func exchangeName(name string) string { return cmp.Or(name, "amq.default") }

func declareCommand() *cli.Command {
	shared := func(more ...cli.Flag) []cli.Flag {
		return append(more, vhostFlag(), fieldsFlag("arg", "add the argument `NAME=VALUE`"),
			switchFlag("transient", "do not keep it across a restart"), switchFlag("auto-delete", "delete it once it is no longer used"))
	}
	body := func(c *call) apiclient.Object {
		return apiclient.Object{"durable": !c.Bool("transient"), "auto_delete": c.Bool("auto-delete"), "arguments": c.fields("arg")}
	}
	return commandGroup("declare", "create a queue, exchange, policy, vhost, shovel or upstream", append([]*cli.Command{
		apiCommand("queue NAME", "declare a durable queue", shared(
			&cli.StringFlag{Name: "type", Usage: "the `TYPE`: classic, quorum or stream"},
		), func(c *call) error {
			if c.IsSet("type") {
				c.fields("arg")["x-queue-type"] = c.String("type")
			}
			return c.change(http.MethodPut, c.inVHost("queues", c.args[0]), body(c))
		}),
		apiCommand("exchange NAME", "declare a durable exchange", shared(
			&cli.StringFlag{Name: "type", Value: "direct", Usage: "the `TYPE`, such as direct, fanout, topic or headers"},
			switchFlag("internal", "take messages only from other exchanges"),
		), func(c *call) error {
			exchange := body(c)
			exchange["type"], exchange["internal"] = c.String("type"), c.Bool("internal")
			return c.change(http.MethodPut, c.inVHost("exchanges", c.args[0]), exchange)
		}),
		apiCommand("policy NAME PATTERN", "create or replace a policy", []cli.Flag{
			vhostFlag(), fieldsFlag("set", "define `KEY=VALUE`, such as max-length=1000"), operatorFlag(),
			&cli.StringFlag{Name: "apply-to", Value: "queues", Usage: "apply it to `KIND`: queues, exchanges, all, classic_queues, quorum_queues or streams"},
			&cli.IntFlag{Name: "priority", Usage: "of the policies that match, the one with the highest `N` applies"},
		}, func(c *call) error {
			return c.change(http.MethodPut, c.policyPath(), apiclient.Object{
				"pattern": c.args[1], "definition": c.fields("set"), "apply-to": c.String("apply-to"), "priority": c.Int("priority"),
			})
		}),
		apiCommand("vhost NAME", "create a vhost", nil, func(c *call) error {
			path := apiclient.Path("vhosts", c.args[0])
			if err := c.api.Get(c.ctx, path+"?columns=name", new(apiclient.Object)); !apiclient.NotFound(err) {
				return err // a put would wipe the settings of one that exists
			}
			return c.change(http.MethodPut, path, apiclient.Object{})
		}),
	}, declareLinkCommands()...)...)
}

func operatorFlag() cli.Flag { return switchFlag("operator", "it is an operator policy") }

func (c *call) policyPath() string {
	if c.Bool("operator") {
		return c.inVHost("operator-policies", c.args[0])
	}
	return c.inVHost("policies", c.args[0])
}

func deleteCommand() *cli.Command {
	conditions := func(c *call) string {
		query := url.Values{}
		for _, name := range []string{"if-empty", "if-unused"} {
			if c.Bool(name) {
				query.Set(name, "true")
			}
		}
		return "?" + query.Encode()
	}
	return commandGroup("delete", "delete a queue, exchange, policy, vhost, shovel or upstream, or close a connection", append([]*cli.Command{
		apiCommand("queue NAME", "delete a queue and its messages", []cli.Flag{
			vhostFlag(), switchFlag("if-empty", "refuse if it has messages"), switchFlag("if-unused", "refuse if it has consumers"),
		}, func(c *call) error {
			return c.change(http.MethodDelete, c.inVHost("queues", c.args[0])+conditions(c), nil)
		}),
		apiCommand("exchange NAME", "delete an exchange and its bindings", []cli.Flag{
			vhostFlag(), switchFlag("if-unused", "refuse if it has bindings"),
		}, func(c *call) error {
			return c.change(http.MethodDelete, c.inVHost("exchanges", c.args[0])+conditions(c), nil)
		}),
		apiCommand("policy NAME", "delete a policy", []cli.Flag{vhostFlag(), operatorFlag()}, func(c *call) error {
			return c.change(http.MethodDelete, c.policyPath(), nil)
		}),
		apiCommand("vhost NAME", "delete a vhost and all that is in it", nil, func(c *call) error {
			return c.change(http.MethodDelete, apiclient.Path("vhosts", c.args[0]), nil)
		}),
		closeConnectionCommand(),
	}, deleteLinkCommands()...)...)
}

func purgeCommand() *cli.Command {
	return apiCommand("purge QUEUE", "drop all of a queue's messages but the unacknowledged ones", []cli.Flag{vhostFlag()}, func(c *call) error {
		return c.change(http.MethodDelete, c.inVHost("queues", c.args[0], "contents"), nil)
	})
}

func bindCommand() *cli.Command {
	return apiCommand("bind SOURCE DESTINATION [KEY]", "bind a queue to the exchange SOURCE", bindingFlags(), func(c *call) error {
		return c.api.Bind(c.ctx, c.binding())
	})
}

func unbindCommand() *cli.Command {
	return apiCommand("unbind SOURCE DESTINATION [KEY]", "remove a binding", bindingFlags(), func(c *call) error {
		err := c.api.Unbind(c.ctx, c.binding())
		if apiclient.NotFound(err) {
			return errors.New("not found: the vhost, the source or the destination")
		}
		return err
	})
}

func bindingFlags() []cli.Flag {
	return []cli.Flag{vhostFlag(), fieldsFlag("arg", "add the argument `NAME=VALUE`"), switchFlag("to-exchange", "DESTINATION is an exchange")}
}

func (c *call) binding() apiclient.Binding {
	b := apiclient.Binding{VHost: c.String("vhost"), Source: c.args[0], Destination: c.args[1], DestinationType: "queue", Arguments: c.fields("arg")}
	if len(c.args) > 2 {
		b.RoutingKey = c.args[2]
	}
	if c.Bool("to-exchange") {
		b.DestinationType = "exchange"
	}
	return b
}
