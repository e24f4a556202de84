package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

var errHelp = errors.New("help was asked for")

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
			return nil, fmt.Errorf("%s is missing", name)
		case args[i] == "" && name != "KEY" && name != "EXCHANGE":
			// It would make a path name the whole list.
			return nil, fmt.Errorf("%s is empty", name)
		}
	}
	if len(args) > len(wanted) {
		return nil, fmt.Errorf("unexpected argument %q", args[len(wanted)])
	}
	return args, nil
}

// setFlag sets the flag that word names, and returns the words that it leaves.
func setFlag(c *cli.Context, word string, rest []string) ([]string, error) {
	name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
	i := slices.IndexFunc(c.Command.Flags, func(f cli.Flag) bool { return f.Names()[0] == name })
	if i < 0 {
		return nil, fmt.Errorf("unknown flag %q; an argument that starts with a dash goes after --", "--"+name)
	}
	switch _, isSwitch := c.Command.Flags[i].(*cli.BoolFlag); {
	case hasValue:
	case isSwitch:
		value = "true"
	case len(rest) == 0:
		return nil, fmt.Errorf("--%s needs a value", name)
	default:
		value, rest = rest[0], rest[1:]
	}
	if err := c.Set(name, value); err != nil {
		return nil, fmt.Errorf("invalid value %q for --%s: %w", value, name, err)
	}
	return rest, nil
}
