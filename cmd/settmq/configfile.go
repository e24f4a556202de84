package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/urfave/cli/v2"
)

const configFlag = "config"

// applyConfigFile sets the flags that neither the command line nor the
// environment has.
func applyConfigFile(ctx *cli.Context) error {
	path := ctx.String(configFlag)
	if path == "" {
		return nil
	}
	var settings map[string]any
	if _, err := toml.DecodeFile(path, &settings); err != nil {
		return fmt.Errorf("cannot read the configuration in %s: %w", path, err)
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if err := applySetting(ctx, key, settings[key]); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

func applySetting(ctx *cli.Context, key string, value any) error {
	known := func(name string) bool {
		return name != configFlag && name != "help" &&
			slices.ContainsFunc(ctx.Command.Flags, func(f cli.Flag) bool { return f.Names()[0] == name })
	}
	if !known(key) {
		if meant := strings.ToLower(strings.ReplaceAll(key, "_", "-")); known(meant) {
			return fmt.Errorf("unknown key %q; it is spelt %q", key, meant)
		}
		return fmt.Errorf("unknown key %q; the keys are the flags of settmq serve", key)
	}
	switch value.(type) {
	case string, bool, int64:
	default:
		return fmt.Errorf("key %q takes a string, a whole number, true or false, not %v", key, value)
	}
	if ctx.IsSet(key) {
		return nil
	}
	if err := ctx.Set(key, fmt.Sprint(value)); err != nil {
		return fmt.Errorf("invalid value %q for key %q: %w", fmt.Sprint(value), key, err)
	}
	return nil
}
