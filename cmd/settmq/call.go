package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/tool/apiclient"
)

// call is one run of a command: its flags, its arguments, and its broker.
type call struct {
	*cli.Context
	ctx  context.Context // ends at an interrupt
	args []string
	api  *apiclient.Client // nil in a localCommand
}

// apiCommand returns a command that calls a running broker. Its synopsis is its
// name and arguments, as in "publish EXCHANGE KEY [BODY]".
func apiCommand(synopsis, usage string, flags []cli.Flag, run func(*call) error) *cli.Command {
	return localCommand(synopsis, usage, slices.Concat(flags, connectionFlags()), func(c *call) (err error) {
		c.api, err = apiclient.New(apiclient.Config{
			URL: c.String("url"), User: c.String("user"), Password: c.String("password"), CAFile: c.String("ca-file"),
		})
		if err != nil {
			return blame("url", err)
		}
		return run(c)
	})
}

// blame names the flag if err is about a URL.
func blame(flag string, err error) error {
	if errors.Is(err, apiclient.ErrURL) {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	return err
}

func connectionFlags() []cli.Flag {
	const connection = "Connection:"
	return []cli.Flag{
		textFlag(connection, "url", "http://127.0.0.1:15672", nil, "the `URL` of the broker's HTTP API, which may hold a login"),
		textFlag(connection, "user", "", nil, "log in as `NAME` (default: guest)"),
		textFlag(connection, "password", "", nil, "log in with `PASSWORD` (default: guest)"),
		textFlag(connection, "ca-file", "", nil, "trust the authorities in this PEM `FILE`"),
	}
}

// localCommand is apiCommand for a command that needs no broker.
func localCommand(synopsis, usage string, flags []cli.Flag, run func(*call) error) *cli.Command {
	name, arguments, _ := strings.Cut(synopsis, " ")
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: arguments, HideHelpCommand: true, SkipFlagParsing: true,
		Flags:  slices.Concat(flags, []cli.Flag{switchFlag("json", "print the result as JSON")}),
		Action: withArguments(func(c *cli.Context, args []string) error { return act(c, args, run) }),
	}
}

func act(c *cli.Context, args []string, run func(*call) error) error {
	ctx, stop := untilInterrupt(c.Context)
	defer stop()
	if err := run(&call{Context: c, ctx: ctx, args: args}); err != nil {
		// The broker's reasons quote names that anybody may have chosen.
		return errors.New(printable(strings.ReplaceAll(err.Error(), "\n", "; ")))
	}
	return nil
}

// untilInterrupt returns a context that ends at the first interrupt, so that a
// command can clean up. A second ends the process.
func untilInterrupt(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// commandGroup returns a command that only holds others.
func commandGroup(name, usage string, commands ...*cli.Command) *cli.Command {
	var names []string
	for _, command := range commands {
		names = append(names, command.Name)
	}
	return &cli.Command{
		Name: name, Usage: usage, Subcommands: commands, HideHelpCommand: true,
		Action: func(c *cli.Context) error {
			return usageError(c, fmt.Errorf("%s must be followed by one of: %s", name, strings.Join(names, ", ")), true)
		},
	}
}

// inVHost returns the path of something in the vhost that --vhost names.
func (c *call) inVHost(list string, names ...string) string {
	return apiclient.Path(append([]string{list, c.String("vhost")}, names...)...)
}

// change makes a request whose success is all there is to tell.
func (c *call) change(method, path string, body any) error {
	return c.api.Do(c.ctx, method, path, body, nil)
}

// open opens a file, or for "-" standard input.
func (c *call) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(c.App.Reader), nil
	}
	return os.Open(path)
}
