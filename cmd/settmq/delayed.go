package main

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func delayedCommand() *cli.Command {
	return commandGroup("delayed", "list, cancel or release the messages that wait in an exchange",
		listHeldCommand("delayed", "show the messages that wait in the exchange NAME"),
		decideCommand("delayed", "cancel", "drop the messages with an id from the exchange NAME", "Cancelled"),
		decideCommand("delayed", "release", "route the messages with an id in the exchange NAME now", "Released"),
	)
}

func halfCommand() *cli.Command {
	return commandGroup("half", "list, commit or roll back the half messages that wait in an exchange",
		listHeldCommand("half", "show the undecided messages of the exchange NAME, first those that have had their last check"),
		decideCommand("half", "commit", "route the half message with an id in the exchange NAME", "Committed"),
		decideCommand("half", "rollback", "drop the half message with an id from the exchange NAME", "Rolled back"),
	)
}

func listHeldCommand(kind, usage string) *cli.Command {
	return apiCommand("list NAME", usage, browseFlags(
		&cli.StringFlag{Name: "message-id", Usage: "show only those with this `ID`"},
	), func(c *call) error {
		query := url.Values{}
		if c.IsSet("message-id") {
			query.Set("message_id", c.String("message-id"))
		}
		return c.browse(c.inVHost("exchanges", c.args[0], kind), query)
	})
}

func decideCommand(kind, verb, usage, done string) *cli.Command {
	return apiCommand(verb+" NAME MESSAGE_ID", usage, []cli.Flag{vhostFlag()}, func(c *call) error {
		var answer apiclient.Object
		path := c.inVHost("exchanges", c.args[0], kind, verb)
		if err := c.api.Do(c.ctx, http.MethodPost, path, apiclient.Object{"message_id": c.args[1]}, &answer); err != nil {
			return err
		}
		// Only a half-message exchange says which decision stands.
		switch standing, told := answer["decision"]; {
		case !told || standing == verb || answer["pending"] != nil:
		case standing == nil:
			return fmt.Errorf("the exchange has no half message with the id %q, so nothing was decided", c.args[1])
		default:
			return fmt.Errorf("%q was decided before, and that stands: %s", c.args[1], cell(standing))
		}
		return c.show(answer, func(p *printer) {
			p.linef("%s %s.", done, answer["count"])
			if answer["decision"] != nil && fmt.Sprint(answer["count"]) == "0" {
				p.linef("It was decided before, and that stands: %s.", answer["decision"])
			}
			if answer["pending"] != nil {
				p.linef("The decision is stored, and goes on once the disk lets it.")
			}
			if lost, ok := answer["unroutable"]; ok && fmt.Sprint(lost) != "0" {
				p.linef("%s reached no queue; see settmq list unroutable.", lost)
			}
		})
	})
}
