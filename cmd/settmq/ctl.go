package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/node"
	"github.com/settmq/settmq/internal/tool/ctl"
	"github.com/settmq/settmq/internal/tool/rabbitconf"
)

// packageConfig is where the Debian package has the broker's settings.
const packageConfig = "/etc/settmq/settmq.toml"

func ctlCommand() *cli.Command {
	return &cli.Command{
		Name: "ctl", Usage: "run a command of rabbitmqctl or its siblings on this machine's broker; needs no login", ArgsUsage: "COMMAND",
		HideHelp: true, SkipFlagParsing: true,
		Action: func(c *cli.Context) error {
			os.Exit(runCtl("settmq ctl", c.Args().Slice()))
			return nil
		},
	}
}

// calledAsTool returns which of RabbitMQ's commands the binary's name is, or "".
func calledAsTool() string {
	if name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"); slices.Contains(ctl.Tools, name) {
		return name
	}
	return ""
}

func runCtl(tool string, words []string) int {
	return ctl.Run(context.Background(), ctl.Environment{
		Tool: tool, ControlDirs: controlDirs(), PluginsFile: rabbitconf.PluginsPath(localSetting(rabbitDirFlag, os.Getenv("SETTMQ_CONFIG")), os.Getenv),
		Getenv: os.Getenv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Printable: printable,
		Password: func() (string, error) { return readPassword(os.Stdin, os.Stderr) },
	}, words)
}

// localSetting returns one of the broker's settings from its variable, or else from a TOML file.
func localSetting(name, file string) string {
	keys, _ := readSettings(file) // a file that is missing, private or RabbitMQ's says nothing
	inFile, _ := keys[name].(string)
	return cmp.Or(os.Getenv(env(name)[0]), inFile)
}

// controlDirs returns where the broker of this environment has its control socket. With
// nothing set, that is a broker started here with no flags, or else the package's.
func controlDirs() []string {
	of := func(file string) string {
		return cmp.Or(localSetting("control-dir", file), localSetting("data-dir", file))
	}
	if dir := of(os.Getenv("SETTMQ_CONFIG")); dir != "" {
		return []string{dir}
	}
	return []string{node.DefaultDataDir, cmp.Or(of(packageConfig), "/var/lib/settmq")}
}
