package main

import (
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/listener"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

func healthCommand() *cli.Command {
	return apiCommand("health", "exit with 0 if a broker is serving; needs no login", nil, func(c *call) error {
		// Whatever its addresses, a container's broker is the one at its control socket.
		if dir := os.Getenv("SETTMQ_CONTROL_DIR"); dir != "" && !strings.EqualFold(dir, listener.Off) && !c.IsSet("url") {
			c.api = apiclient.Local([]string{dir})
		}
		var o apiclient.Object
		if err := c.api.Get(c.ctx, "health/checks/live", &o); err != nil {
			return err
		}
		return c.show(o, func(p *printer) { p.linef("%s", o["status"]) })
	})
}
