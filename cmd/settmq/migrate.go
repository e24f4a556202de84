package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/tool/apiclient"
	"github.com/settmq/settmq/internal/tool/migrate"
)

func migrateCommand() *cli.Command {
	const messages = "Messages:"
	return apiCommand("migrate", "copy a RabbitMQ's definitions here and, when asked, move its messages", []cli.Flag{
		textFlag("", "from", "", nil, "the `URL` of RabbitMQ's management API, with an administrator's login"),
		&cli.BoolFlag{Category: messages, Name: "messages", DisableDefaultText: true, Usage: "move the messages too: each is removed there once it is confirmed here"},
		&cli.StringFlag{Category: messages, Name: "vhost", Usage: "move only those in the vhost `NAME`"},
		&cli.StringFlag{Category: messages, Name: "queues", Usage: "move only those in the queues that `PATTERN` matches"},
		&cli.StringFlag{Category: messages, Name: "from-amqp", Usage: "reach RabbitMQ's AMQP at `URL`", DefaultText: "the port that its API names"},
		&cli.StringFlag{Category: messages, Name: "to-amqp", Usage: "reach settmq's AMQP at `URL`", DefaultText: "the port that its API names"},
	}, func(c *call) error {
		config, err := c.migration()
		if err != nil {
			return err
		}
		report, err := migrate.Run(c.ctx, config)
		if report == nil {
			return err
		}
		return errors.Join(err, c.show(report, func(p *printer) { printMigration(p, report) }))
	})
}

func (c *call) migration() (config migrate.Config, err error) {
	progress := c.progress()
	config = migrate.Config{
		To: c.api, FromAMQP: c.String("from-amqp"), ToAMQP: c.String("to-amqp"), Messages: c.Bool("messages"), VHost: c.String("vhost"),
		Progress: func(text string) { progress.tell("%s", text) },
	}
	for _, flag := range []string{"vhost", "queues", "from-amqp", "to-amqp"} {
		if c.IsSet(flag) && !config.Messages {
			return config, fmt.Errorf("--%s is about messages, and needs --messages; the definitions are always copied whole", flag)
		}
	}
	if c.String("from") == "" {
		return config, errors.New("name RabbitMQ's management API with --from or SETTMQ_FROM, as in http://user:password@host:15672")
	}
	if config.From, err = apiclient.New(apiclient.Config{URL: c.String("from"), CAFile: c.String("ca-file")}); err != nil {
		return config, blame("from", err)
	}
	if c.String("queues") != "" {
		chosen, err := pattern.Compile(c.String("queues"))
		if err != nil {
			return config, fmt.Errorf("--queues: %w", err)
		}
		config.Queues = &chosen
	}
	return config, nil
}

func printMigration(p *printer, r *migrate.Report) {
	d := r.Definitions
	p.linef("Definitions: users %s, vhosts %s, policies %s, exchanges %s, queues %s, bindings %s.",
		d["users"], d["vhosts"], d["policies"], d["exchanges"], d["queues"], d["bindings"])
	printSkipped(p, r.Skipped)
	if len(r.Queues) > 0 {
		p.row("VHOST", "QUEUE", "MOVED", "LEFT", "NOTE")
	}
	for _, q := range r.Queues {
		var note any
		if text := q.Problem + q.Note; text != "" {
			note = text
		}
		p.row(q.VHost, q.Name, q.Moved, q.Left, note)
	}
}
