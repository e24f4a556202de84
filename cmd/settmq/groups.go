package main

import (
	"net/http"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func groupsCommand() *cli.Command {
	return commandGroup("groups", "list, rewind or delete a stream's consumer groups",
		apiCommand("list STREAM", "show each group's position and lag", []cli.Flag{vhostFlag()}, func(c *call) error {
			var groups []apiclient.Object
			if err := c.api.Get(c.ctx, c.inVHost("queues", c.args[0], "groups"), &groups); err != nil {
				return err
			}
			return c.show(groups, func(p *printer) { p.table(groups, []string{"name", "offset", "lag", "consumers", "unacked"}) })
		}),
		apiCommand("rewind STREAM GROUP OFFSET", "move a group to an offset, to first, last or next, or to an age such as 1h", []cli.Flag{vhostFlag()}, func(c *call) error {
			body := apiclient.Object{"offset": c.args[2]}
			if n, err := strconv.ParseUint(c.args[2], 10, 64); err == nil {
				body["offset"] = n
			}
			return c.change(http.MethodPost, c.inVHost("queues", c.args[0], "groups", c.args[1], "rewind"), body)
		}),
		apiCommand("delete STREAM GROUP", "forget a group's position", []cli.Flag{vhostFlag()}, func(c *call) error {
			return c.change(http.MethodDelete, c.inVHost("queues", c.args[0], "groups", c.args[1]), nil)
		}),
	)
}
