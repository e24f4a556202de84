package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"
)

type logOptions struct{ level, format string }

func (o *logOptions) flags() []cli.Flag {
	return []cli.Flag{
		textFlag("Logging:", "log-level", "info", &o.level, "log at `LEVEL` and above: debug, info, warn or error"),
		textFlag("Logging:", "log-format", "auto", &o.format, "log as `FORMAT`: text, json, or auto for text on a terminal"),
	}
}

func (o *logOptions) logger(out *os.File) (zerolog.Logger, error) {
	level, err := zerolog.ParseLevel(o.level)
	if err != nil || level == zerolog.NoLevel {
		return zerolog.Nop(), fmt.Errorf("the log level is debug, info, warn or error, not %q", o.level)
	}
	o.format = strings.ToLower(o.format)
	if !slices.Contains([]string{"auto", "text", "json"}, o.format) {
		return zerolog.Nop(), fmt.Errorf("the log format is auto, text or json, not %q", o.format)
	}
	logger := zerolog.New(out)
	if terminal := term.IsTerminal(int(out.Fd())); o.format == "text" || (o.format == "auto" && terminal) {
		logger = zerolog.New(zerolog.ConsoleWriter{Out: out, NoColor: !terminal, TimeFormat: time.DateTime})
	}
	return logger.Level(level).With().Timestamp().Logger(), nil
}
