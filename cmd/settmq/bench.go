package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/bench"
)

func benchCommand() *cli.Command {
	var config bench.Config
	custom := bench.Workload{Name: "custom"}
	const shape = "Custom workload:"
	shapeFlags := []cli.Flag{
		&cli.IntFlag{Category: shape, Name: "size", Value: 16, Destination: &custom.BodySize, Usage: "body size in `BYTES`, at least 16"},
		&cli.BoolFlag{Category: shape, Name: "persistent", Destination: &custom.Persistent, Usage: "publish persistent messages"},
		&cli.IntFlag{Category: shape, Name: "confirms", Destination: &custom.Unconfirmed, Usage: "keep up to `N` confirms in flight per publisher", DefaultText: "no confirms"},
		&cli.IntFlag{Category: shape, Name: "publishers", Value: 1, Destination: &custom.Publishers, Usage: "publish on `N` connections"},
		&cli.IntFlag{Category: shape, Name: "rate", Destination: &custom.Rate, Usage: "publish `N` messages a second in all", DefaultText: "unpaced"},
		&cli.StringFlag{Category: shape, Name: "exchange", Value: string(bench.RouteDefault), Destination: (*string)(&custom.Route), Usage: "route through `TYPE`: default, fanout, topic or headers"},
		&cli.IntFlag{Category: shape, Name: "other-bindings", Destination: &custom.OtherBindings, Usage: "add `N` topic or headers bindings that never match"},
		&cli.BoolFlag{Category: shape, Name: "unique-keys", Destination: &custom.UniqueKeys, Usage: "never repeat a topic key"},
		&cli.IntFlag{Category: shape, Name: "queues", Value: 1, Destination: &custom.Queues, Usage: "use `N` durable queues, each with one consumer"},
		&cli.BoolFlag{Category: shape, Name: "quorum", Destination: &custom.Quorum, Usage: "declare quorum queues"},
		&cli.BoolFlag{Category: shape, Name: "auto-ack", Destination: &custom.AutoAck, Usage: "consume without acknowledging each message"},
		&cli.IntFlag{Category: shape, Name: "prefetch", Value: 1000, Destination: &custom.Prefetch, Usage: "let each consumer hold `N` unacknowledged messages, 0 for any number"},
	}
	return &cli.Command{
		Name:  "bench",
		Usage: "measure the rate and latency of any broker",
		Description: "Declares queues of its own, checks that every message arrives once, whole and in order,\n" +
			"and removes the queues. Progress goes to standard error and results to standard output.",
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "url", Value: "amqp://guest:guest@127.0.0.1:5672/", Destination: &config.Broker.URL, Usage: "`URL` of the broker; with mqtt:// or stomp:// the workloads run over that protocol"},
			&cli.StringFlag{Name: "peer", Destination: &config.Peer.URL, Usage: "`URL` of a second broker to compare with, run by run"},
			&cli.IntFlag{Name: "pid", Destination: &config.Broker.PID, Usage: "the broker's `PID`, to measure its CPU and disk writes (Linux)", DefaultText: "none"},
			&cli.IntFlag{Name: "peer-pid", Destination: &config.Peer.PID, Usage: "the peer's `PID`", DefaultText: "none"},
			&cli.StringSliceFlag{Name: "workload", Usage: "run the workload of this `NAME`, or all"},
			&cli.BoolFlag{Name: "list", Usage: "list the named workloads"},
			&cli.IntFlag{Name: "runs", Value: 1, Destination: &config.Runs, Usage: "report the median of `N` runs"},
			&cli.DurationFlag{Name: "duration", Value: 3 * time.Second, Destination: &config.Duration, Usage: "`TIME` to measure in each run"},
			&cli.DurationFlag{Name: "warm-up", Value: 500 * time.Millisecond, Destination: &config.WarmUp, Usage: "`TIME` to run before measuring"},
			&cli.IntFlag{Name: "count", Destination: &custom.Count, Usage: "publish `N` messages, in place of a warm-up and a duration", DefaultText: "none"},
			&cli.DurationFlag{Name: "timeout", Value: time.Minute, Destination: &config.Timeout, Usage: "fail when a broker is silent for this `TIME`"},
			&cli.BoolFlag{Name: "json", Usage: "print every run as JSON"},
		}, shapeFlags),
		HideHelpCommand: true, SkipFlagParsing: true,
		Action: withArguments(func(c *cli.Context, _ []string) (err error) {
			if c.Bool("list") {
				return bench.WriteList(c.App.Writer)
			}
			config.Workloads, config.Progress = []bench.Workload{custom}, c.App.ErrWriter
			if c.IsSet("workload") {
				for _, flag := range shapeFlags {
					if name := flag.Names()[0]; c.IsSet(name) {
						return fmt.Errorf("--%s describes a custom workload, and cannot be combined with --workload", name)
					}
				}
				if config.Workloads, err = bench.Select(c.StringSlice("workload"), custom.Count); err != nil {
					return err
				}
			}

			ctx, stop := untilInterrupt(c.Context)
			defer stop()
			report, err := bench.Run(ctx, config)
			switch {
			case len(report) == 0:
				return err
			case c.Bool("json"):
				return errors.Join(err, report.WriteJSON(c.App.Writer))
			}
			return errors.Join(err, report.WriteText(c.App.Writer))
		}),
	}
}
