package main

import "github.com/urfave/cli/v2"

func apiCommands() []*cli.Command { return nil }
