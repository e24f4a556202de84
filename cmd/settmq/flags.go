package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"
)

// env returns the variable that stands for a flag, followed by any others.
func env(flag string, others ...string) []string {
	return append([]string{"SETTMQ_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))}, others...)
}

func textFlag(category, name, value string, into *string, usage string, otherVariables ...string) cli.Flag {
	return &cli.StringFlag{Category: category, Name: name, EnvVars: env(name, otherVariables...), Value: value, Destination: into, Usage: usage}
}

func boolFlag(category, name string, into *bool, usage string) cli.Flag {
	return &cli.BoolFlag{Category: category, Name: name, EnvVars: env(name), Destination: into, Usage: usage, DisableDefaultText: true}
}

// sizeFlag leaves into at 0 unless it is given, so the default is the broker's.
func sizeFlag(category, name, defaultText string, into *int64, usage string) cli.Flag {
	return &cli.GenericFlag{Category: category, Name: name, EnvVars: env(name), Value: (*size)(into), DefaultText: defaultText, Usage: usage}
}

// size is a number of bytes, written as 1048576, 1MiB or 1.5GB.
type size int64

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	// A comma would be dropped, which reads 1,5GB as 15GB.
	if err != nil || n == 0 || n > math.MaxInt64 || strings.Contains(text, ",") {
		return fmt.Errorf("%q is not a size above zero, such as 512MiB or 1.5GB", text)
	}
	*s = size(n)
	return nil
}

func (s *size) String() string { return humanize.IBytes(uint64(*s)) }
