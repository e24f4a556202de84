// Package ctl does what scripts and probes use of rabbitmqctl and its siblings, with their
// arguments, output and exit codes. It calls the HTTP API through the control socket.
//
// Where RabbitMQ is odd, so is this, since scripts are written against what it prints. The
// exception is an error that RabbitMQ gives as an Erlang term, which is put into words.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/control"
	"github.com/settmq/settmq/internal/tool/apiclient"
)

// Tools are the names under which the binary acts as RabbitMQ's commands.
var Tools = []string{"rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-plugins", "rabbitmq-queues", "rabbitmq-upgrade"}

// Environment is what a command has around it.
type Environment struct {
	// Tool is the name that it was called by.
	Tool string
	// ControlDirs are where the broker's control socket may be, with the likeliest first.
	ControlDirs []string
	// PluginsFile is enabled_plugins, or "" if there is no place for one.
	PluginsFile    string
	Getenv         func(name string) string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Password asks for one that is not among the arguments.
	Password func() (string, error)
	// Printable escapes what a terminal would obey in a name that anybody may have chosen.
	Printable func(string) string
}

// command is one of RabbitMQ's. Any of the tools runs any command.
type command struct {
	// synopsis is its name and arguments. One in brackets is optional, and ... repeats it.
	synopsis string
	// options are its own, separated by spaces. One that ends in = takes a value.
	options string
	// banner is printed first, unless the output is to be quiet. In it {1} is the first argument,
	// {vhost} and {node} are those names, and {timeout} is in seconds.
	banner string
	// timeout is the default, if there is one.
	timeout time.Duration
	// offline says that it runs without a broker, or waits for one itself.
	offline bool
	run     func(*call) error
}

func (c *command) name() string {
	name, _, _ := strings.Cut(c.synopsis, " ")
	return name
}

func commands() []command {
	return slices.Concat(nodeCommands, checkCommands, pluginCommands, userCommands, permissionCommands,
		vhostCommands, policyCommands, limitCommands, listCommands, clientCommands, definitionCommands, linkCommands)
}

// call is one run of a command.
type call struct {
	Environment
	ctx     context.Context
	command *command
	args    []string
	options map[string]string
	timeout time.Duration

	api  *apiclient.Client
	node control.Node // with no PID while no broker has answered
	// outputErr is the first failure to write.
	outputErr error
}

// The exit codes, which are those of sysexits.h.
const (
	exitUsage       = 64
	exitData        = 65
	exitNoUser      = 67
	exitUnavailable = 69
	exitSoftware    = 70
	exitTimeout     = 75
)

// failure is an error with its exit code. Any other error has exitUnavailable.
type failure struct {
	code int
	text string
	// bare leaves out the line "Error:".
	bare bool
	// inJSON, if set, is the message for --formatter json, and the code is then exitUnavailable.
	inJSON string
}

func (f *failure) Error() string { return f.text }

func failf(code int, format string, values ...any) *failure {
	return &failure{code: code, text: fmt.Sprintf(format, values...)}
}

func baref(code int, format string, values ...any) *failure {
	return &failure{code: code, text: fmt.Sprintf(format, values...), bare: true}
}

// Run runs a command line, and returns its exit code.
func Run(ctx context.Context, env Environment, words []string) int {
	c := &call{Environment: env, ctx: ctx}
	err := c.run(words)
	if err == nil {
		err = c.outputErr
	}
	if err == nil {
		return 0
	}
	f, ok := errors.AsType[*failure](err)
	switch {
	case ok:
	case errors.Is(err, context.DeadlineExceeded):
		f = baref(exitTimeout, "Error: operation %s on node %s timed out. Timeout value used: %d", c.command.name(), c.node.Name, c.timeout.Milliseconds())
	default:
		f = failf(exitUnavailable, "%v", err)
	}
	c.Stdout = c.Stderr
	if c.wantsJSON() && f.inJSON != "" {
		c.printJSON(object{"result": "error", "node": c.node.Name, "message": f.inJSON})
		return exitUnavailable
	}
	if !f.bare {
		c.println("Error:")
	}
	for line := range strings.Lines(f.text) {
		c.println(strings.TrimSuffix(line, "\n"))
	}
	return f.code
}

func (c *call) run(words []string) (err error) {
	if err := c.parse(words); err != nil || c.command == nil {
		return err
	}
	if c.timeout > 0 {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(c.ctx, c.timeout)
		defer cancel()
	}
	c.api = apiclient.Local(c.ControlDirs)
	defer c.api.Close()
	if err := c.connect(); err != nil && (!c.command.offline || !errors.Is(err, apiclient.ErrNoBroker)) {
		return err
	}
	c.banner(c.command.banner)
	return c.command.run(c)
}

// connect asks the broker about itself, and refuses a --node that names another.
func (c *call) connect() error {
	var node control.Node
	err := c.api.Get(c.ctx, control.NodePath, &node)
	if err != nil {
		c.node.Name = "(not running)"
		return err
	}
	c.node = node
	if asked := c.options["node"]; asked != "" && !c.isThisNode(asked) {
		return failf(exitUnavailable, "this command reaches only the node %s on this machine, and not %s; run it there", node.Name, asked)
	}
	return nil
}

// isThisNode also takes the names that the node would have had under RabbitMQ.
func (c *call) isThisNode(asked string) bool {
	name, host, _ := strings.Cut(asked, "@")
	short := func(host string) string { return strings.Split(host, ".")[0] }
	local := host == "" || host == "localhost" || short(host) == short(c.node.Host)
	return asked == c.node.Name || asked == c.Getenv("RABBITMQ_NODENAME") || (name == "rabbit" && local)
}

func (c *call) banner(template string) {
	if template == "" || c.quiet() || c.wantsJSON() || c.formatter() == "csv" {
		return
	}
	pairs := []string{"{vhost}", c.vhost(), "{node}", c.node.Name, "{timeout}", strconv.Itoa(int(c.timeout.Seconds()))}
	for i, arg := range c.args {
		pairs = append(pairs, "{"+strconv.Itoa(i+1)+"}", arg)
	}
	for _, name := range slices.Sorted(maps.Keys(c.options)) {
		pairs = append(pairs, "{"+name+"}", c.options[name])
	}
	fill := strings.NewReplacer(pairs...)
	for line := range strings.SplitSeq(template, "\n") {
		c.println(fill.Replace(line))
	}
}

// await tries until check passes. Once the time is up it returns the last failure.
func (c *call) await(check func() error) error {
	const every = 100 * time.Millisecond
	for last := error(nil); ; {
		err := c.connect()
		if err == nil {
			err = check()
		}
		if _, final := errors.AsType[*failure](err); err == nil || final {
			return err
		}
		if last == nil || c.ctx.Err() == nil {
			last = err
		}
		select {
		case <-c.ctx.Done():
			return failf(exitSoftware, "timed out while waiting: %v", last)
		case <-time.After(every):
		}
	}
}
