package ctl

import (
	"encoding/json"
	"io"
	"os"
	"strings"

	"github.com/settmq/settmq/internal/definitions"
)

var definitionCommands = []command{
	{synopsis: "export_definitions FILE", options: "format=", run: exportDefinitions},
	{synopsis: "import_definitions [FILE]", options: "format= skip-if-unchanged", run: importDefinitions},
}

func (c *call) checkFormat() error {
	if format, given := c.options["format"]; given && !strings.EqualFold(format, "json") {
		return c.misuse("the only format is json.")
	}
	return nil
}

func exportDefinitions(c *call) error {
	if err := c.checkFormat(); err != nil {
		return err
	}
	var all json.RawMessage
	if err := c.get(&all, "definitions"); err != nil {
		return err
	}
	if c.args[0] == "-" {
		c.write(string(all) + "\n")
		return nil
	}
	c.banner(`Exporting definitions in JSON to a file at "{1}" ...`)
	return c.done(os.WriteFile(c.args[0], all, 0o600)) // it holds password hashes
}

func importDefinitions(c *call) error {
	if err := c.checkFormat(); err != nil {
		return err
	}
	from := c.Stdin
	switch {
	case len(c.args) == 0:
		c.banner("Importing definitions in JSON from standard input ...")
	case c.args[0] == "-":
		c.options["silent"] = "true"
	default:
		f, err := os.Open(c.args[0])
		if err != nil {
			return failf(exitData, "%v", err)
		}
		defer func() { _ = f.Close() }() // it was only read
		from = f
		c.banner(`Importing definitions in JSON from a file at "{1}" ...`)
	}
	data, err := io.ReadAll(io.LimitReader(from, definitions.MaxBytes+1))
	if err != nil {
		return err
	}
	skipped, err := c.api.Import(c.ctx, "", data)
	for _, s := range skipped {
		_, _ = io.WriteString(c.Stderr, c.Printable("Left out "+s.Entry+": "+s.Reason)+"\n") // the import stands
	}
	if err != nil || c.quiet() || c.wantsJSON() {
		return c.done(err)
	}
	// Here the import has ended by now, but scripts look for RabbitMQ's words.
	c.println("Successfully started definition import. This process is asynchronous and can take some time. Watch target node logs for completion.")
	return nil
}
