package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/broker"
)

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "show the version, and how this binary was built",
		Action: func(c *cli.Context) error {
			build := map[string]string{}
			if info, ok := debug.ReadBuildInfo(); ok {
				for _, s := range info.Settings {
					build[s.Key] = s.Value
				}
			}
			text := fmt.Sprintf("settmq %s, %s, %s/%s", broker.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			if revision := build["vcs.revision"]; revision != "" {
				text += fmt.Sprintf(", commit %.12s of %.10s", revision, build["vcs.time"])
			}
			if build["vcs.modified"] == "true" {
				text += " with local changes"
			}
			_, err := fmt.Fprintln(c.App.Writer, text)
			return err
		},
	}
}
