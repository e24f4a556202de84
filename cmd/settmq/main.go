// Command settmq is an AMQP 0-9-1 broker, with the tools to measure and run it.
package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/broker"
)

func main() {
	unsetEmptyVariables()
	if tool := calledAsTool(); tool != "" {
		os.Exit(runCtl(tool, os.Args[1:]))
	}
	if err := newApp().Run(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "settmq:", withoutPasswords(err.Error(), os.Args))
		os.Exit(1)
	}
}

func newApp() *cli.App {
	app := &cli.App{
		Name:    "settmq",
		Usage:   "an AMQP 0-9-1 broker for RabbitMQ's clients",
		Version: broker.Version(),
		Commands: []*cli.Command{
			serveCommand(), benchCommand(),
			statusCommand(), listCommand(), declareCommand(), deleteCommand(), bindCommand(), unbindCommand(), purgeCommand(), restartCommand(),
			publishCommand(), peekCommand(), replayCommand(), traceCommand(), resendCommand(), explainCommand(), delayedCommand(), halfCommand(), heldCommand(), groupsCommand(),
			usersCommand(), definitionsCommand(), backupCommand(), restoreCommand(), migrateCommand(),
			checkCommand(), configCommand(), ctlCommand(), clusterCommand(), healthCommand(), versionCommand(), completionCommand(),
		},
		OnUsageError: usageError,
		// The default would exit, and with another status than every other failure.
		ExitErrHandler: func(*cli.Context, error) {},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return usageError(c, fmt.Errorf("unknown command %q", c.Args().First()), false)
			}
			return cli.ShowAppHelp(c)
		},
	}
	for _, command := range app.Commands {
		command.OnUsageError = usageError
	}
	return app
}

// usageError keeps a mistyped flag to one line, in place of the whole help text.
func usageError(c *cli.Context, err error, _ bool) error {
	// Package cli fails on a variable before it reads the command line.
	if variableErr := checkVariables(c.Command); variableErr != nil {
		err = variableErr
	}
	return fmt.Errorf("%w (see %s --help)", err, c.Command.HelpName)
}
