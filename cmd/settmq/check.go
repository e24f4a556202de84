package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/tool/check"
)

func checkCommand() *cli.Command {
	var dir string
	var drop bool
	return &cli.Command{
		Name:  "check",
		Usage: "verify the data directory of a stopped broker",
		Flags: []cli.Flag{
			textFlag("", "data-dir", node.DefaultDataDir, &dir, "verify `DIR`"),
			// It has no variable: dropping data is never to be inherited from an environment.
			&cli.BoolFlag{Name: "drop-damaged", Destination: &drop, DisableDefaultText: true, Usage: "keep what can be read, drop the rest, and say what"},
		},
		HideHelpCommand: true, SkipFlagParsing: true,
		Action: withArguments(func(ctx *cli.Context, _ []string) error {
			report, err := check.Directory(dir, drop)
			if err != nil {
				return err
			}
			return printCheck(ctx.App.Writer, report, drop)
		}),
	}
}

func printCheck(w io.Writer, report check.Report, dropped bool) error {
	var text strings.Builder
	for _, f := range report.Findings {
		line := f.Subject + ": " + f.Problem
		if dropped {
			line += "; " + f.Remedy
		}
		// A queue's name may hold anything, also what a terminal would obey.
		quoted := fmt.Sprintf("%q", line)
		text.WriteString(strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`) + "\n")
	}
	damaged := len(report.Findings) > 0 && !dropped
	if !damaged {
		fmt.Fprintf(&text, "sound: %d queues, %d messages, %s\n", report.Queues, report.Messages, humanize.IBytes(report.Bytes))
	}
	if _, err := io.WriteString(w, text.String()); err != nil || !damaged {
		return err
	}
	return errors.New("the data directory is damaged; copy it, then run check again with --drop-damaged")
}
