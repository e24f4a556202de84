package main

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func delayedCommand() *cli.Command {
	settle := func(verb, usage, done string) *cli.Command {
		return apiCommand(verb+" NAME MESSAGE_ID", usage, []cli.Flag{vhostFlag()}, func(c *call) error {
			var answer apiclient.Object
			path := c.inVHost("exchanges", c.args[0], "delayed", verb)
			if err := c.api.Do(c.ctx, http.MethodPost, path, apiclient.Object{"message_id": c.args[1]}, &answer); err != nil {
				return err
			}
			return c.show(answer, func(p *printer) {
				p.linef("%s %s.", done, answer["count"])
				if lost, ok := answer["unroutable"]; ok && fmt.Sprint(lost) != "0" {
					p.linef("%s reached no queue; see settmq list unroutable.", lost)
				}
			})
		})
	}
	return commandGroup("delayed", "list, cancel or release the messages that wait in an exchange",
		apiCommand("list NAME", "show the messages that wait in the exchange NAME", browseFlags(
			&cli.StringFlag{Name: "message-id", Usage: "show only those with this `ID`"},
		), func(c *call) error {
			query := url.Values{}
			if c.IsSet("message-id") {
				query.Set("message_id", c.String("message-id"))
			}
			return c.browse(c.inVHost("exchanges", c.args[0], "delayed"), query)
		}),
		settle("cancel", "drop the messages with an id from the exchange NAME", "Cancelled"),
		settle("release", "route the messages with an id in the exchange NAME now", "Released"),
	)
}
