package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

func definitionsCommand() *cli.Command {
	scope := func() []cli.Flag {
		return []cli.Flag{&cli.StringFlag{Name: "vhost", Usage: "only the queues, exchanges, bindings and policies of the vhost `NAME`"}}
	}
	return commandGroup("definitions", "export or import users, vhosts, policies and topology, in RabbitMQ's format",
		apiCommand("export [FILE]", "write the definitions to FILE or standard output", scope(), func(c *call) error {
			var definitions json.RawMessage
			if err := c.api.Get(c.ctx, apiclient.Within("definitions", c.String("vhost")), &definitions); err != nil {
				return err
			}
			if len(c.args) == 0 || c.args[0] == "-" {
				return writeJSON(c.App.Writer, definitions)
			}
			var text bytes.Buffer
			if err := writeJSON(&text, definitions); err != nil {
				return err
			}
			return os.WriteFile(c.args[0], text.Bytes(), 0o600) // it holds password hashes
		}),
		apiCommand("import FILE", "load the definitions in FILE, or with - in standard input", scope(), func(c *call) error {
			f, err := c.open(c.args[0])
			if err != nil {
				return err
			}
			defer func() { _ = f.Close() }()
			definitions, err := io.ReadAll(f)
			if err != nil {
				return err
			}
			stop := c.progress().while("importing")
			skipped, err := c.api.Import(c.ctx, c.String("vhost"), definitions)
			stop()
			if err != nil {
				return err
			}
			return c.show(apiclient.Object{"skipped": skipped}, func(p *printer) { printSkipped(p, skipped) })
		}),
	)
}

func printSkipped(p *printer, skipped []apiclient.Skipped) {
	for _, s := range skipped {
		p.linef("Left out %s: %s", s.Entry, s.Reason)
	}
}
