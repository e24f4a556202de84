package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/broker"
)

// firstUserFlags name the administrator that a first start creates. The variables
// are also those of RabbitMQ's image, where the files are a container's secrets.
func firstUserFlags(category string, c *broker.Config) []cli.Flag {
	return []cli.Flag{
		textFlag(category, "default-user", "guest", &c.DefaultUser, "create the administrator `NAME`", "RABBITMQ_DEFAULT_USER"),
		textFlag(category, "default-user-file", "", nil, "read that name from `FILE`", "RABBITMQ_DEFAULT_USER_FILE"),
		textFlag(category, "default-pass", "", &c.DefaultPass, "give it the `PASSWORD`, which every user but guest needs", "RABBITMQ_DEFAULT_PASS"),
		textFlag(category, "default-pass-file", "", nil, "read that password from `FILE`", "RABBITMQ_DEFAULT_PASS_FILE"),
		textFlag(category, "default-tags", "administrator", nil, "give it the `TAGS`, separated by commas, or none"),
		textFlag(category, "default-configure", ".*", &c.DefaultConfigure, "let it configure the names that `PATTERN` matches"),
		textFlag(category, "default-write", ".*", &c.DefaultWrite, "let it write to the names that `PATTERN` matches"),
		textFlag(category, "default-read", ".*", &c.DefaultRead, "let it read from the names that `PATTERN` matches"),
		textFlag(category, "default-queue-type", "", &c.DefaultQueueType, "give a vhost that is created with no default queue type this `TYPE`"),
		boolFlag(category, "definitions-only", &c.DefinitionsOnly, "with --definitions, create no default vhost or user"),
	}
}

// applyFirstUserFiles sets each of the two settings from its file, if it has one.
func applyFirstUserFiles(ctx *cli.Context) error {
	for _, setting := range []string{"default-user", "default-pass"} {
		file := setting + "-file"
		if !ctx.IsSet(file) {
			continue
		}
		if ctx.IsSet(setting) {
			return fmt.Errorf("both %s and %s are set, as a flag, a variable or a key; leave one out", setting, file)
		}
		line, err := readLine(ctx.String(file))
		if err != nil {
			return fmt.Errorf("cannot use the %s %s: %w", file, ctx.String(file), err)
		}
		if err := ctx.Set(setting, line); err != nil {
			return err
		}
	}
	return nil
}
