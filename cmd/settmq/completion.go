package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// zshPreamble lets zsh take bash's script, also in a shell with no completion yet.
const zshPreamble = `(( $+functions[compdef] )) || { autoload -U compinit && compinit; }
autoload -U +X bashcompinit && bashcompinit
`

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print the script that completes commands and flags in a shell",
		ArgsUsage:   "bash|zsh|fish",
		Description: "For this shell session: source <(settmq completion bash)",
		Action: func(c *cli.Context) error {
			var script string
			var err error
			switch shell := strings.Join(c.Args().Slice(), " "); shell {
			case "bash":
				script = bashCompletion(c.App)
			case "zsh":
				script = zshPreamble + bashCompletion(c.App)
			case "fish":
				script, err = c.App.ToFishCompletion()
				script = strings.ReplaceAll(script, "`", "") // they mark a value's name in a flag's usage
			default:
				err = fmt.Errorf("completion takes bash, zsh or fish, not %q", shell)
			}
			if err == nil {
				_, err = io.WriteString(c.App.Writer, script)
			}
			return err
		},
	}
}

// bashCompletion lists every word in the script. The library's own way runs the
// command being typed, and ours would then act on half a line.
func bashCompletion(app *cli.App) string {
	var paths []string
	var cases strings.Builder
	walkCommands("", app.Commands, nil, func(path string, commands []*cli.Command, flags []cli.Flag) {
		var words []string
		for _, c := range commands {
			words = append(words, c.Name)
		}
		for _, f := range flags {
			words = append(words, "--"+f.Names()[0])
		}
		if path != "" {
			paths = append(paths, `"`+path+`"`)
		}
		fmt.Fprintf(&cases, "\t\"%s\") words=\"%s\" ;;\n", path, strings.Join(words, " "))
	})
	return `_settmq() {
	local at="" word words
	for word in "${COMP_WORDS[@]:1:$COMP_CWORD-1}"; do
		case "$at $word" in ` + strings.Join(paths, "|") + `) at="$at $word" ;; esac
	done
	case "$at" in
` + cases.String() + `	esac
	COMPREPLY=($(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _settmq settmq
`
}

// walkCommands visits a command, whose path is like " users add", and all below it.
func walkCommands(path string, commands []*cli.Command, flags []cli.Flag, visit func(string, []*cli.Command, []cli.Flag)) {
	commands = slices.DeleteFunc(slices.Clone(commands), func(c *cli.Command) bool { return c.Hidden || c.Name == "help" })
	visit(path, commands, flags)
	for _, c := range commands {
		walkCommands(path+" "+c.Name, c.Subcommands, c.Flags, visit)
	}
}
