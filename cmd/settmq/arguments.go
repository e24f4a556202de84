package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

var errHelp = errors.New("help was asked for")

// withArguments returns the action of a command that has SkipFlagParsing set.
func withArguments(run func(c *cli.Context, args []string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		args, err := parseArguments(c)
		if errors.Is(err, errHelp) {
			cli.HelpPrinter(c.App.Writer, cli.CommandHelpTemplate, c.Command)
			return nil
		}
		if err != nil {
			return usageError(c, err, true)
		}
		return run(c, args)
	}
}

// parseArguments sets a command's flags wherever they stand, which package cli
// does only before the first argument, and returns the arguments. All that
// follows "--" is an argument.
func parseArguments(c *cli.Context) (args []string, err error) {
	for words := c.Args().Slice(); len(words) > 0; {
		word := words[0]
		words = words[1:]
		switch {
		case word == "--":
			args, words = append(args, words...), nil
		case word == "-h" || word == "--help":
			return nil, errHelp
		case word == "-" || !strings.HasPrefix(word, "-"):
			args = append(args, word)
		default:
			if words, err = setFlag(c, word, words); err != nil {
				return nil, err
			}
		}
	}
	wanted := strings.Fields(c.Command.ArgsUsage)
	for i, name := range wanted {
		switch {
		case strings.HasPrefix(name, "["):
		case i >= len(args):
			return nil, fmt.Errorf("%s is missing", strings.TrimSuffix(name, "..."))
		case args[i] == "" && name != "KEY" && name != "EXCHANGE":
			// It would make a path name the whole list.
			return nil, fmt.Errorf("%s is empty", name)
		}
	}
	if len(args) > 0 && len(wanted) == 0 {
		return nil, fmt.Errorf("%s takes only flags, not %q", c.Command.Name, args[0])
	}
	if len(args) > len(wanted) && !strings.HasSuffix(c.Command.ArgsUsage, "...") {
		return nil, fmt.Errorf("unexpected argument %q", args[len(wanted)])
	}
	return args, nil
}

// findFlag returns the command's flag of that name, or nil.
func findFlag(c *cli.Context, name string) cli.Flag {
	if i := slices.IndexFunc(c.Command.Flags, func(f cli.Flag) bool { return f.Names()[0] == name }); i >= 0 {
		return c.Command.Flags[i]
	}
	return nil
}

// setFlag sets the flag that word names, and returns the words that it leaves.
func setFlag(c *cli.Context, word string, rest []string) ([]string, error) {
	name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
	f := findFlag(c, name)
	if f == nil && c.Command.ArgsUsage == "" {
		return nil, fmt.Errorf("unknown flag %q", "--"+name)
	}
	if f == nil {
		return nil, fmt.Errorf("unknown flag %q; an argument that starts with a dash goes after --", "--"+name)
	}
	switch _, isSwitch := f.(*cli.BoolFlag); {
	case hasValue:
	case isSwitch:
		value = "true"
	case len(rest) == 0:
		return nil, fmt.Errorf("--%s needs a value", name)
	default:
		value, rest = rest[0], rest[1:]
	}
	if err := setValue(c, f, value); err != nil {
		return nil, fmt.Errorf("invalid value %q for --%s: %w", value, name, err)
	}
	return rest, nil
}
