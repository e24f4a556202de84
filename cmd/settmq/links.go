package main

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/shovel/spec"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

func (c *call) parameterPath(component string) string {
	return apiclient.Path("parameters", component, c.String("vhost"), c.args[0])
}

// putParameter sets keys from the flags that are given, and then from --set.
func (c *call) putParameter(component string, value apiclient.Object, keysOfFlags map[string]string) error {
	for flag, key := range keysOfFlags {
		if c.IsSet(flag) {
			value[key] = c.String(flag)
		}
	}
	maps.Copy(value, c.fields("set"))
	return c.change(http.MethodPut, c.parameterPath(component), apiclient.Object{"value": value})
}

func declareLinkCommands() []*cli.Command {
	text := func(name, usage string) cli.Flag { return &cli.StringFlag{Name: name, Usage: usage} }
	return []*cli.Command{
		apiCommand("shovel NAME", "create or replace a shovel", []cli.Flag{
			vhostFlag(),
			&cli.StringFlag{Name: "src-uri", Usage: "take messages from the broker at `URI`", DefaultText: "this vhost"},
			text("src-queue", "take them from `QUEUE`"), text("src-exchange", "take a copy of those that reach `EXCHANGE`"),
			text("src-key", "bind to that with `KEY`"),
			&cli.StringFlag{Name: "dest-uri", Usage: "send them to the broker at `URI`", DefaultText: "this vhost"},
			text("dest-queue", "put them in `QUEUE`"), text("dest-exchange", "publish them to `EXCHANGE`"), text("dest-key", "publish them with `KEY`"),
			fieldsFlag("set", "define `KEY=VALUE`, such as src-delete-after=queue-length"),
		}, func(c *call) error {
			if goesNowhereElse(c) {
				return errors.New("the shovel would take each message back to where it came from, for ever; give --dest-queue, --dest-exchange or --dest-uri")
			}
			here := spec.Here(c.String("vhost")).String()
			return c.putParameter(spec.ShovelComponent, apiclient.Object{"src-uri": here, "dest-uri": here}, map[string]string{
				"src-uri": "src-uri", "src-queue": "src-queue", "src-exchange": "src-exchange", "src-key": "src-exchange-key",
				"dest-uri": "dest-uri", "dest-queue": "dest-queue", "dest-exchange": "dest-exchange", "dest-key": "dest-exchange-key",
			})
		}),
		apiCommand("upstream NAME URI", "create or replace a federation upstream", []cli.Flag{
			vhostFlag(), fieldsFlag("set", "define `KEY=VALUE`, such as max-hops=2"),
		}, func(c *call) error {
			return c.putParameter(spec.UpstreamComponent, apiclient.Object{"uri": c.args[1]}, nil)
		}),
		apiCommand("upstream-set NAME UPSTREAM...", "create or replace a set of upstreams", []cli.Flag{vhostFlag()}, func(c *call) error {
			var members []apiclient.Object
			for _, name := range c.args[1:] {
				members = append(members, apiclient.Object{"upstream": name})
			}
			return c.change(http.MethodPut, c.parameterPath(spec.SetComponent), apiclient.Object{"value": members})
		}),
	}
}

// goesNowhereElse reports whether a shovel's flags leave both its ends the same. With --set
// anything goes, as in the API.
func goesNowhereElse(c *call) bool {
	if c.String("src-uri") != c.String("dest-uri") || c.IsSet("dest-exchange") || c.IsSet("dest-key") || len(c.fields("set")) > 0 {
		return false
	}
	if c.IsSet("dest-queue") {
		return c.String("dest-queue") == c.String("src-queue")
	}
	return c.IsSet("src-queue") || c.IsSet("src-exchange")
}

func deleteLinkCommands() (all []*cli.Command) {
	for _, kind := range [][3]string{
		{"shovel", spec.ShovelComponent, "a shovel"},
		{"upstream", spec.UpstreamComponent, "a federation upstream, and its links' queues there"},
		{"upstream-set", spec.SetComponent, "a set of upstreams"},
	} {
		all = append(all, apiCommand(kind[0]+" NAME", "delete "+kind[2], []cli.Flag{vhostFlag()}, func(c *call) error {
			return c.change(http.MethodDelete, c.parameterPath(kind[1]), nil)
		}))
	}
	return all
}

func restartCommand() *cli.Command {
	restart := func(c *call, path ...string) error {
		err := c.change(http.MethodDelete, apiclient.Path(append(path, "restart")...), nil)
		if apiclient.NotFound(err) {
			return fmt.Errorf("vhost %s has no %s %s", c.String("vhost"), c.Command.Name, c.args[0])
		}
		return err
	}
	return commandGroup("restart", "make a shovel or a federation link connect again",
		apiCommand("shovel NAME", "restart a shovel", []cli.Flag{vhostFlag()}, func(c *call) error {
			return restart(c, "shovels", "vhost", c.String("vhost"), c.args[0])
		}),
		apiCommand("federation-link ID", "restart a federation link", []cli.Flag{vhostFlag()}, func(c *call) error {
			return restart(c, "federation-links", "vhost", c.String("vhost"), c.args[0], "leader")
		}),
	)
}

// withoutPasswords hides those of the AMQP URIs among the arguments, which an error may quote.
func withoutPasswords(text string, args []string) string {
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			_, arg, _ = strings.Cut(arg, "=")
		}
		if hidden := spec.Redact(arg); hidden != arg {
			text = strings.NewReplacer(strconv.Quote(arg), strconv.Quote(hidden), arg, hidden).Replace(text)
		}
	}
	return text
}
