package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/pattern"
	"github.com/settmq/settmq/internal/tool/apiclient"
	"github.com/settmq/settmq/internal/tool/migrate"
)

func migrateCommand() *cli.Command {
	const messages, live = "Messages:", "Live move:"
	option := func(category, name, usage string) cli.Flag {
		return &cli.BoolFlag{Category: category, Name: name, DisableDefaultText: true, Usage: usage}
	}
	return apiCommand("migrate", "copy a RabbitMQ's definitions here and, when asked, move its messages", []cli.Flag{
		textFlag("", "from", "", nil, "the `URL` of RabbitMQ's management API, with an administrator's login"),
		option("", "dry-run", "change nothing, and list what would not carry over"),
		option("", "links", "copy the shovels and federation upstreams too, which start at once"),
		option(messages, "messages", "move the messages too: each is removed there once it is confirmed here"),
		&cli.StringFlag{Category: messages, Name: "vhost", Usage: "move only those in the vhost `NAME`"},
		&cli.StringFlag{Category: messages, Name: "queues", Usage: "move only those in the queues that `PATTERN` matches"},
		option(messages, "trust-timestamps", "count a TTL from a time that the publisher may have set; an old one ends it early"),
		&cli.StringFlag{Category: messages, Name: "from-amqp", Usage: "reach RabbitMQ's AMQP at `URL`", DefaultText: "the port that its API names"},
		&cli.StringFlag{Category: messages, Name: "to-amqp", Usage: "reach settmq's AMQP at `URL`", DefaultText: "the port that its API names"},
		option(live, "live", "link the two brokers, so that messages go to whichever has their consumers"),
		option(live, "status", "show the queues, and the clients that have yet to move"),
		option(live, "wait", "with --status, first wait until they all have"),
		option(live, "finish", "move what is left, and remove the links"),
		option(live, "back", "with --live, --status or --finish: the clients return to RabbitMQ"),
		option(live, "cancel", "remove the links, and leave each message where it is"),
	}, func(c *call) error {
		config, err := c.migration()
		if err != nil {
			return err
		}
		switch {
		case c.Bool("dry-run"):
			return c.showMigration(migrate.DryRun(c.ctx, config))
		case c.Bool("live"):
			return c.startLiveMove(config)
		case c.Bool("status"):
			status, err := migrate.LiveStatus(c.ctx, config, c.Bool("wait"))
			return c.showLiveMove(status, err, false)
		case c.Bool("finish"):
			status, err := migrate.FinishLive(c.ctx, config)
			return c.showLiveMove(status, err, err == nil)
		case c.Bool("cancel"):
			return migrate.CancelLive(c.ctx, config)
		}
		return c.showMigration(migrate.Run(c.ctx, config))
	})
}

func (c *call) showMigration(report *migrate.Report, err error) error {
	if report == nil {
		return err
	}
	return errors.Join(err, c.show(report, func(p *printer) {
		printMigration(p, report)
		if c.Bool("dry-run") {
			p.linef("This was a dry run, and nothing has changed.")
		}
	}))
}

// checkMigrationFlags refuses a flag that would be without effect.
func (c *call) checkMigrationFlags() error {
	var modes []string
	for _, mode := range []string{"messages", "live", "status", "finish", "cancel"} {
		if c.Bool(mode) {
			modes = append(modes, mode)
		}
	}
	if len(modes) > 1 {
		return fmt.Errorf("--%s and --%s cannot go together", modes[0], modes[1])
	}
	mode := append(modes, "")[0]
	for _, rule := range [][]string{
		{"vhost", "messages", "live", "status", "finish", "cancel"}, {"queues", "messages"}, {"from-amqp", "messages", "live"}, {"to-amqp", "messages"},
		{"trust-timestamps", "messages"}, {"wait", "status"}, {"back", "live", "status", "finish"},
	} {
		if flag, needed := rule[0], rule[1:]; c.IsSet(flag) && !slices.Contains(needed, mode) && (flag != "vhost" || !c.Bool("dry-run")) {
			return fmt.Errorf("--%s is about messages, and needs --%s; the definitions are always copied whole", flag, strings.Join(needed, " or --"))
		}
	}
	for _, flag := range []string{"dry-run", "links"} {
		if c.Bool(flag) && (c.Bool("back") || !slices.Contains([]string{"", "messages", "live"}, mode)) {
			return fmt.Errorf("--%s is about the definitions, which this does not copy", flag)
		}
	}
	return nil
}

func (c *call) migration() (config migrate.Config, err error) {
	progress := c.progress()
	config = migrate.Config{
		To: c.api, FromAMQP: c.String("from-amqp"), ToAMQP: c.String("to-amqp"), Messages: c.Bool("messages"), VHost: c.String("vhost"),
		Links: c.Bool("links"), Back: c.Bool("back"), TrustTimestamps: c.Bool("trust-timestamps"),
		Progress: func(text string) { progress.tell("%s", text) },
	}
	if err := c.checkMigrationFlags(); err != nil {
		return config, err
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
	for _, warning := range r.Warnings {
		p.linef("%s", warning)
	}
	if len(r.Queues) > 0 {
		p.row("VHOST", "QUEUE", "MOVED", "LEFT", "NOTE")
	}
	for _, q := range r.Queues {
		p.row(q.VHost, q.Name, q.Moved, q.Left, orNothing(q.Problem+q.Note))
	}
}
