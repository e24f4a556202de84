package main

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/BurntSushi/toml"
	"github.com/urfave/cli/v2"

	"github.com/settmq/settmq/internal/textfile"
)

const configFlag = "config"

// rabbitKeys has our keys for those of rabbitmq.conf, by their first word.
var rabbitKeys = map[string]string{
	"listeners": "amqp-addr and amqps-addr", "management": "http-addr and https-addr", "ssl_options": "tls-cert, tls-key and tls-client-ca",
	"vm_memory_high_watermark": "memory-limit", "loopback_users": "remote-guest", "load_definitions": "definitions", "log": "log-level",
}

// applyConfigFile sets the flags that neither the command line nor the
// environment has.
func applyConfigFile(ctx *cli.Context) error {
	path := ctx.String(configFlag)
	if path == "" || isRabbitConf(ctx) {
		return nil
	}
	settings, err := readSettings(path)
	if err != nil {
		return fmt.Errorf("cannot read the configuration in %s: %w", path, err)
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if err := applySetting(ctx, key, settings[key]); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

func readSettings(path string) (settings map[string]any, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	_, err = toml.Decode(text, &settings)
	if e, ok := errors.AsType[toml.ParseError](err); ok {
		return nil, syntaxError(e, strings.Split(text, "\n"))
	}
	for _, m := range respeltNumber.FindAllStringSubmatch(text, -1) {
		if n, isNumber := settings[m[1]].(int64); isNumber {
			settings[m[1]] = respelt(n)
		}
	}
	return settings, err
}

// respelt is a number that was written in another way than it is printed, such as
// 1_000 or 0x1F. As a password or a name it would not be what the user wrote.
type respelt int64

var (
	respeltNumber = regexp.MustCompile(`(?m)^\s*["']?([\w-]+)["']?\s*=\s*(\+|-0|0[xob]|-?\d+_)`)
	bareValue     = regexp.MustCompile(`^\s*([\w.-]+)\s*=\s*[^\s'"[{]`)
	escapedValue  = regexp.MustCompile(`^\s*([\w.-]+)\s*=\s*".*\\`)
)

// syntaxError names the common slips, of which the parser tells only the token
// that it expected, and repeats no value, which may be a password.
func syntaxError(e toml.ParseError, lines []string) error {
	line := lines[min(max(e.Position.Line, 1), len(lines))-1]
	cause := e.Message + "; a setting is written as in data-dir = 'DIR'"
	if strings.Contains(e.Message, "already") {
		cause = "this key is set twice"
	} else if strings.Contains(line, "\u00a0") {
		cause = "it has a non-breaking space, as text copied from a web page may; type the line again"
	} else if m := bareValue.FindStringSubmatch(line); m != nil {
		cause = fmt.Sprintf("the value of %s must be in straight quotes, unless it is a whole number, true or false", m[1])
	} else if m := escapedValue.FindStringSubmatch(line); m != nil {
		cause = fmt.Sprintf("the value of %s has a backslash, and so must be in single quotes", m[1])
	}
	return fmt.Errorf("line %d: %s", e.Position.Line, cause)
}

func applySetting(ctx *cli.Context, key string, value any) error {
	f := settingFlag(ctx, key)
	if f == nil {
		return unknownKey(ctx, key, value)
	}
	_, isSwitch := f.(*cli.BoolFlag)
	_, isText := f.(*cli.StringFlag)
	switch v := value.(type) {
	case string:
		if strings.ContainsFunc(v, unicode.IsControl) {
			return fmt.Errorf("key %q holds a control character; in double quotes a backslash starts one, so use single quotes", key)
		}
	case int64:
	case respelt:
		if isText {
			return fmt.Errorf("key %q takes a string in quotes; without them its value is a number, and loses its spelling", key)
		}
	case bool, float64:
		if isText {
			return fmt.Errorf("key %q takes a string in quotes, not %v", key, v)
		}
	default:
		if isSwitch {
			return fmt.Errorf("key %q takes true or false", key)
		}
		return fmt.Errorf("key %q takes a string in quotes, and no list, table or date", key)
	}
	if ctx.IsSet(key) {
		return nil
	}
	if err := setValue(ctx, f, fmt.Sprint(value)); err != nil {
		return fmt.Errorf("invalid value %q for key %q: %w", fmt.Sprint(value), key, err)
	}
	return nil
}

// settingFlag returns the flag that a key stands for, or nil.
func settingFlag(ctx *cli.Context, key string) cli.Flag {
	if key == configFlag || key == "help" {
		return nil
	}
	return findFlag(ctx, key)
}

func unknownKey(ctx *cli.Context, key string, value any) error {
	meant := strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(key, "_", "-")), "settmq-")
	_, isTable := value.(map[string]any)
	meant = strings.TrimLeft(meant, "-")
	switch {
	case settingFlag(ctx, meant) != nil:
		return fmt.Errorf("unknown key %q; it is spelt %q", key, meant)
	case rabbitKeys[key] != "":
		return fmt.Errorf("unknown key %q, which is RabbitMQ's; use %s, or name the file rabbitmq.conf", key, rabbitKeys[key])
	case isTable:
		return fmt.Errorf("unknown key %q; the file has no sections, and its keys are the flags of settmq serve", key)
	}
	return fmt.Errorf("unknown key %q; the keys are the flags of settmq serve", key)
}
