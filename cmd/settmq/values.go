package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

// setValue sets a flag, and says in plain words what is wrong with a value.
func setValue(c *cli.Context, f cli.Flag, text string) error {
	if err := checkValue(f, text); err != nil {
		return err
	}
	return c.Set(f.Names()[0], text)
}

// checkValue is for the kinds of flag whose own refusal is only "parse error".
func checkValue(f cli.Flag, text string) error {
	switch f.(type) {
	case *cli.BoolFlag:
		if _, err := strconv.ParseBool(text); err != nil {
			return errors.New("it must be true or false")
		}
	case *cli.IntFlag:
		_, err := strconv.ParseInt(text, 0, 0)
		return numberError(text, err, "it must be a whole number, with no separators")
	case *cli.UintFlag, *cli.Uint64Flag:
		_, err := strconv.ParseUint(text, 0, 64)
		return numberError(text, err, "it must be a whole number from 0 up, with no separators")
	case *cli.DurationFlag:
		return checkDuration(text)
	}
	return nil
}

func numberError(text string, err error, rule string) error {
	switch {
	case errors.Is(err, strconv.ErrRange):
		return errors.New("the number is too large")
	case len(text) > 1 && text[0] == '0': // it would be read as octal
		return errors.New("write the number in decimal, with no leading zero")
	case err != nil:
		return errors.New(rule)
	}
	return nil
}

func checkDuration(text string) error {
	if _, err := time.ParseDuration(text); err == nil {
		return nil
	}
	const example = "such as 90s, 30m or 1h30m"
	if d, err := time.ParseDuration(text + "ms"); err == nil && strings.Trim(text, "0123456789") == "" {
		return fmt.Errorf("a duration needs a unit, %s; if this is in milliseconds, as in RabbitMQ, write %q", example, d)
	}
	return errors.New("it must be a duration in ms, s, m or h, " + example)
}

// checkVariables names a variable of the command whose value cannot be used.
func checkVariables(command *cli.Command) error {
	for _, f := range command.Flags {
		for _, name := range f.(cli.DocGenerationFlag).GetEnvVars() {
			text := os.Getenv(name)
			if text == "" {
				continue
			}
			err := checkValue(f, text)
			if generic, ok := f.(*cli.GenericFlag); ok {
				err = generic.Value.Set(text)
			}
			if err != nil {
				return fmt.Errorf("invalid value %q for the variable %s: %w", text, name, err)
			}
		}
	}
	return nil
}

// unsetEmptyVariables makes an empty variable count as none. Compose files and
// charts pass one for each setting that was left out.
func unsetEmptyVariables() {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if value == "" && (strings.HasPrefix(name, "SETTMQ_") || strings.HasPrefix(name, "RABBITMQ_")) {
			_ = os.Unsetenv(name) // it fails only for a name that cannot be set
		}
	}
}
