package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func heldCommand() *cli.Command {
	return commandGroup("held", "list or release the keys that a queue holds for their dead letters",
		apiCommand("list QUEUE", "show the held keys, oldest first", []cli.Flag{vhostFlag()}, func(c *call) error {
			var keys []apiclient.Object
			if err := c.api.Get(c.ctx, c.inVHost("queues", c.args[0], "held-keys"), &keys); err != nil {
				return err
			}
			return c.show(keys, func(p *printer) {
				for _, k := range keys {
					since, _ := k["since"].(json.Number)
					ms, _ := since.Int64()
					k["since"] = time.UnixMilli(ms).Format(time.RFC3339)
				}
				p.table(keys, []string{"id", "key", "since", "reason", "message_id"})
			})
		}),
		apiCommand("release QUEUE", "let keys go on without their dead letters", []cli.Flag{
			vhostFlag(),
			&cli.StringFlag{Name: "key", Usage: "release `KEY`"},
			&cli.Uint64Flag{Name: "id", Usage: "release the key that the list shows under `NUMBER`", DefaultText: "none"},
			switchFlag("all", "release every key"),
		}, func(c *call) error {
			choice := apiclient.Object{}
			for _, name := range []string{"key", "id", "all"} {
				if c.IsSet(name) {
					choice[name] = c.Value(name)
				}
			}
			if len(choice) != 1 {
				return errors.New("give exactly one of --key, --id and --all")
			}
			var answer apiclient.Object
			if err := c.api.Do(c.ctx, http.MethodPost, c.inVHost("queues", c.args[0], "held-keys", "release"), choice, &answer); err != nil {
				return err
			}
			return c.show(answer, func(p *printer) { p.linef("Released %s.", answer["released"]) })
		}),
	)
}
